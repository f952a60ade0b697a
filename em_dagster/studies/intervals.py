"""Bootstrap intervals: of a mean over test cases, and of the paired difference between two such means."""

from __future__ import annotations

from itertools import combinations

import numpy as np
import pandas as pd

RESAMPLES, LEVEL = 10_000, 0.95
SAME_CASES = ["model", "metric", "set", "sample"]


def interval(cases: np.ndarray) -> tuple[float, float]:
    """Return the percentile interval of the mean. Cases have few distinct values, so their counts are resampled."""
    values, counts = np.unique(cases, return_counts=True)
    drawn = np.random.default_rng(0).multinomial(len(cases), counts / len(cases), RESAMPLES)
    low, high = np.quantile(drawn @ values / len(cases), [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)


def differences(table: pd.DataFrame) -> pd.DataFrame:
    """Return each row of a study's table less each earlier one that has the same cases, with the interval."""
    found = []
    for keys, own in table.dropna(subset="cases").groupby(SAME_CASES, sort=False):
        for earlier, later in combinations(own.itertuples(), 2):
            gaps = later.cases - earlier.cases
            found.append((*keys[:-1], later.row, earlier.row, gaps.mean(), *interval(gaps), len(gaps)))
    return pd.DataFrame(found, columns=[*SAME_CASES[:-1], "row", "against", "difference", "low", "high", "n"])
