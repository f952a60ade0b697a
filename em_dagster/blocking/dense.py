"""Dense blocking: each entity's nearest neighbours on the other side, by embedding."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.blocking.indexes import index_of, most_similar, placed
from em_dagster.blocking.search import Found, pair_indices, union
from em_dagster.core.arrays import positions_in
from em_dagster.core.matrices import chunks
from em_dagster.encoders.embeddings import Embeddings

BY_EMBEDDING = 8  # dense neighbours kept for each entity
FEW_VECTORS = 2000  # up to here the prior, and not the data, decides most weights
MIN_CHECKED_PAIRS, MIN_RECALL = 200, 0.1  # an encoder is ignored if its recall on that many sure pairs is below this
UNRELATED = 0.6  # the cosine that two different things of one kind reach
CENTRE_SMOOTHING = 50  # added to the count when a side's mean vector is taken, so that a few vectors barely move


@dataclass(frozen=True)
class Indexes:
    """A vector index for each side."""

    left: Any
    right: Any


def build_indexes(embeddings: Embeddings, centres: np.ndarray | None = None) -> Indexes:
    """Index each side's embeddings, centred on that side's mean or on the given `centres`."""
    return Indexes(*map(index_of, _centred_sides(embeddings, centres)))


def _centred_sides(embeddings: Embeddings, centres: np.ndarray | None) -> Iterator[np.ndarray]:
    sides = embeddings.left_vectors, embeddings.right_vectors
    return map(_centred, sides, map(_centre, sides) if centres is None else centres)


def _centre(vectors: np.ndarray) -> np.ndarray:
    return vectors.sum(axis=0) / (len(vectors) + CENTRE_SMOOTHING)


def _centred(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return unit vectors after subtracting the side's mean, which carries its language and house style."""
    centred = np.ascontiguousarray(vectors - centre, np.float32)
    return centred / np.maximum(np.sqrt(np.einsum("ij,ij->i", centred, centred)), 1e-12)[:, None]


@dataclass(frozen=True)
class DenseNeighbours:
    """The pairs that dense search found, and the statistics needed to score any pair by its embeddings.

    An embedded entity's hubness is its mean cosine to its nearest neighbours on the other side.
    """

    pairs: pd.DataFrame
    embeddings: Embeddings
    left_hubness: np.ndarray
    right_hubness: np.ndarray
    centres: np.ndarray
    size: int  # the number of entities that the job embedded

    def renumbered(self, left: np.ndarray, right: np.ndarray) -> DenseNeighbours:
        """Return the vectors and the hubness for other entities, each given as its row here or -1. It has no pairs."""
        own, (a, b) = self.embeddings, (np.flatnonzero(rows >= 0) for rows in (left, right))
        vectors = {"left_vectors": own.left_vectors[left[a]], "right_vectors": own.right_vectors[right[b]]}
        hubness = self.left_hubness[left[a]], self.right_hubness[right[b]]
        embeddings = replace(own, left=a, right=b, **vectors)
        return DenseNeighbours(self.pairs[:0], embeddings, *hubness, self.centres, self.size)

    def in_keeping_with(self, known: DenseNeighbours) -> DenseNeighbours:
        """Return these neighbours with the hubness of the `known` entities, so that their pairs keep their weights."""
        hubness = {}
        for side in ("left", "right"):
            at = positions_in(getattr(known.embeddings, side), getattr(self.embeddings, side))
            hubness[side] = getattr(self, f"{side}_hubness").copy()
            hubness[side][at >= 0] = getattr(known, f"{side}_hubness")[at[at >= 0]]
        return replace(self, left_hubness=hubness["left"], right_hubness=hubness["right"], size=known.size)

    def right_index(self) -> Any:
        return index_of(_centred(self.embeddings.right_vectors, self.centres[1]))

    def of_queries(self, rows: np.ndarray, vectors: np.ndarray, index: Any) -> DenseNeighbours:
        """Return the neighbours of some `vectors` in the `right_index`. Their `rows` replace the left side."""
        (query, hits), hubness = _nearest(_centred(vectors, self.centres[0]), index)
        own = replace(self.embeddings, left=rows, left_vectors=vectors)
        pairs = pd.DataFrame({"left": rows[query], "right": own.right[hits]})
        return replace(self, pairs=pairs, embeddings=own, left_hubness=hubness)

    def if_informative(self, settled: pd.DataFrame) -> DenseNeighbours:
        """Drop all pairs if the encoder misses even the `settled` ones: on names like Q42 its cosines are noise."""
        seen = settled[settled["left"].isin(self.embeddings.left) & settled["right"].isin(self.embeddings.right)]
        useless = len(seen) >= MIN_CHECKED_PAIRS and len(seen.merge(self.pairs)) < MIN_RECALL * len(seen)
        return replace(self, pairs=self.pairs.iloc[:0]) if useless else self

    def evidence(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Return each pair's cosine, and its margin over both entities' hubness. NaN unless both are embedded."""
        if not len(self.pairs):
            return pd.DataFrame(index=range(len(pairs)))
        own = self.embeddings
        left, right = pair_indices(pairs)
        a, b = pd.Index(own.left).get_indexer(left), pd.Index(own.right).get_indexer(right)
        embedded = np.flatnonzero((a >= 0) & (b >= 0))
        cosine, margin = np.full((2, len(pairs)), np.nan, np.float32)
        for part in chunks(np.full(len(embedded), self.centres.shape[1])):
            at = embedded[part]
            x, y = own.left_vectors[a[at]], own.right_vectors[b[at]]
            cosine[at] = np.einsum("ij,ij->i", x, y)
            centred = np.einsum("ij,ij->i", _centred(x, self.centres[0]), _centred(y, self.centres[1]))
            margin[at] = 2 * centred - self.left_hubness[a[at]] - self.right_hubness[b[at]]
        evidence = pd.DataFrame({"meaning": cosine, "meaning lead": margin})
        if own.across_scripts and self.size <= FEW_VECTORS:  # too few to learn a cosine's worth, so the prior weighs it
            evidence["meaning across scripts"] = np.fmax(cosine - np.float32(UNRELATED), 0)
        return evidence


def search_indexes(embeddings: Embeddings, indexes: Indexes, centres: np.ndarray | None = None) -> DenseNeighbours:
    """Find each embedded entity's nearest neighbours on the other side, in both directions."""
    if centres is None:
        centres = np.array([_centre(embeddings.left_vectors), _centre(embeddings.right_vectors)])
    searched = map(placed, (indexes.right, indexes.left))
    ((a, b), left_hubness), ((d, c), right_hubness) = map(_nearest, _centred_sides(embeddings, centres), searched)
    pairs = union((embeddings.left[a], embeddings.right[b]), (embeddings.left[c], embeddings.right[d]))
    return DenseNeighbours(pairs, embeddings, left_hubness, right_hubness, centres, len(embeddings))


def _nearest(queries: np.ndarray, index: Any) -> tuple[Found, np.ndarray]:
    """Return the queries' nearest neighbours, and each query's hubness."""
    cosines, hits = most_similar(queries, index, BY_EMBEDDING)
    query, place = np.nonzero(hits >= 0)
    return (query, hits[query, place]), np.where(hits >= 0, cosines, 0).mean(axis=1)
