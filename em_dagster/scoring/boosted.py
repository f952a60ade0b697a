"""Gradient-boosted trees over the evidence and its context, for jobs with many labels of both kinds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from em_dagster.blocking.search import pair_indices
from em_dagster.scoring.competition import margin_over_best
from em_dagster.scoring.linear import Linear, Regression
from em_dagster.scoring.self_training import SelfTrained

MIN_LABELS = 40  # matches, and as many non-matches; with fewer, labels only steer the self-training
# Labels cover the pairs that someone chose to look at. A sample of the others, at their self-trained
# probability and a small weight, keeps the trees sane everywhere else.
UNLABELLED_SAMPLE, UNLABELLED_WEIGHT = 30_000, 0.1


@dataclass(frozen=True)
class Boosted:
    """The trees, and the supervised linear model whose log-odds are one of their features."""

    supervised: Linear
    trees: Any  # a HistGradientBoostingClassifier

    def probability(self, pairs: pd.DataFrame, evidence: pd.DataFrame, base: SelfTrained) -> np.ndarray:
        return self.trees.predict_proba(_features(pairs, evidence, base, self.supervised))[:, 1]


def enough_labels(known: np.ndarray) -> bool:
    """Return whether there are enough labelled matches and non-matches to train the trees."""
    return bool(min((known == 1).sum(), (known == 0).sum()) >= MIN_LABELS)


def boost(
    pairs: pd.DataFrame, evidence: pd.DataFrame, base: SelfTrained, known: np.ndarray, guess: np.ndarray
) -> Boosted:
    """Train the trees on the labels and a sample of other pairs. `guess` is each pair's self-trained probability."""
    labelled, others = np.flatnonzero(~np.isnan(known)), np.flatnonzero(np.isnan(known))
    others = others[:: len(others) // UNLABELLED_SAMPLE + 1]
    regression = Regression(evidence.iloc[labelled], base.linear.prior)
    for _ in range(2):
        regression.fit(known[labelled])
    features = _features(pairs, evidence, base, regression.model)

    weight = min(UNLABELLED_WEIGHT, UNLABELLED_WEIGHT * (known == 1).sum() / max(guess[others].sum(), 1))
    rows = np.concatenate([labelled, others, others])
    target = np.concatenate([known[labelled], np.ones(len(others)), np.zeros(len(others))])
    importance = np.concatenate([np.ones(len(labelled)), weight * guess[others], weight * (1 - guess[others])])
    kept = importance > weight / 100
    from sklearn.ensemble import HistGradientBoostingClassifier

    trees = HistGradientBoostingClassifier(
        max_iter=200,
        learning_rate=0.05,
        max_leaf_nodes=12,
        max_features=0.3,
        l2_regularization=1,
        early_stopping=False,
        random_state=0,
    )
    # The fit has thousands of tiny parallel steps. On a busy machine, OpenMP's threads would wait at each one.
    with threadpool_limits(1, "openmp"):
        return Boosted(regression.model, trees.fit(features[rows[kept]], target[kept], importance[kept]))


def _features(pairs: pd.DataFrame, evidence: pd.DataFrame, base: SelfTrained, supervised: Linear) -> np.ndarray:
    """Return the trees' features: the evidence, three linear scores, margins over competitors, and the marginal.

    No feature reads a label: who else is labelled says how the labels were picked, not what matches.
    """
    learned = base.linear.log_odds(evidence)
    scores = [learned, supervised.log_odds(evidence), Linear(base.linear.prior).log_odds(evidence)]
    margins = [margin_over_best(entity, score, -20) for score in scores for entity in pair_indices(pairs)]
    margins += [
        margin_over_best(at, evidence[name].to_numpy(), 0)
        for name in evidence.columns.intersection(["characters", "words"])
        for at in pair_indices(pairs)
    ]
    marginal = base.probability(pairs, learned, np.full(len(pairs), np.nan), base.bulk_cardinality)
    return np.column_stack([evidence.fillna(-1), *scores, *margins, marginal]).astype(np.float32)
