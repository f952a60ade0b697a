"""Learning from a few answers: Bayesian logistic regression whose prior is the model fitted without them.

The answers can shift the base rate, sharpen or flatten the model as a whole, and change what each measure weighs. The
posterior is Laplace's approximation. Its mean is a `Linear` again, so lookups and explanations need nothing new.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from em_dagster.reading.labels import without_corrections
from em_dagster.scoring.linear import BIAS, NEUTRAL, Linear
from em_dagster.scoring.weights import is_match_weight

# The prior's standard deviations: of the base rate, in log-odds; of the whole model and of a field's match weight, as a
# share of it; and of the coefficient of any other measure, which runs from 0 to about 1.
BIAS_SPREAD, MODEL_SPREAD, FIELD_SPREAD, MEASURE_SPREAD = 1.0, 0.1, 0.3, 1.0
SUREST = 10.0  # log-odds. Past that, a wrong claim is no more of a surprise
NEWTON_STEPS = 30


def teaching(labels: pd.DataFrame, with_unreviewed: bool = True) -> pd.DataFrame:
    """Return the labels that were not chosen for their answer, as a list of matches alone was, and so can teach."""
    given = without_corrections(labels)
    both_kinds = given["label"][~given["reviewed"]].nunique() == 2
    return given if both_kinds and with_unreviewed else given[given["reviewed"]]


def log_odds_of(probability: np.ndarray) -> np.ndarray:
    return logit(np.clip(probability, expit(-SUREST), expit(SUREST)))


class Learner:
    """The ways in which answers may change a model, each scaled to a prior standard deviation of 1."""

    def __init__(self, prior: Linear, measures: pd.Index) -> None:
        self._prior, self._measures = prior, list(measures)
        self._spreads = np.array([FIELD_SPREAD if is_match_weight(name) else MEASURE_SPREAD for name in measures])

    def features(self, evidence: pd.DataFrame) -> np.ndarray:
        """Return how far each way of changing the model moves each pair's log-odds."""
        own = np.nan_to_num(evidence.to_numpy(float), nan=NEUTRAL) * self._spreads
        return np.column_stack([np.full(len(own), BIAS_SPREAD), MODEL_SPREAD * self._prior.log_odds(evidence), own])

    def model(self, change: np.ndarray) -> Linear:
        """Return the prior with a `change` from `most_likely_change`."""
        weights = {name: weight * (1 + MODEL_SPREAD * change[1]) for name, weight in self._prior.weights.items()}
        for name, step in zip(
            [BIAS, *self._measures], [BIAS_SPREAD * change[0], *self._spreads * change[2:]], strict=True
        ):
            weights[name] = weights.get(name, 0.0) + step
        return Linear({name: float(weight) for name, weight in weights.items()}, self._prior.prior)


def most_likely_change(features: np.ndarray, before: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Return the posterior's mode, given the answered pairs' features and their log-odds `before` any answer."""

    def loss(change: np.ndarray) -> float:
        log_odds = before + features @ change
        return float((np.logaddexp(0, log_odds) - answers * log_odds).sum() + change @ change / 2)

    change = np.zeros(features.shape[1])
    for _ in range(NEWTON_STEPS):
        probability = expit(before + features @ change)
        slope = features.T @ (probability - answers) + change
        step = covariance(features, probability * (1 - probability)) @ slope
        if step @ slope < 1e-8:
            break
        change = min((change - step / 2**halvings for halvings in range(8)), key=loss)
    return change


def covariance(features: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    """Return the posterior's covariance after answers on these pairs, each with this `variance`."""
    return np.linalg.inv(np.eye(features.shape[1]) + (features.T * variance) @ features)
