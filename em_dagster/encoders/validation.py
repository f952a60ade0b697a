"""The ranking metrics by which a training epoch is chosen."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.core.matrices import chunks, incidence


def reciprocal_ranks(pairs: pd.DataFrame, score: np.ndarray) -> np.ndarray:
    """Return the reciprocal rank of each query's match by `score`. Ties share their mean rank."""
    rank = pd.Series(score).groupby(pairs["query"].to_numpy()).rank(ascending=False)
    return 1 / rank.to_numpy()[pairs["label"].to_numpy() == 1]


def mean_reciprocal_rank(pairs: pd.DataFrame, score: np.ndarray) -> float:
    return float(reciprocal_ranks(pairs, score).mean())


def ranks_in_pool(matches: pd.DataFrame, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the rank by cosine of each match's right entity among all matches' right entities. Ties share a rank."""
    targets, first, column = np.unique(matches["right"], return_index=True, return_inverse=True)
    left = pd.factorize(matches["left"])[0]
    partners, ranks = incidence(left, column, (len(matches), len(targets))), np.zeros(len(matches))
    for part in chunks(np.full(len(matches), len(targets))):
        cosines = a[part] @ b[first].T
        true_cosine = cosines[np.arange(len(cosines)), column[part], None]
        cosines[partners[left[part]].toarray() > 0] = -np.inf
        ranks[part] = 1 + (cosines > true_cosine).sum(axis=1) + (cosines == true_cosine).sum(axis=1) / 2
    return ranks
