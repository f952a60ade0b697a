"""Hits@k and mean reciprocal rank."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.matrices import chunks, incidence

HITS = (1, 10)


def partner_ranks(scored: pd.DataFrame, truth: pd.DataFrame) -> np.ndarray:
    """The rank of each true pair among its left entity's candidates: a tie gets its mean rank, and a miss infinity.

    An entity's other true partners do not count against a pair.
    """
    marked = scored[["left", "right", "probability"]].merge(truth[["left", "right"]].assign(true=True), how="left")
    true = marked["true"].notna()
    among_all = marked.groupby("left")["probability"].rank(ascending=False)[true]
    among_true = marked[true].groupby("left")["probability"].rank(ascending=False)
    return np.concatenate([among_all - among_true + 1, np.full(len(truth) - true.sum(), np.inf)])


def ranking_metrics(scored: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    ranks = partner_ranks(scored, truth)
    return {**{f"hits_at_{k}": float(np.mean(ranks <= k)) for k in HITS}, "mrr": float(np.mean(1 / ranks))}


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
