"""A pretrained transformer as a bi-encoder."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from em_dagster.encoders.loading import fingerprint, loaded

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

MAX_TOKENS = 128  # of a text that the model reads; the identifying columns come first


class BiEncoder:
    batch_size = 64  # larger batches are no faster on a CPU

    def __init__(self, name: str) -> None:
        self.name, self.identity = name, f"{fingerprint(name)}\0{MAX_TOKENS}"

    @cached_property
    def model(self) -> SentenceTransformer:
        def load(local: bool) -> SentenceTransformer:
            from sentence_transformers import SentenceTransformer

            weights = {"use_safetensors": True}
            return SentenceTransformer(self.name, local_files_only=local, trust_remote_code=False, model_kwargs=weights)

        model = loaded(self.name, load)
        model.max_seq_length = min(MAX_TOKENS, model.max_seq_length or MAX_TOKENS)
        if model.tokenizer.pad_token is None:  # as in most decoders
            model.tokenizer.pad_token = model.tokenizer.eos_token
        return model

    def token_counts(self, texts: Sequence[str]) -> list[int]:
        return [len(ids) for ids in self.model.tokenizer(list(texts), truncation=True)["input_ids"]]

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        vectors = self.model.encode(
            list(texts), batch_size=len(texts), normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(vectors, np.float32)
