"""Learning with no labels.

An entity has at most one partner, so the rivals of a likely pair are non-matches however alike they look, and a
pair with no rival is likelier than it looks. Expectation-maximisation turns that into weights: balance the pairs,
fit the weights to the balanced probabilities, and repeat. It starts from a prior on absolute agreement, so sources
with nothing in common give it nothing to amplify.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from em_dagster.job import Cardinality
from em_dagster.scoring.linear import Linear, Regression
from em_dagster.scoring.rivals import CERTAIN, balanced, limits

OVERLAP_DOUBT = 20  # entities added to a side when its matched share is taken, so that six rows prove little
MAX_OVERLAP = 0.98  # an entity can always turn out to have no partner
TELLING_LABELS = 20  # labelled matches that can show the prior to be wrong
STILL = 0.002  # tables are done when fewer than this share of the likely pairs change. Going on would only drift
MAX_LABELLED = 0.5  # of the matches that labels are assumed to cover


@dataclass(frozen=True)
class SelfTrained:
    """`overlap` is the matched share of each side, and `labelled` the share of the matches that are labels."""

    linear: Linear
    shape: Cardinality
    overlap: list[float]
    labelled: float

    def probability(
        self, pairs: pd.DataFrame, log_odds: np.ndarray, told: np.ndarray, allowed: Cardinality
    ) -> np.ndarray:
        """`told` is 1, 0 or NaN for each pair. `allowed` may be looser than the shape that most of the data has."""
        probability = self._balanced(pairs, log_odds, told, self.shape)
        if allowed == self.shape:
            return probability
        return np.maximum(probability, self._balanced(pairs, log_odds, told, allowed))

    def _balanced(self, pairs: pd.DataFrame, log_odds: np.ndarray, told: np.ndarray, shape: Cardinality) -> np.ndarray:
        # The more of a side is matched, the less likely it is that one of its entities is alone.
        crowding = -sum(np.log(1 - share) for share, one in zip(self.overlap, limits(shape), strict=True) if one)
        # Had this pair been a match, it might have been among the labels. Without this, labels inflate every fit.
        free = np.minimum(log_odds + crowding + np.log(1 - self.labelled), CERTAIN - 5)
        return balanced(pairs, bound(free, told), shape)


def bound(log_odds: np.ndarray, told: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(told), log_odds, np.where(told == 1, CERTAIN, -np.inf))


def self_train(
    pairs: pd.DataFrame,
    evidence: pd.DataFrame,
    start: np.ndarray,
    told: np.ndarray,
    sizes: tuple[int, int],
    shape: Cardinality,
    iterations: int,
) -> SelfTrained:
    """`start` is each pair's log-odds before any learning."""
    regression = Regression(evidence)
    known = start[told == 1]
    if len(known) >= TELLING_LABELS and "facts" not in evidence and (start > 0).sum() < len(known):
        # The prior sees almost no matches, yet the labels do: these sources share less wording than it expects.
        start = start - min(np.median(known), 0)
    probability = balanced(pairs, bound(start, told), shape)
    surplus = max(float((told == 1).sum() - (told == 0).sum()), 0)
    for _ in range(iterations):
        target = np.where(np.isnan(told), probability, told)
        log_odds = regression.fit(target)
        matches = float(target.sum())
        overlap = [min(matches / (size + OVERLAP_DOUBT), MAX_OVERLAP) for size in sizes]
        model = SelfTrained(regression.model, shape, overlap, min(surplus / (matches + OVERLAP_DOUBT), MAX_LABELLED))
        before, probability = probability > 0.5, model.probability(pairs, log_odds, told, shape)
        if "facts" not in evidence and (before != (probability > 0.5)).sum() < STILL * before.sum():
            break
    return model
