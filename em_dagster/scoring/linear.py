"""Log-odds as a weighted sum of the evidence, starting from a built-in prior that data then outweighs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import ThreadpoolController

from em_dagster.core.compiled import WHOLE, in_threads, parts

BIAS = "bias"
MISSING = " is missing"
NEUTRAL = 0.5  # stands in for a missing measure; the weight of its being missing corrects that
# Self-training starts at even odds for records that share half their text. A code counts beyond its length.
TEXT_START = {BIAS: -7.0, "coverage": 7.0, "characters": 7.0, "codes shared": 2.0, "codes in conflict": -3.0}
# Even odds at about three specific neighbours in common. Cosines are left out: one stray anchor can make them 1.
GRAPH_PRIOR = {"neighbours shared": 4.0, "facts shared": 4.0, "translation": 3.0}
# What nearly rules out two graph entities, whatever else they share. The last two are in log-odds already.
CONFLICTS = {
    "numerals in conflict": -10.0,
    "siblings": -12.0,
    "types in conflict": -17.0,
    "values in conflict": -5.0,
    "links in conflict": -5.0,
}
TERM_NAMES = {"reworded": 5.0, "difference": 1.0}  # a term in other words is worth about an equal one
# With too few rows to learn from, what differs on both sides counts against: it tells two firms at one address
# apart, or two models of one drill. The start is milder, because in some sources every true pair differs so.
PRIOR = TEXT_START | GRAPH_PRIOR | {BIAS: -6.5, "words in conflict": -3.0, "codes in conflict": -5.5}
PRIOR["meaning across scripts"] = 50.0  # even odds at a cosine near 0.8, where spelling can say nothing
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
FEW_MATCHES = 200  # with fewer, the prior pulls ever harder, or the weights would overfit
BIAS_PULL = 0.1  # the base rate varies most between jobs, so it is regularised the least
# Past MOST_FITTED pairs, an even sample of each stratum settles the weights as well. It has at most a third of that.
MOST_FITTED = 120_000
CURVATURE_ROWS = 10_000  # pairs from which the Hessian is estimated. It sets only the steps, and not where they end
NEWTON_STEPS = 6  # for each fit, which starts from the last one


def _measures(names: pd.Index, values: np.ndarray) -> Iterator[tuple[str, tuple[str, ...], np.ndarray]]:
    """Yield each column of the regression: its name, the measures that it is made of, and its values.

    The columns are the evidence, whether it is missing, and products of the main measures.
    """
    columns = dict(zip(names, values.T, strict=True))
    for name, column in columns.items():
        missing = np.isnan(column)
        if missing.any():
            yield name, (name,), np.where(missing, np.float32(NEUTRAL), column)
            yield name + MISSING, (name,), missing
        else:
            yield name, (name,), column
    chosen = GRAPH_FACTORS if "facts" in columns else TEXT_FACTORS
    factors = {name: np.where(np.isnan(columns[name]), 0, columns[name]) for name in chosen if name in columns}
    for a, b in combinations_with_replacement(factors, 2):
        yield f"{a} * {b}", (a, b), factors[a] * factors[b]


@dataclass(frozen=True)
class Linear:
    """A linear model of the log-odds, with a weight for each named column of the regression."""

    weights: dict[str, float]
    prior: dict[str, float] = field(default_factory=dict)  # the weights that its fit was regularised towards

    def log_odds(self, evidence: pd.DataFrame) -> np.ndarray:
        total, values = np.full(len(evidence), self.weights.get(BIAS, 0), float), evidence.to_numpy(np.float32)

        def add(part: slice) -> None:  # not a matrix product, whose rounding would tell identical pairs apart
            for name, _, column in _measures(evidence.columns, values[part]):
                if name in self.weights:
                    total[part] += column * self.weights[name]

        in_threads(add, parts(len(total)))
        return total

    def contributions(self, evidence: pd.DataFrame) -> pd.DataFrame:
        """Return what each measure adds to each pair's log-odds, and the rest under BIAS. Products split evenly."""
        totals = {BIAS: np.full(len(evidence), self.weights.get(BIAS, 0.0))}
        for name, measures, column in _measures(evidence.columns, evidence.to_numpy(np.float32)):
            for measure in measures:
                totals[measure] = totals.get(measure, 0) + column.astype(float) * self.weights.get(name, 0) / len(
                    measures
                )
        return pd.DataFrame(totals)


