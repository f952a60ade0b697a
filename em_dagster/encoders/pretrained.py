"""A pretrained transformer as a bi-encoder."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.config.encoders import FineTuning, Objective
from em_dagster.encoders.cache import by_length, cosines, padded_batches
from em_dagster.encoders.checkpoints import unfreeze
from em_dagster.encoders.devices import device, inferred, precision
from em_dagster.encoders.loading import MAX_TOKENS, check_no_pickle, fingerprint, loaded, weights_only
from em_dagster.encoders.objectives import contrastive, simcse
from em_dagster.encoders.training import Loss


def _is_static(model: Any) -> bool:
    """Whether the model only averages a vector for each token, as Model2Vec's do. Its tokenizer is then a bare one."""
    return hasattr(model.tokenizer, "encode_batch")


class BiEncoder:
    """A sentence-transformers model that embeds each text on its own."""

    def __init__(self, name: str, max_tokens: int | None = None) -> None:
        self.name, self.max_tokens = name, max_tokens or MAX_TOKENS
        self.identity = f"{fingerprint(name)}\0{self.max_tokens}\0prompted"

    @cached_property
    def model(self) -> Any:
        return self._load(precision()).requires_grad_(False)

    def _load(self, dtype: Any) -> Any:
        def load(local: bool) -> Any:
            from sentence_transformers import SentenceTransformer

            check_no_pickle(self.name, local)
            options = {"model_kwargs": weights_only(local), "trust_remote_code": False, "device": device()}
            return SentenceTransformer(self.name, local_files_only=local, **options)

        model = loaded(self.name, load).to(dtype)
        if _is_static(model):
            model.tokenizer.enable_truncation(self.max_tokens)
            return model
        positions = getattr(getattr(model[0], "config", None), "max_position_embeddings", None)
        model.max_seq_length = min(self.max_tokens, positions - 2) if positions else self.max_tokens
        if model.tokenizer.pad_token is None:  # as in most decoders
            model.tokenizer.pad_token = model.tokenizer.eos_token
        return model

    def _lengths(self, texts: Sequence[str]) -> list[int]:
        if _is_static(self.model):
            return [*map(len, self.model.tokenizer.encode_batch(list(texts)))]
        return [*map(len, self.model.tokenizer(list(texts), truncation=True)["input_ids"])]

    def batches(self, texts: Sequence[str]) -> list[np.ndarray]:
        return padded_batches(self._lengths(texts))

    def training_vectors(self, texts: Sequence[str]) -> Any:
        """Return the `vectors` of texts of any lengths."""
        return by_length(self.vectors, texts, self._lengths(texts))

    def vectors(self, texts: Sequence[str]) -> Any:
        """Return a tensor with a unit row for each text, through which gradients can flow."""
        import torch
        from sentence_transformers.util import batch_to_device

        prompt = self.model.prompts.get(self.model.default_prompt_name) or None
        features = batch_to_device(self.model.preprocess(list(texts), prompt=prompt), self.model.device)
        return torch.nn.functional.normalize(self.model(features)["sentence_embedding"].float())

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        return inferred(self.model, self.vectors, texts)

    def scores(self, pairs: pd.DataFrame) -> np.ndarray:
        return cosines(self, pairs, None)

    def for_training(self, objective: Objective, spec: FineTuning) -> tuple[Any, Loss]:
        import torch

        self.model = self._load(torch.float32)
        if not _is_static(self.model):  # a static model is all word embeddings, so all of it trains
            unfreeze(self.model[0].auto_model, spec)
        return self.model, partial(simcse if objective == "simcse" else contrastive, self.training_vectors, spec.scale)

    def save(self, folder: Path) -> None:
        self.model.save(str(folder), create_model_card=False)
