"""Choosing the threshold (the job's `cut`), and the best set of pairs above it."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from em_dagster.blocking.search import pair_indices, pair_keys
from em_dagster.config.settings import Cardinality
from em_dagster.scoring.competition import limits, places

LOWEST_CUT = 0.4  # the best threshold is half the best F1, which on hopeless data would let in mostly wrong pairs


def best_threshold(probability: np.ndarray) -> float:
    """Return the threshold that maximises the expected F1. A pair raises it if its probability is over half of it."""
    ordered = np.sort(probability)[::-1]
    expected = 2 * np.cumsum(ordered) / (np.arange(1, len(ordered) + 1) + ordered.sum())
    return max(float(expected.max(initial=0)) / 2, LOWEST_CUT)


def threshold_for_precision(probability: np.ndarray, target: float | None, lowest: float) -> float:
    """Return the lowest threshold, from `lowest` up, above which the mean probability reaches the target."""
    ordered = np.sort(probability[probability > lowest])[::-1]
    reached = np.cumsum(ordered) / np.arange(1, len(ordered) + 1) >= (target or 0)
    return lowest if reached.all() else float(ordered[reached.sum()])


def pooled(pairs: pd.DataFrame, left_content: np.ndarray, right_content: np.ndarray) -> np.ndarray:
    """Return the probability that each pair is right, or would be with an identical record in place of either one.

    Three copies of a record's partner get a third each, and none would otherwise pass the threshold.
    """
    groups, copies = [], []
    for content, entity in zip((left_content, right_content), pair_indices(pairs), strict=True):
        group = pd.factorize(content)[0]
        groups.append(group[entity])
        copies.append(np.bincount(group)[groups[-1]])
    probability, copied = pairs["probability"].to_numpy(), np.flatnonzero(np.maximum(*copies) > 1)
    total, both = probability.copy(), pd.factorize(pair_keys(groups[0][copied], groups[1][copied]))[0]
    total[copied] = np.bincount(both, probability[copied])[both]
    return np.where(probability > 0, np.clip(total / np.minimum(*copies), probability, 1), 0)


def assign(pairs: pd.DataFrame, gain: np.ndarray, cardinality: Cardinality) -> np.ndarray:
    """Return a mask of the pairs with the largest total gain that the cardinality allows. Gains must be positive."""
    if cardinality == "one-to-one":
        return _one_to_one(*pair_indices(pairs), gain)
    chosen = np.ones(len(pairs), bool)
    for entity, has_one in zip(pair_indices(pairs), limits(cardinality), strict=True):
        if has_one:
            chosen = places(entity, gain) == 0
    return chosen


def _one_to_one(left: np.ndarray, right: np.ndarray, gain: np.ndarray) -> np.ndarray:
    chosen = (np.bincount(left)[left] == 1) & (np.bincount(right)[right] == 1)
    contested = np.flatnonzero(~chosen)
    if len(contested):
        rows, columns = (np.unique(entity[contested], return_inverse=True)[1] for entity in (left, right))
        # Every row gets a column of its own that stands for staying alone. The solver takes 0 for no edge, hence 1 +.
        gains = sparse.coo_array((1 + gain[contested], (rows, columns)))
        graph = sparse.csr_matrix(sparse.hstack([gains, sparse.eye_array(gains.shape[0])]))
        partner = min_weight_full_bipartite_matching(graph, maximize=True)[1]
        chosen[contested] = partner[rows] == columns
    return chosen
