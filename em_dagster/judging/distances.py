"""What the segmenter looks at: each left entity's nearest distances, by the scorer or by embedding."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from em_dagster.blocking.indexes import nearest
from em_dagster.scoring.competition import places

UNLIKELY = 1e-6  # the probability of an option that is not there
FAR = 2.0  # the greatest distance between unit vectors


@dataclass(frozen=True)
class Nearest:
    """A row for each of `left`: its k distances in rising order, and the right entity that comes first."""

    left: np.ndarray
    distances: np.ndarray
    first: np.ndarray

    def of(self, wanted: np.ndarray) -> Nearest:
        rows = np.isin(self.left, wanted)
        return Nearest(self.left[rows], self.distances[rows], self.first[rows])


def by_ranking(scored: pd.DataFrame, k: int) -> Nearest:
    """A distance is minus the log of a probability. Having no partner is an option like any other."""
    left, row = np.unique(scored["left"], return_inverse=True)
    probability = scored["probability"].to_numpy()
    place, table = places(row, probability), np.zeros((len(left), k + 1))
    table[row[place < k], place[place < k]] = probability[place < k]
    table[:, k] = 1 - table.sum(axis=1)
    first = np.zeros(len(left), np.int64)
    first[row[place == 0]] = scored["right"].to_numpy()[place == 0]
    return Nearest(left, np.sort(-np.log(np.maximum(table, UNLIKELY)), axis=1)[:, :k], first)


def by_embedding(
    left: np.ndarray, a: np.ndarray, right: np.ndarray, b: np.ndarray, k: int
) -> tuple[Nearest, np.ndarray]:
    """Euclidean distances from the vectors `a` of `left` to those of `right`. Also the k nearest, or -1."""
    if not len(left) or not len(right):
        return Nearest(left[:0], np.zeros((0, k)), left[:0]), np.zeros((0, k), int)
    distances, hits = nearest(a, b, k)
    found = np.where(hits >= 0, right[hits], -1)
    return Nearest(left, np.where(hits >= 0, distances.clip(0, FAR), FAR), found[:, 0]), found
