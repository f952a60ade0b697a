"""Hits@k and mean reciprocal rank."""

from __future__ import annotations

import numpy as np
import pandas as pd

HITS = (1, 10)


def partner_ranks(scored: pd.DataFrame, truth: pd.DataFrame) -> np.ndarray:
    """Return each true pair's rank among its left entity's candidates. A tie gets its mean rank, and a miss infinity.

    An entity's other true partners do not count against a pair.
    """
    numbered = truth[["left", "right"]].assign(true=np.arange(len(truth)))
    marked, ranks = scored[["left", "right", "probability"]].merge(numbered, how="left"), np.full(len(truth), np.inf)
    true = marked["true"].notna()
    among_all = marked.groupby("left")["probability"].rank(ascending=False)[true]
    among_true = marked[true].groupby("left")["probability"].rank(ascending=False)
    ranks[marked["true"][true].to_numpy(int)] = among_all - among_true + 1
    return ranks


def ranking_metrics(scored: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    ranks = partner_ranks(scored, truth)
    return {**{f"hits_at_{k}": float(np.mean(ranks <= k)) for k in HITS}, "mrr": float(np.mean(1 / ranks))}
