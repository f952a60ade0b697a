"""The segmenter's input: each left entity's k nearest distances, by the scorer or by embedding."""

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
    """For each entity in `left`, its k smallest distances in ascending order and its top-ranked right entity."""

    left: np.ndarray
    distances: np.ndarray
    first: np.ndarray

    def of(self, wanted: np.ndarray) -> Nearest:
        """Return the rows of the `wanted` left entities."""
        rows = np.isin(self.left, wanted)
        return Nearest(self.left[rows], self.distances[rows], self.first[rows])


def by_ranking(scored: pd.DataFrame, k: int) -> Nearest:
    """Return the nearest distances as minus the log of each probability. Having no partner is an option too."""
    left, row = np.unique(scored["left"].to_numpy(), return_inverse=True)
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
    """Return Euclidean distances from `left` (vectors `a`) to `right` (vectors `b`), and the k nearest, or -1."""
    if not len(left) or not len(right):
        return Nearest(left[:0], np.zeros((0, k)), left[:0]), np.zeros((0, k), int)
    distances, hits = nearest(a, b, k)
    found = np.where(hits >= 0, right[hits], -1)
    return Nearest(left, np.where(hits >= 0, distances.clip(0, FAR), FAR), found[:, 0]), found
