"""Vectors for the entities that need them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.config.encoders import Embedding
from em_dagster.core.compiled import WHOLE
from em_dagster.core.errors import InputError
from em_dagster.core.strings import found_in
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.choice import open_encoder, scripts_differ
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.vectors import read_vectors


@dataclass(frozen=True)
class Embeddings:
    """Both sides' vectors. `left` lists the embedded left entities, and `left_vectors` has a unit row for each."""

    model: str
    scheme: str
    across_scripts: bool
    left: np.ndarray
    right: np.ndarray
    left_vectors: np.ndarray
    right_vectors: np.ndarray

    @classmethod
    def none(cls) -> Embeddings:
        no_entities, no_vectors = np.zeros(0, np.int64), np.zeros((0, 1), np.float32)
        return cls("none", "none", False, no_entities, no_entities, no_vectors, no_vectors)

    @classmethod
    def of_shards(cls, shards: Sequence[Embeddings]) -> Embeddings:
        """Merge the embeddings that the shards of one step computed."""
        filled = [shard for shard in shards if len(shard)]
        if len(filled) < 2:
            return filled[0] if filled else cls.none()
        whole: dict[str, Any] = {}
        for side in ("left", "right"):
            entities, vectors = (
                np.concatenate([getattr(shard, name) for shard in filled]) for name in (side, f"{side}_vectors")
            )
            whole |= {side: np.sort(entities), f"{side}_vectors": vectors[np.argsort(entities)]}
        return replace(filled[0], **whole)

    def __len__(self) -> int:
        return len(self.left) + len(self.right)


def embed_chosen(
    left: pd.DataFrame,
    right: pd.DataFrame,
    chosen: np.ndarray,
    spec: Embedding,
    cache: Path | None,
    shard: slice = WHOLE,
) -> Embeddings:
    """Embed the `chosen` entities, given as sorted indices into the left entities followed by the right ones."""
    texts = np.concatenate([left["text"], right["text"]])
    chosen = chosen[texts[chosen] != ""]
    on_left = chosen < len(left)
    if spec.encoder == "none" or on_left.all() or not on_left.any():
        return Embeddings.none()
    encoder = open_encoder(spec, left, right)
    if shard != WHOLE:  # by whole batches, since a vector's last digits can depend on its batch
        distinct = np.unique(texts[chosen])
        in_shard = np.concatenate([np.zeros(0, int), *encoder.batches(list(distinct))[shard]])
        chosen = chosen[found_in(texts[chosen], distinct[in_shard]) >= 0]
        on_left = chosen < len(left)
    vectors = cached_vectors(encoder, list(texts[chosen]), cache)
    across = scripts_differ(left["text"], right["text"])
    return Embeddings(
        encoder.name,
        left["scheme"][0],
        across,
        chosen[on_left],
        chosen[~on_left] - len(left),
        vectors[on_left],
        vectors[~on_left],
    )


def embed_more(
    left: pd.DataFrame,
    right: pd.DataFrame,
    known: Embeddings,
    fresh: tuple[np.ndarray, np.ndarray],
    spec: Embedding,
    cache: Path | None,
) -> Embeddings:
    """Return `known` with vectors for the `fresh` records, if every other record has one. Otherwise it is unchanged."""
    corpora, embedded = [corpus["text"].to_numpy() for corpus in (left, right)], (known.left, known.right)
    lacking = [np.setdiff1d(np.flatnonzero(texts != ""), old) for texts, old in zip(corpora, embedded, strict=True)]
    if known.model == "none" or not all(np.isin(*both).all() for both in zip(lacking, fresh, strict=True)):
        return known
    encoder, parts = open_encoder(spec.but(encoder=known.model)), []
    for texts, new, old, vectors in zip(
        corpora, lacking, embedded, (known.left_vectors, known.right_vectors), strict=True
    ):
        order = np.argsort(both := np.r_[old, new])
        added = cached_vectors(encoder, list(texts[new]), cache).reshape(len(new), vectors.shape[1])
        parts.append((both[order], np.concatenate([vectors, added])[order]))
    return replace(known, left=parts[0][0], right=parts[1][0], left_vectors=parts[0][1], right_vectors=parts[1][1])


def embeddings_from(left_file: Path, right_file: Path, left: EntitySet, right: EntitySet) -> Embeddings:
    """Read both sides' embeddings from files that another aligner wrote."""
    (a, x), (b, y) = read_vectors(left_file, left, "left"), read_vectors(right_file, right, "right")
    if x.shape[1] != y.shape[1]:
        raise InputError(f"{left_file} has {x.shape[1]} dimensions and {right_file} {y.shape[1]}. They must be equal.")
    # As across scripts, a close vector is enough to start from, whatever the spelling.
    return Embeddings(left_file.name, "none", True, a, b, x, y)
