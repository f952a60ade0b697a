"""The ranking metrics by which a training epoch is chosen."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.core.matrices import chunks, incidence


def mean_reciprocal_rank(pairs: pd.DataFrame, score: np.ndarray) -> float:
    """Of each query's match, with ties at their mean rank."""
    rank = pd.Series(score).groupby(pairs["query"].to_numpy()).rank(ascending=False)
    return float((1 / rank[pairs["label"].to_numpy() == 1]).mean())


def ranks_in_pool(matches: pd.DataFrame, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The rank by cosine of each match's right entity among those of all the matches, on the same terms."""
    targets, first, column = np.unique(matches["right"], return_index=True, return_inverse=True)
    left = pd.factorize(matches["left"])[0]
    partners, ranks = incidence(left, column, (len(matches), len(targets))), np.zeros(len(matches))
    for part in chunks(np.full(len(matches), len(targets))):
        cosines = a[part] @ b[first].T
        own = cosines[np.arange(len(cosines)), column[part], None]
        cosines[partners[left[part]].toarray() > 0] = -np.inf
        ranks[part] = 1 + (cosines > own).sum(axis=1) + (cosines == own).sum(axis=1) / 2
    return ranks
