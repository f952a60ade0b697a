"""Log-odds as a weighted sum of the evidence, starting from a built-in prior that data then outweighs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

BIAS = "bias"
MISSING = " is missing"
NEUTRAL = 0.5  # stands in for a missing measure; the weight of its being missing corrects that
# Even odds for records that share half their text. A code counts beyond its length, and so do shared neighbours.
PRIOR = {
    BIAS: -7.0,
    "coverage": 7.0,
    "characters": 7.0,
    "codes shared": 2.0,
    "codes in conflict": -3.0,
    "neighbours": 6.0,
    "facts": 6.0,
    "translation": 6.0,
}
PULL, BIAS_PULL = 1.0, 0.1  # towards the prior: about one pair's worth, and less for the base rate
NEWTON_STEPS = 6  # for each fit, which starts from the last one


@dataclass(frozen=True)
class Linear:
    weights: dict[str, float]

    def log_odds(self, evidence: pd.DataFrame) -> np.ndarray:
        total = np.full(len(evidence), self.weights[BIAS])
        for name, column in evidence.items():
            missing, weight = np.isnan(column.to_numpy()), self.weights.get(name, 0.0)
            total += np.where(missing, NEUTRAL * weight + self.weights.get(name + MISSING, 0.0), column * weight)
        return total


class Regression:
    """Logistic regression on one table of evidence, to be fitted again and again to changing targets."""

    def __init__(self, evidence: pd.DataFrame) -> None:
        gaps = {
            np.packbits(missing).tobytes(): (name + MISSING, missing)
            for name, missing in evidence.isna().items()
            if missing.any()
        }
        self._names = [BIAS, *evidence.columns, *(name for name, _ in gaps.values())]
        columns = [np.ones(len(evidence)), evidence.fillna(NEUTRAL), *(missing for _, missing in gaps.values())]
        self._design = np.column_stack(columns)
        self._prior = np.array([PRIOR.get(name, 0.0) for name in self._names])
        self._pull = np.array([BIAS_PULL] + [PULL] * (len(self._names) - 1))
        self._weights = self._prior

    def fit(self, target: np.ndarray, importance: np.ndarray) -> np.ndarray:
        """Move the weights towards soft targets, and return each pair's log-odds."""
        design = self._design

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            log_odds, offset = design @ weights, weights - self._prior
            value = importance @ (np.logaddexp(0, log_odds) - target * log_odds) + self._pull @ offset**2 / 2
            return value, (importance * (expit(log_odds) - target)) @ design + self._pull * offset

        def curvature(weights: np.ndarray) -> np.ndarray:
            probability = expit(design @ weights)
            spread = importance * probability * (1 - probability)
            rows = design[spread > 1e-5] * np.sqrt(spread[spread > 1e-5, None])  # settled pairs add nothing
            return rows.T @ rows + np.diag(self._pull)

        options = {"maxiter": NEWTON_STEPS, "initial_trust_radius": 10.0, "gtol": 0.1}
        self._weights = minimize(loss, self._weights, jac=True, hess=curvature, method="trust-exact", options=options).x
        return design @ self._weights

    @property
    def model(self) -> Linear:
        return Linear(dict(zip(self._names, self._weights.tolist(), strict=True)))
