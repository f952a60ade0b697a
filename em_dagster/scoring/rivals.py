"""A pair among its rivals: the other candidates of its two entities."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.candidates.search import ends
from em_dagster.job import Cardinality

CERTAIN = 25.0  # log-odds that stand for a label; sums of such odds still subtract accurately
PASSES = 20  # of belief propagation; the marginals barely move after that


def limits(cardinality: Cardinality) -> tuple[bool, bool]:
    """Whether a left entity has at most one partner, and whether a right one has."""
    return cardinality.endswith("one"), cardinality.startswith("one")


def with_limits(left_has_one: bool, right_has_one: bool) -> Cardinality:
    if right_has_one:
        return "one-to-one" if left_has_one else "one-to-many"
    return "many-to-one" if left_has_one else "many-to-many"


def looser(a: Cardinality, b: Cardinality) -> Cardinality:
    return with_limits(*(x and y for x, y in zip(limits(a), limits(b), strict=True)))


def tighter(a: Cardinality, b: Cardinality) -> Cardinality:
    return with_limits(*(x or y for x, y in zip(limits(a), limits(b), strict=True)))


def balanced(pairs: pd.DataFrame, log_odds: np.ndarray, cardinality: Cardinality) -> np.ndarray:
    """The probability of each pair once rivals compete. An entity may always stay alone, at odds of 1.

    This is belief propagation over bipartite matchings (Williams and Lau, 2014): like Sinkhorn balancing with a
    slack, but a pair does not compete with itself, so the results are probabilities.
    """
    left, right = ends(pairs)
    left_has_one, right_has_one = limits(cardinality)
    odds = np.exp(np.clip(log_odds.astype(np.float64), -4 * CERTAIN, CERTAIN))
    left_free = right_free = np.ones(len(odds))
    for _ in range(PASSES if left_has_one and right_has_one else 1):
        # Neither side goes first, so that swapping the sides mirrors the result.
        new_left = _free(left, odds * right_free) if left_has_one else left_free
        new_right = _free(right, odds * left_free) if right_has_one else right_free
        if left_has_one and right_has_one:
            new_left, new_right = _free(left, odds * new_right), _free(right, odds * new_left)
        left_free, right_free = new_left, new_right
    odds = odds * left_free * right_free
    return capped(pairs, odds / (1 + odds), cardinality)


def _free(entity: np.ndarray, claims: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.maximum(np.bincount(entity, claims)[entity] - claims, 0))


def capped(pairs: pd.DataFrame, probability: np.ndarray, cardinality: Cardinality) -> np.ndarray:
    """Scaled down where an entity that may have one partner has more than one in all."""
    totals = [np.bincount(at, probability)[at] for at, one in zip(ends(pairs), limits(cardinality), strict=True) if one]
    return probability / np.maximum.reduce([np.ones(len(pairs)), *totals])


def places(entity: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Each pair's place among its entity's pairs, from 0 for the best."""
    order = np.lexsort((-score, entity))
    place = np.empty(len(order), np.int64)
    place[order] = np.arange(len(order)) - np.searchsorted(entity[order], entity[order])
    return place


def lead(entity: np.ndarray, score: np.ndarray, floor: float) -> np.ndarray:
    """Each score minus that of the entity's best other pair, or minus `floor` if it has no other."""
    place = places(entity, score)
    best = np.full((2, entity.max(initial=0) + 1), floor)
    best[place[place < 2], entity[place < 2]] = score[place < 2]
    return score - best[(place == 0).astype(int), entity]


def among_best(pairs: pd.DataFrame, score: np.ndarray, k: int) -> np.ndarray:
    """Whether each pair is among the k best of either of its entities."""
    left, right = ends(pairs)
    return (places(left, score) < k) | (places(right, score) < k)
