"""A cache of vectors by model and text, written batch by batch, so that no text is embedded twice."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.core.progress import progress
from em_dagster.encoders.devices import device
from em_dagster.encoders.loading import Encoder
from em_dagster.storage.caches import Cache

BATCH_TOKENS = {"cpu": 2048, "cuda": 32_768}  # padding included; larger batches are no faster
TRAINING_TOKENS = BATCH_TOKENS | {"cpu": 384}  # in one pass of a training step, whose texts are of any length


def cached_vectors(encoder: Encoder, texts: Sequence[str], path: Path | None) -> np.ndarray:
    """Return a vector for each text, embedding only those that the cache lacks. With no `path`, nothing is cached."""
    model = f"{encoder.identity}\0"
    keys = {text: hashlib.sha256((model + text).encode(errors="replace")).digest() for text in texts}
    with closing(Cache(path, "vectors", "vector")) as cache:
        cached = cache.get(keys.values())
        vectors = {text: np.frombuffer(cached[key], np.float32) for text, key in keys.items() if key in cached}
        new = sorted(text for text in keys if text not in vectors)
        for places in progress(encoder.batches(new) if new else [], "  texts"):
            batch = [new[at] for at in places]
            vectors.update(zip(batch, encoder.encode(batch), strict=True))
            cache.put({keys[text]: vectors[text].tobytes() for text in batch})
    return np.array([vectors[text] for text in texts], np.float32)


def cosines(encoder: Encoder, pairs: pd.DataFrame, path: Path | None) -> np.ndarray:
    """Return the cosine similarity of the texts in the columns a and b, for each row."""
    a, b = np.split(cached_vectors(encoder, [*pairs["a"], *pairs["b"]], path), 2)
    return np.einsum("ij,ij->i", a, b)


def padded_batches(lengths: Sequence[int], tokens: dict[str, int] = BATCH_TOKENS) -> list[np.ndarray]:
    """Return batches of indices that group texts of similar length, so that little of a batch is padding."""
    order, found = np.argsort(lengths, kind="stable")[::-1], []
    while len(order):
        size = max(tokens[device()] // max(lengths[order[0]], 1), 1)
        found.append(order[:size])
        order = order[size:]
    return found


def by_length(forward: Callable[[list[Any]], Any], items: Sequence[Any], lengths: Sequence[int]) -> Any:
    """Return `forward` of the items, in passes over those of similar length. Padding would double a step's time."""
    import torch

    batches = padded_batches(lengths, TRAINING_TOKENS)
    return torch.cat([forward([items[at] for at in batch]) for batch in batches])[np.argsort(np.concatenate(batches))]
