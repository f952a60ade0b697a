"""LLM2Vec (BehnamGhader et al., 2024): a decoder that attends both ways, averaged over the text's own tokens.

The llm2vec library needs transformers 4.44, so this is its recipe on current transformers and peft.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.config.encoders import FineTuning, LLM2Vec, Objective
from em_dagster.core.errors import InputError
from em_dagster.encoders.cache import cosines, padded_batches
from em_dagster.encoders.checkpoints import recompute_activations
from em_dagster.encoders.devices import device, inferred, precision
from em_dagster.encoders.loading import fingerprint, from_pretrained, loaded, shortened, without_control_tokens
from em_dagster.encoders.objectives import contrastive, masked_next_token, simcse
from em_dagster.encoders.training import Loss

TEXT_TOKENS = 400  # the library's limit, which leaves room for an instruction within 512
# The published adapters were trained inside these chat templates, and pool the closing tokens too.
FRAMES = {
    "meta-llama/Meta-Llama-3-8B-Instruct": ("<|start_header_id|>user<|end_header_id|>\n\n", "<|eot_id|>"),
    "mistralai/Mistral-7B-Instruct-v0.2": ("[INST] ", " [/INST]"),
    "meta-llama/Llama-2-7b-chat-hf": ("[INST] ", " [/INST]"),
    "google/gemma-2-9b-it": ("<bos><start_of_turn>user\n", "<end_of_turn>"),
    "Qwen/Qwen2-1.5B-Instruct": ("<|im_start|>user\n", "<|im_end|>"),
    "Qwen/Qwen2-7B-Instruct": ("<|im_start|>user\n", "<|im_end|>"),
}
ADAPTER_FILES = ["adapter_config.json", "adapter_model.safetensors"]
RECIPE_FILE = "llm2vec.json"  # in a tuned model's folder: its base model, its instruction and its adapters in order
LORA = {"r": 16, "lora_alpha": 32, "lora_dropout": 0.05, "target_modules": "all-linear"}  # as in LLM2Vec
SIMCSE_DROPOUT = 0.3  # attention dropout: LLM2Vec found the usual 0.1 too little for decoders


class DecoderEncoder:
    """A decoder-only language model used as a bi-encoder, by the LLM2Vec recipe."""

    def __init__(self, name: str, recipe: LLM2Vec | None, max_tokens: int | None = None) -> None:
        """With no recipe, `name` is a folder that `save` wrote."""
        self.name, self.base, self.max_tokens = name, name, max_tokens or TEXT_TOKENS
        if recipe is None:
            saved = json.loads(Path(name, RECIPE_FILE).read_text())
            adapters = tuple(str(Path(name, adapter)) for adapter in saved["adapters"])
            self.base, recipe = saved["base"], LLM2Vec(adapters=adapters, instruction=saved["instruction"])
        self.recipe = recipe
        parts = map(fingerprint, (self.base, *recipe.adapters))
        self.identity = repr(["llm2vec", *parts, recipe.instruction, self.max_tokens])

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = from_pretrained("AutoTokenizer", self.base, padding_side="left")
        if tokenizer.eos_token is None:
            raise InputError(f"The encoder {self.name} is not a decoder. Leave llm2vec out of the job.")
        tokenizer.pad_token = tokenizer.eos_token
        return tokenizer

    @cached_property
    def model(self) -> Any:
        return self._adapted(from_pretrained("AutoModel", self.base, dtype=precision()))

    def _adapted(self, model: Any) -> Any:
        model.config.is_causal = False
        for adapter in self.recipe.adapters:
            model = _merged(model, adapter)
        return model.to(device()).requires_grad_(False).eval()

    def batches(self, texts: Sequence[str]) -> list[np.ndarray]:
        opening = len(self.tokenizer(self.recipe.instruction)["input_ids"])
        return padded_batches([opening + min(count, self.max_tokens) for count in self._lengths(texts)])

    def _lengths(self, texts: Sequence[str]) -> list[int]:
        return [len(ids) for ids in self.tokenizer(list(texts), add_special_tokens=False)["input_ids"]]

    def vectors(self, texts: Sequence[str]) -> Any:
        """Return a tensor with a unit row for each text: the mean of its token states, without the instruction's."""
        import torch

        tokenizer, (opening, closing) = self.tokenizer, FRAMES.get(self.base, ("", ""))
        opening += f"{self.recipe.instruction.strip()} ".lstrip()
        bodies = [shortened(tokenizer, self.max_tokens, without_control_tokens(tokenizer, t)) + closing for t in texts]
        batch = tokenizer([opening + text for text in bodies], padding=True, return_tensors="pt").to(self.model.device)
        states = self.model(**batch, use_cache=False).last_hidden_state.float()
        # Padding is on the left, so each text's own tokens are its last.
        means = [row[-max(count, 1) :].mean(dim=0) for row, count in zip(states, self._lengths(bodies), strict=True)]
        return torch.nn.functional.normalize(torch.stack(means))

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        return inferred(self.model, self.vectors, texts)

    def scores(self, pairs: pd.DataFrame) -> np.ndarray:
        return cosines(self, pairs, None)

    def for_training(self, objective: Objective, spec: FineTuning) -> tuple[Any, Loss]:
        """Add a new LoRA over the adapters so far, and return the model with the objective's loss function."""
        from peft import LoraConfig, get_peft_model

        if objective == "mntp":
            whole = from_pretrained("AutoModelForCausalLM", self.base, dtype=precision()).requires_grad_(False)
            self.model, head = self._adapted(whole.base_model), whole.get_output_embeddings().to(device())
        for layer in self.model.modules():
            if objective == "simcse" and isinstance(getattr(layer, "attention_dropout", None), float):
                layer.attention_dropout = SIMCSE_DROPOUT
        if spec.gradient_checkpointing:
            recompute_activations(self.model)
        self.model = get_peft_model(self.model, LoraConfig(**LORA))
        if objective == "mntp":
            return self.model, partial(masked_next_token, self.model, head, self.tokenizer, self.max_tokens)
        return self.model, partial(simcse if objective == "simcse" else contrastive, self.vectors, spec.scale)

    def save(self, folder: Path) -> None:
        adapters = [f"adapter{number}" for number in range(len(self.recipe.adapters) + 1)]
        for earlier, name in zip(self.recipe.adapters, adapters, strict=False):
            (folder / name).mkdir(parents=True, exist_ok=True)
            for file in ADAPTER_FILES:
                shutil.copyfile(Path(_adapter_folder(earlier), file), folder / name / file)
        self.model.save_pretrained(folder / adapters[-1], save_embedding_layers=False)
        recipe = {"base": self.base, "instruction": self.recipe.instruction, "adapters": adapters}
        (folder / RECIPE_FILE).write_text(json.dumps(recipe, indent=1))


def _adapter_folder(adapter: str) -> str:
    from huggingface_hub import snapshot_download

    def folder(local: bool) -> str:
        found = (
            adapter
            if Path(adapter).is_dir()
            else snapshot_download(adapter, allow_patterns=ADAPTER_FILES, local_files_only=local)
        )
        if not all(Path(found, file).is_file() for file in ADAPTER_FILES):
            raise FileNotFoundError(f"an adapter needs {' and '.join(ADAPTER_FILES)}")
        return found

    return loaded(adapter, folder)


def _merged(model: Any, adapter: str) -> Any:
    """Return the model with a LoRA adapter merged into its weights."""
    from peft import PeftModel

    path = _adapter_folder(adapter)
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
