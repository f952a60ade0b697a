"""A cross-encoder in the manner of Ditto (Li et al., 2020): it reads both records at once, and gives log-odds."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.config.encoders import FineTuning, Objective
from em_dagster.core.progress import progress
from em_dagster.encoders.cache import by_length, padded_batches
from em_dagster.encoders.checkpoints import unfreeze
from em_dagster.encoders.devices import device, inferred, precision
from em_dagster.encoders.loading import fingerprint, from_pretrained, shortened, without_control_tokens
from em_dagster.encoders.training import Loss
from em_dagster.serialization.schemes import pairwise

MAX_TOKENS = 256  # in a pair's text, as in Ditto
MATCH_LABEL = re.compile(r"match(es|ed)?|duplicate|equivalent|paraphrase|entailment|same|positive|true|yes", re.I)
SHORTEST_VALUE = 4  # tokens to which the pairwise scheme may cut a value, before whole columns are dropped


class CrossEncoder:
    """A model that scores a pair of texts. With `pairwise` they are JSON records, written as one text by scheme S3."""

    def __init__(self, name: str, pairwise: bool = False, max_tokens: int | None = None) -> None:
        self.name, self.pairwise, self.max_tokens = name, pairwise, max_tokens or MAX_TOKENS
        self.identity = repr(["cross-encoder", fingerprint(name), pairwise, self.max_tokens])

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = from_pretrained("AutoTokenizer", self.name)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return tokenizer

    @cached_property
    def model(self) -> Any:
        return self._load(precision()).requires_grad_(False)

    @cached_property
    def _match_label(self) -> int | None:
        """The output of a trained head that means a match: the one so named, else the second of two, else None."""
        config = from_pretrained("AutoConfig", self.name)
        if config.num_labels == 1 or not any("SequenceClassification" in name for name in config.architectures or ()):
            return None
        named = [at for at, label in config.id2label.items() if MATCH_LABEL.fullmatch(str(label))]
        return named[0] if named else 1 if config.num_labels == 2 else None

    def _load(self, dtype: Any) -> Any:
        """Load the model. A trained head is kept, and a model with none gets a new one with a single output."""
        head: dict[str, Any] = {"pad_token_id": self.tokenizer.pad_token_id}
        if self._match_label is None:
            head |= {"num_labels": 1, "ignore_mismatched_sizes": True}
        return from_pretrained("AutoModelForSequenceClassification", self.name, dtype=dtype, **head).to(device())

    def tokens(self, pairs: pd.DataFrame) -> list[dict[str, list[int]]]:
        """Tokenize each pair. The longer record is truncated first, so that both are always read."""
        if self.pairwise:
            texts = [[self._interleaved(a, b) for a, b in zip(pairs["a"], pairs["b"], strict=True)]]
        else:
            texts = [list(pairs["a"]), list(pairs["b"])]
        texts = [[without_control_tokens(self.tokenizer, text) for text in side] for side in texts]
        tokens = self.tokenizer(*texts, truncation="longest_first", max_length=self.max_tokens)
        return [dict(zip(tokens, row, strict=True)) for row in zip(*tokens.values(), strict=True)]

    def _interleaved(self, a: str, b: str) -> str:
        """Write two JSON records as one text, and shorten their values until it fits."""
        records, value_tokens = (json.loads(a or "{}"), json.loads(b or "{}")), self.max_tokens // 2
        text = pairwise(*records)
        while value_tokens >= SHORTEST_VALUE and len(self.tokenizer(text)["input_ids"]) > self.max_tokens:
            text, value_tokens = pairwise(*records, partial(shortened, self.tokenizer, value_tokens)), value_tokens // 2
        return text

    def _logits(self, rows: Sequence[dict[str, list[int]]]) -> Any:
        logits = self.model(**self.tokenizer.pad(list(rows), return_tensors="pt").to(self.model.device)).logits
        if self._match_label is None:
            return logits[:, 0]
        others = [at for at in range(logits.shape[1]) if at != self._match_label]
        return logits[:, self._match_label].float() - logits[:, others].float().logsumexp(dim=1)

    def scores(self, pairs: pd.DataFrame) -> np.ndarray:
        """Return the log-odds of a match for the texts in the columns a and b."""
        rows, scores = self.tokens(pairs) if len(pairs) else [], np.zeros(len(pairs), np.float32)
        for batch in progress(padded_batches([len(row["input_ids"]) for row in rows]), "  pairs"):
            scores[batch] = inferred(self.model, self._logits, [rows[at] for at in batch])
        return scores

    def for_training(self, objective: Objective, spec: FineTuning) -> tuple[Any, Loss]:
        import torch

        def loss(batch: pd.DataFrame) -> Any:
            rows = self.tokens(batch)
            logits = by_length(self._logits, rows, [len(row["input_ids"]) for row in rows]).float()
            labels = logits.new_tensor(batch["label"].to_numpy(float))
            return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")

        self.model = self._load(torch.float32)
        unfreeze(self.model, spec)
        return self.model, loss

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
