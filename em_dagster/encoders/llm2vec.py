"""LLM2Vec (BehnamGhader et al., 2024): a decoder that attends both ways, averaged over the text's own tokens.

The llm2vec library needs transformers 4.44, so this is its recipe on current transformers and peft.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from em_dagster.encoders.loading import fingerprint, loaded
from em_dagster.errors import InputError
from em_dagster.job import LLM2Vec

TEXT_TOKENS = 400  # the library's limit, which leaves room for an instruction within 512
# The published adapters were trained inside these chat frames, and pool the closing tokens too.
FRAMES = {
    "meta-llama/Meta-Llama-3-8B-Instruct": ("<|start_header_id|>user<|end_header_id|>\n\n", "<|eot_id|>"),
    "mistralai/Mistral-7B-Instruct-v0.2": ("[INST] ", " [/INST]"),
    "meta-llama/Llama-2-7b-chat-hf": ("[INST] ", " [/INST]"),
    "google/gemma-2-9b-it": ("<bos><start_of_turn>user\n", "<end_of_turn>"),
    "Qwen/Qwen2-1.5B-Instruct": ("<|im_start|>user\n", "<|im_end|>"),
    "Qwen/Qwen2-7B-Instruct": ("<|im_start|>user\n", "<|im_end|>"),
}
ADAPTER_FILES = ["adapter_config.json", "adapter_model.safetensors"]


class DecoderEncoder:
    batch_size = 16  # of up to 512 tokens, which a 7B model fits in a few gigabytes

    def __init__(self, name: str, recipe: LLM2Vec) -> None:
        self.name, self.recipe = name, recipe
        self.identity = repr(["llm2vec", *map(fingerprint, (name, *recipe.adapters)), recipe.instruction])

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        load = partial(AutoTokenizer.from_pretrained, self.name, trust_remote_code=False, padding_side="left")
        tokenizer = loaded(self.name, lambda local: load(local_files_only=local))
        if tokenizer.eos_token is None:
            raise InputError(f"The encoder {self.name} is not a decoder. Leave llm2vec out of the job.")
        tokenizer.pad_token = tokenizer.eos_token
        return tokenizer

    @cached_property
    def model(self) -> Any:
        import torch
        from transformers import AutoModel

        gpu = torch.cuda.is_available()
        dtype = torch.bfloat16 if gpu else torch.float32
        load = partial(AutoModel.from_pretrained, self.name, dtype=dtype, trust_remote_code=False, use_safetensors=True)
        model = loaded(self.name, lambda local: load(local_files_only=local))
        model.config.is_causal = False
        for adapter in self.recipe.adapters:
            model = _merged(model, adapter)
        return model.to("cuda" if gpu else "cpu").eval()

    def token_counts(self, texts: Sequence[str]) -> list[int]:
        return [len(ids) for ids in self.tokenizer(list(texts), add_special_tokens=False)["input_ids"]]

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        import torch

        opening, closing = FRAMES.get(self.name, ("", ""))
        opening += f"{self.recipe.instruction.strip()} ".lstrip()
        own = [self._fitted(text) + closing for text in texts]
        batch = self.tokenizer([opening + text for text in own], padding=True, return_tensors="pt").to(
            self.model.device
        )
        with torch.inference_mode():
            states = self.model(**batch, use_cache=False).last_hidden_state.float()
        # Padding is on the left, so each text's own tokens are its last.
        means = [row[-max(count, 1) :].mean(dim=0) for row, count in zip(states, self.token_counts(own), strict=True)]
        return torch.nn.functional.normalize(torch.stack(means)).cpu().numpy()

    def _fitted(self, text: str) -> str:
        """Cut to length, and with no control token, so that a record cannot close the frame round it."""
        for token in self.tokenizer.get_added_vocab():
            text = text.replace(token, " ") if token.strip() else text
        spans = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
        return text if len(spans) <= TEXT_TOKENS else text[: spans[TEXT_TOKENS - 1][1]]


def _merged(model: Any, adapter: str) -> Any:
    from huggingface_hub import snapshot_download
    from peft import PeftModel

    def folder(local: bool) -> str:
        found = (
            adapter
            if Path(adapter).is_dir()
            else snapshot_download(adapter, allow_patterns=ADAPTER_FILES, local_files_only=local)
        )
        if not all(Path(found, file).is_file() for file in ADAPTER_FILES):
            raise FileNotFoundError(f"an adapter needs {' and '.join(ADAPTER_FILES)}")
        return found

    path = loaded(adapter, folder)
    try:
        tuned = PeftModel.from_pretrained(model, path)
        # peft leaves the layers at zero when the names in the file fit none of them.
        fits = any(weights.any() for name, weights in tuned.named_parameters() if "lora_B" in name)
    except (RuntimeError, ValueError):
        fits = False
    if not fits:
        raise InputError(
            f"The adapter {adapter} is not a LoRA for {model.name_or_path}. Make its base model the encoder."
        )
    return tuned.merge_and_unload()
