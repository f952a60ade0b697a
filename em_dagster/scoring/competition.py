"""Competition among candidates: two pairs compete if they share an entity that may have only one partner."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.blocking.search import pair_indices, pair_keys
from em_dagster.config.settings import Cardinality
from em_dagster.core.arrays import starts_of
from em_dagster.core.compiled import int32, kernel, lean_kernel

CERTAIN = 25.0  # log-odds that stand for a label; sums of such odds still subtract accurately
PASSES = 20  # iterations of belief propagation; the marginals barely move after that
FEW_PAIRS = 200  # of one entity, up to which counting the better ones beats sorting


def limits(cardinality: Cardinality) -> tuple[bool, bool]:
    """Return whether a left entity has at most one partner, and whether a right one has."""
    return cardinality.endswith("one"), cardinality.startswith("one")


def with_limits(left_has_one: bool, right_has_one: bool) -> Cardinality:
    """Return the cardinality that has these limits. The inverse of `limits`."""
    if right_has_one:
        return "one-to-one" if left_has_one else "one-to-many"
    return "many-to-one" if left_has_one else "many-to-many"


def looser(a: Cardinality, b: Cardinality) -> Cardinality:
    """Return the cardinality with only the limits that both have."""
    return with_limits(*(x and y for x, y in zip(limits(a), limits(b), strict=True)))


def tighter(a: Cardinality, b: Cardinality) -> Cardinality:
    """Return the cardinality with every limit that either has."""
    return with_limits(*(x or y for x, y in zip(limits(a), limits(b), strict=True)))


def marginals(pairs: pd.DataFrame, log_odds: np.ndarray, cardinality: Cardinality) -> np.ndarray:
    """Return each pair's probability given its competing candidates. An entity may stay unmatched, at odds of 1.

    This is belief propagation over bipartite matchings (Williams and Lau, 2014): like Sinkhorn balancing with a
    slack, but a pair does not compete with itself, so the results are probabilities.
    """
    left, right = map(int32, pair_indices(pairs))
    left_has_one, right_has_one = limits(cardinality)
    odds = np.exp(np.clip(log_odds.astype(np.float64), -4 * CERTAIN, CERTAIN))
    left_free = right_free = np.ones(len(odds))
    for _ in range(PASSES if left_has_one and right_has_one else 1):
        # Neither side goes first, so that swapping the sides mirrors the result.
        new_left = _free(left, odds, right_free) if left_has_one else left_free
        new_right = _free(right, odds, left_free) if right_has_one else right_free
        if left_has_one and right_has_one:
            new_left, new_right = _free(left, odds, new_right), _free(right, odds, new_left)
        left_free, right_free = new_left, new_right
    odds = odds * left_free * right_free
    return capped(pairs, odds / (1 + odds), cardinality)


@kernel
def _free(entity: np.ndarray, odds: np.ndarray, other_free: np.ndarray) -> np.ndarray:
    """Return the probability that each pair's entity is not taken by another of its pairs."""
    claims, free = np.zeros(entity.max() + 1 if len(entity) else 0), np.empty(len(entity))
    for pair in range(len(entity)):
        claims[entity[pair]] += odds[pair] * other_free[pair]
    for pair in range(len(entity)):
        free[pair] = 1 / (1 + max(claims[entity[pair]] - odds[pair] * other_free[pair], 0))
    return free


def capped(pairs: pd.DataFrame, probability: np.ndarray, cardinality: Cardinality) -> np.ndarray:
    """Scale the probabilities down wherever they add up to over 1 for an entity that may have only one partner."""
    totals = [
        np.bincount(at, probability)[at]
        for at, one in zip(pair_indices(pairs), limits(cardinality), strict=True)
        if one
    ]
    return probability / np.maximum.reduce([np.ones(len(pairs)), *totals])


def places(entity: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Return each pair's rank by score among its entity's pairs, from 0 for the best."""
    starts, place = int32(starts_of(np.bincount(entity))), np.empty(len(entity), np.int32)
    grouped = int32(np.sort(pair_keys(entity, np.arange(len(entity)))) & 0xFFFFFFFF)
    cost = -np.asarray(score, np.float64)[grouped]
    _count_better(starts, grouped, cost, place)
    for own in np.flatnonzero(np.diff(starts) > FEW_PAIRS):
        rows = slice(starts[own], starts[own + 1])
        place[grouped[rows][np.argsort(cost[rows], kind="stable")]] = np.arange(rows.stop - rows.start)
    return place


@lean_kernel
def _count_better(starts: np.ndarray, grouped: np.ndarray, cost: np.ndarray, place: np.ndarray) -> None:
    """Rank the pairs of each entity that has few, by counting. Of equal ones, the first is the better."""
    for own in range(len(starts) - 1):
        start, end = starts[own], starts[own + 1]
        for at in range(start, end if end - start <= FEW_PAIRS else start):
            better = 0
            for other in range(start, end):
                better += (cost[other] < cost[at]) | ((cost[other] == cost[at]) & (other < at))
            place[grouped[at]] = better


def margin_over_best(entity: np.ndarray, score: np.ndarray, floor: float) -> np.ndarray:
    """Return each score minus that of the entity's best other pair, or minus `floor` if it has no other."""
    place = places(entity, score)
    best = np.full((2, entity.max(initial=0) + 1), floor)
    best[place[place < 2], entity[place < 2]] = score[place < 2]
    return score - best[(place == 0).astype(int), entity]


def among_best(pairs: pd.DataFrame, score: np.ndarray, k: int) -> np.ndarray:
    """Return whether each pair is among the k best of either of its entities."""
    left, right = pair_indices(pairs)
    return (places(left, score) < k) | (places(right, score) < k)
