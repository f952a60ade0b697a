"""Estimating the precision of a dedupe job's clusters, with no labels."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from em_dagster.blocking.search import pair_indices
from em_dagster.resolving.linkage import implied_pairs

ESTIMATED = 20_000  # pairs, of those that the clusters imply, that are scored
NEAR_MISS = 0.001  # the probability from which a pair that was kept apart is one


def estimated_precision(
    cluster: np.ndarray, scored: pd.DataFrame, probability: Callable[[pd.DataFrame], np.ndarray]
) -> tuple[int, float]:
    """Return the number of pairs that the clusters imply, and the estimated share of them that is true.

    The model has one base rate for the whole table, but look-alikes come in families: a dynasty, or one case in ten
    colours. So a pair's odds are divided by its records' near misses for each of their duplicates. That counts in full
    where duplicates are few, and fades as they come to outnumber the near misses.
    """
    count, sample = implied_pairs(cluster, ESTIMATED)
    if not count:
        return 0, 1.0
    (left, right), (a, b) = pair_indices(scored), pair_indices(sample)
    together = cluster[left] == cluster[right]
    missed = ~together & (scored["probability"].to_numpy() > NEAR_MISS)
    near_misses = np.bincount(np.r_[left[missed], right[missed]], minlength=len(cluster))
    crowding = 1 + (near_misses[a] + near_misses[b]) / (np.bincount(cluster)[cluster[a]] - 1)
    scarcity, likely = missed.sum() / max(missed.sum() + together.sum(), 1), probability(sample)
    return count, float(np.mean(likely / (likely + (1 - likely) * crowding**scarcity)))
