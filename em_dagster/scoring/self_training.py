"""Self-training: learning the linear model with no labels.

An entity has at most one partner, so the competitors of a likely pair are non-matches however alike they look, and a
pair with no competitor is likelier than it looks. Expectation-maximisation turns that into weights: compute the pairs'
marginals, fit the weights to them, and repeat. It starts from a prior on absolute agreement, so sources with nothing in
common give it nothing to amplify.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from em_dagster.config.settings import Cardinality
from em_dagster.scoring.competition import CERTAIN, limits, marginals
from em_dagster.scoring.linear import Linear, Regression

OVERLAP_SMOOTHING = 20  # added to a side's size when its matched share is taken, so that six rows prove little
MAX_OVERLAP = 0.98  # an entity can always turn out to have no partner
ENOUGH_LABELS = 20  # labelled matches that can show the prior to be wrong
CONVERGED = 0.002  # tables are done when under this share of the likely pairs change. Going on would only drift
NEARLY_CONVERGED = 0.01  # a fit that got below this share, and then changes more, is learning its own guesses
# Many pairs are sampled in four strata: the unlikely, losers with CONTENDING log-odds, those in DOUBT, and the sure.
DOUBT, CONTENDING = 0.01, -4.0
MAX_LABELLED = 0.5  # the largest share of the matches that labels are assumed to cover


@dataclass(frozen=True)
class SelfTrained:
    """A linear model, and the statistics that turn its log-odds into probabilities among competing candidates.

    `overlap` is the matched share of each side, and `labelled` the share of the matches that are labels.
    """

    linear: Linear
    bulk_cardinality: Cardinality
    overlap: list[float]
    labelled: float

    def probability(
        self, pairs: pd.DataFrame, log_odds: np.ndarray, known: np.ndarray, allowed: Cardinality
    ) -> np.ndarray:
        """Return each pair's marginal. `known` has its label or NaN, and `allowed` may be looser than the bulk's."""
        probability = self._marginals(pairs, log_odds, known, self.bulk_cardinality)
        if allowed == self.bulk_cardinality:
            return probability
        return np.maximum(probability, self._marginals(pairs, log_odds, known, allowed))

    def _marginals(
        self, pairs: pd.DataFrame, log_odds: np.ndarray, known: np.ndarray, cardinality: Cardinality
    ) -> np.ndarray:
        # The more of a side is matched, the less likely it is that one of its entities is alone.
        overlap_bonus = -sum(
            np.log(1 - share) for share, one in zip(self.overlap, limits(cardinality), strict=True) if one
        )
        # Had this pair been a match, it might have been among the labels. Without this, labels inflate every fit.
        adjusted = np.minimum(log_odds + overlap_bonus + np.log(1 - self.labelled), CERTAIN - 5)
        return marginals(pairs, bound(adjusted, known), cardinality)


def overlaps(matches: float, sizes: Sequence[float]) -> list[float]:
    """Return the matched share of each side."""
    return [float(min(matches / (size + OVERLAP_SMOOTHING), MAX_OVERLAP)) for size in sizes]


def bound(log_odds: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the log-odds with each labelled pair forced to a certain match or non-match."""
    return np.where(np.isnan(known), log_odds, np.where(known == 1, CERTAIN, -np.inf))


def self_train(
    pairs: pd.DataFrame,
    evidence: pd.DataFrame,
    prior: dict[str, float],
    start: np.ndarray,
    known: np.ndarray,
    sizes: tuple[int, int],
    cardinality: Cardinality,
    iterations: int,
) -> SelfTrained:
    """Fit the linear model to its own marginals and the `known` labels, again and again.

    `prior` has the weights that the fit is regularised towards, and `start` each pair's log-odds before any learning.
    """
    matches_start, of_tables = start[known == 1], "facts" not in evidence
    if len(matches_start) >= ENOUGH_LABELS and of_tables and (start > 0).sum() < len(matches_start):
        # The prior sees almost no matches, yet the labels do: these sources share less wording than it expects.
        start = start - min(np.median(matches_start), 0)
    probability = marginals(pairs, bound(start, known), cardinality)
    strata = np.digitize(probability, (DOUBT, 1 - DOUBT)) + ((start > CONTENDING) | (probability > DOUBT))
    regression = Regression(evidence, prior, np.where(known == 0, 2, strata))
    surplus = max(float((known == 1).sum() - (known == 0).sum()), 0)
    last_changed = len(pairs)
    for iteration in range(iterations):
        target = np.where(np.isnan(known), probability, known)
        log_odds = regression.fit(target)
        matches = float(target.sum())
        overlap = overlaps(matches, sizes)
        fitted = SelfTrained(
            regression.model, cardinality, overlap, min(surplus / (matches + OVERLAP_SMOOTHING), MAX_LABELLED)
        )
        if not of_tables and iteration == iterations - 1:
            return fitted
        before, probability = probability > 0.5, fitted.probability(pairs, log_odds, known, cardinality)
        changed, likely = int((before != (probability > 0.5)).sum()), before.sum()
        if of_tables and last_changed < min(changed, NEARLY_CONVERGED * likely):
            break
        model, last_changed = fitted, changed
        if of_tables and changed < CONVERGED * likely:
            break
    return model