@cache
def _thread_pools() -> ThreadpoolController:
    """Return a handle on BLAS's threads. They wait for each other by spinning, which on a busy machine takes long."""
    return ThreadpoolController()


def _sample(strata: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray]:
    """Return the pairs to fit on, and the number of pairs that each stands for."""
    if len(strata) <= MOST_FITTED:
        return WHOLE, np.ones(len(strata))
    steps = np.bincount(strata) // (MOST_FITTED // 3) + 1
    rows = np.sort(np.concatenate([np.flatnonzero(strata == at)[::step] for at, step in enumerate(steps)]))
    return rows, steps[strata[rows]].astype(float)


class Regression:
    """Logistic regression on one table of evidence, to be fitted again and again to changing targets.

    `strata` has a small number for each pair, so that a sample of many pairs still has those of the rare kinds.
    """

    def __init__(self, evidence: pd.DataFrame, prior: dict[str, float], strata: np.ndarray | None = None) -> None:
        self._prior_by_name, self._evidence = prior, evidence
        self._rows, self._counts = _sample(np.zeros(len(evidence), np.int8) if strata is None else strata)
        values = np.asfortranarray(evidence.to_numpy(np.float32)[self._rows])
        columns, seen = {BIAS: np.ones(len(values), np.float32)}, set()
        for name, _, column in _measures(evidence.columns, values):
            # Constant columns and repeated patterns of gaps teach nothing, and most jobs have dozens.
            pattern = np.packbits(column).tobytes() if name.endswith(MISSING) else name
            if name in prior or (column.any() and pattern not in seen):
                columns[name] = column
                seen.add(pattern)
        self._names = list(columns)
        self._design = np.ascontiguousarray(np.array(list(columns.values()), np.float32).T)
        self._prior = np.array([prior.get(name, 0.0) for name in self._names])
        self._weights = self._prior

    def fit(self, target: np.ndarray) -> np.ndarray:
        """Move the weights towards soft targets, and return each pair's log-odds."""
        from scipy.optimize import minimize

        design, target, counts = self._design, target[self._rows], self._counts
        penalty = np.full(design.shape[1], 1 + FEW_MATCHES / (1 + (counts * target).sum()))
        penalty[0] *= BIAS_PULL

        @lru_cache(1)  # the loss and the Hessian are asked for at the same weights
        def scores(weights: bytes) -> tuple[np.ndarray, np.ndarray]:
            log_odds = (design @ np.frombuffer(weights).astype(np.float32)).astype(np.float64)
            return log_odds, expit(log_odds)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            (log_odds, probability), offset = scores(weights.tobytes()), weights - self._prior
            losses = np.maximum(log_odds, 0) - np.log(np.maximum(probability, 1 - probability)) - target * log_odds
            slopes = (counts * (probability - target)).astype(np.float32)
            return counts @ losses + penalty @ offset**2 / 2, slopes @ design + penalty * offset

        def hessian(weights: np.ndarray) -> np.ndarray:
            probability = scores(weights.tobytes())[1]
            variance = counts * probability * (1 - probability)
            # Each pair with a variance of one `unit` counts in full, and the others by one pair for each unit.
            unit = max(variance.sum() / CURVATURE_ROWS, 1e-5)
            drawn = np.diff(np.floor(np.cumsum(variance * (variance < unit)) / unit), prepend=0) > 0
            at = np.flatnonzero(drawn | (variance >= unit))
            rows = design.take(at, 0)
            rows *= np.sqrt(np.maximum(variance[at, None], unit), dtype=np.float32)
            return np.diag(penalty) + rows.T @ rows

        options = {"maxiter": NEWTON_STEPS, "initial_trust_radius": 10.0, "gtol": 0.1}
        with _thread_pools().limit(limits=1, user_api="blas"):
            found = minimize(loss, self._weights, jac=True, hess=hessian, method="trust-exact", options=options)
            self._weights = found.x
            if len(design) == len(self._evidence):
                return scores(self._weights.tobytes())[0]
        return self.model.log_odds(self._evidence)

    @property
    def model(self) -> Linear:
        return Linear(dict(zip(self._names, self._weights.tolist(), strict=True)), self._prior_by_name)
