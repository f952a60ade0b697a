"""Search by embedding."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.blocking.indexes import index_of, most_similar, placed
from em_dagster.blocking.search import Found, pair_indices, union
from em_dagster.core.matrices import chunks
from em_dagster.encoders.embeddings import Embeddings

BY_MEANING = 8  # kept for each entity
FEW_VECTORS = 2000  # up to here the prior, and not the data, decides most weights
TRIAL_PAIRS, BLIND = 200, 0.1  # an encoder is blind if it finds under this share of at least that many settled pairs
UNRELATED = 0.6  # the cosine that two different things of one kind reach
CENTRE_DOUBT = 50  # added to the count when a side's mean vector is taken, so that a few vectors barely move


@dataclass(frozen=True)
class Indexes:
    left: Any
    right: Any


def build_indexes(embeddings: Embeddings) -> Indexes:
    return Indexes(index_of(_centred(embeddings.left_vectors)), index_of(_centred(embeddings.right_vectors)))


def _centre(vectors: np.ndarray) -> np.ndarray:
    return vectors.sum(axis=0) / (len(vectors) + CENTRE_DOUBT)


def _centred(vectors: np.ndarray, centre: np.ndarray | None = None) -> np.ndarray:
    """Without the side's mean, which carries its language and house style."""
    centred = np.ascontiguousarray(vectors - (_centre(vectors) if centre is None else centre), np.float32)
    return centred / np.maximum(np.sqrt(np.einsum("ij,ij->i", centred, centred)), 1e-12)[:, None]


@dataclass(frozen=True)
class DenseNeighbours:
    """What the indexes found. A `hubness` is each embedded entity's mean cosine to its nearest on the other side."""

    pairs: pd.DataFrame
    embeddings: Embeddings
    left_hubness: np.ndarray
    right_hubness: np.ndarray
    centres: np.ndarray
    size: int  # of the job's embeddings

    def of_one(self, vector: np.ndarray, index: Any) -> DenseNeighbours:
        """With a new record, as the left one at 0, in place of the left side. `index` is the right side's."""
        (_, hits), hubness = _nearest(_centred(vector, self.centres[0]), index)
        own = replace(self.embeddings, left=np.zeros(1, int), left_vectors=vector)
        return replace(
            self, pairs=pd.DataFrame({"left": 0, "right": own.right[hits]}), embeddings=own, left_hubness=hubness
        )

    def unless_blind(self, settled: pd.DataFrame) -> DenseNeighbours:
        """Nothing, if the encoder cannot find even the settled pairs: on names like Q42 its cosines are noise."""
        seen = settled[settled["left"].isin(self.embeddings.left) & settled["right"].isin(self.embeddings.right)]
        blind = len(seen) >= TRIAL_PAIRS and len(seen.merge(self.pairs)) < BLIND * len(seen)
        return replace(self, pairs=self.pairs.iloc[:0]) if blind else self

    def evidence(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """The cosine, and its lead over the two entities' crowds. NaN unless both are embedded."""
        if not len(self.pairs):
            return pd.DataFrame(index=range(len(pairs)))
        own = self.embeddings
        left, right = pair_indices(pairs)
        a, b = pd.Index(own.left).get_indexer(left), pd.Index(own.right).get_indexer(right)
        known = np.flatnonzero((a >= 0) & (b >= 0))
        cosine, lead = np.full((2, len(pairs)), np.nan, np.float32)
        for part in chunks(np.full(len(known), self.centres.shape[1])):
            at = known[part]
            x, y = own.left_vectors[a[at]], own.right_vectors[b[at]]
            cosine[at] = np.einsum("ij,ij->i", x, y)
            centred = np.einsum("ij,ij->i", _centred(x, self.centres[0]), _centred(y, self.centres[1]))
            lead[at] = 2 * centred - self.left_hubness[a[at]] - self.right_hubness[b[at]]
        evidence = pd.DataFrame({"meaning": cosine, "meaning lead": lead})
        if own.across_scripts and self.size <= FEW_VECTORS:  # too few to learn a cosine's worth, so the prior weighs it
            evidence["meaning across scripts"] = np.fmax(cosine - np.float32(UNRELATED), 0)
        return evidence


def search_indexes(embeddings: Embeddings, indexes: Indexes) -> DenseNeighbours:
    (a, b), left_hubness = _nearest(_centred(embeddings.left_vectors), placed(indexes.right))
    (d, c), right_hubness = _nearest(_centred(embeddings.right_vectors), placed(indexes.left))
    pairs = union((embeddings.left[a], embeddings.right[b]), (embeddings.left[c], embeddings.right[d]))
    centres = np.array([_centre(embeddings.left_vectors), _centre(embeddings.right_vectors)])
    return DenseNeighbours(pairs, embeddings, left_hubness, right_hubness, centres, len(embeddings))


def _nearest(queries: np.ndarray, index: Any) -> tuple[Found, np.ndarray]:
    cosines, hits = most_similar(queries, index, BY_MEANING)
    query, place = np.nonzero(hits >= 0)
    return (query, hits[query, place]), np.where(hits >= 0, cosines, 0).mean(axis=1)
