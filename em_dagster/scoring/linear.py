"""Log-odds as a weighted sum of the evidence, starting from a built-in prior that data then outweighs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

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
# These also enter as products of two: a name counts for more where the neighbours say little, and so on.
TEXT_FACTORS = (
    "characters",
    "meaning lead",
    "coverage",
    "containment",
    "words",
    "shared",
    "words in conflict",
    "words only left",
    "words only right",
    "codes shared",
    "codes in conflict",
)
GRAPH_FACTORS = (
    "characters",
    "meaning lead",
    "translation",
    "facts",
    "facts shared",
    "neighbours",
    "neighbours shared",
    "neighbours in conflict",
    "two hops",
    "degree",
)
PULL, BIAS_PULL = 1.0, 0.1  # towards the prior: about one pair's worth, and less for the base rate
NEWTON_STEPS = 6  # for each fit, which starts from the last one


def _measures(evidence: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Each column of the regression: the evidence, whether it is missing, and products of the main measures."""
    for name, column in evidence.items():
        missing = np.isnan(column.to_numpy())
        yield name, np.where(missing, np.float32(NEUTRAL), column)
        if missing.any():
            yield name + MISSING, missing
    names = GRAPH_FACTORS if "facts" in evidence else TEXT_FACTORS
    factors = {name: np.nan_to_num(evidence[name].to_numpy()) for name in names if name in evidence}
    for a, b in combinations_with_replacement(factors, 2):
        yield f"{a} * {b}", factors[a] * factors[b]


@dataclass(frozen=True)
class Linear:
    weights: dict[str, float]

    def log_odds(self, evidence: pd.DataFrame) -> np.ndarray:
        total = np.full(len(evidence), self.weights[BIAS])
        for name, column in _measures(evidence):
            if name in self.weights:
                total += column * self.weights[name]
        return total


class Regression:
    """Logistic regression on one table of evidence, to be fitted again and again to changing targets."""

    def __init__(self, evidence: pd.DataFrame) -> None:
        columns, seen = {BIAS: np.ones(len(evidence), np.float32)}, set()
        for name, column in _measures(evidence):
            # Constant columns and repeated patterns of gaps teach nothing, and most jobs have dozens.
            pattern = np.packbits(column).tobytes() if name.endswith(MISSING) else name
            if name in PRIOR or (column.any() and pattern not in seen):
                columns[name] = column
                seen.add(pattern)
        self._names = list(columns)
        self._design = np.array(list(columns.values()), np.float64).T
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
