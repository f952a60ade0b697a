"""Competition among candidates: two pairs compete if they share an entity that may have only one partner."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.blocking.search import pair_indices, pair_keys
from em_dagster.config.settings import Cardinality
from em_dagster.core.arrays import starts_of
from em_dagster.core.compiled import PART, in_threads, int32, lean_kernel

CERTAIN = 25.0  # log-odds that stand for a label; sums of such odds still subtract accurately
PASSES = 20  # iterations of belief propagation; the marginals barely move after that
NEGLIGIBLE = 1e-5  # odds below which a pair leaves its competitors as they are, until the last iteration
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
    if left_has_one and right_has_one:
        odds = odds * np.multiply(*_messages(left, right, odds))
    elif left_has_one or right_has_one:
        entity = left if left_has_one else right
        odds = odds * _propagated(entity, entity, odds, np.ones(len(odds)), 1)
    return capped(pairs, odds / (1 + odds), cardinality)


def _messages(left: np.ndarray, right: np.ndarray, odds: np.ndarray) -> list[np.ndarray]:
    """Return for each pair the probability that its left entity is not taken by another pair, and its right one."""
    contested = np.flatnonzero(odds > NEGLIGIBLE)
    a, b = left[contested], right[contested]
    contested = contested[(np.bincount(a)[a] > 1) | (np.bincount(b)[b] > 1)]
    entities, few = (left, right), [int32(pd.factorize(each[contested])[0]) for each in (left, right)]

    def free(side: int) -> np.ndarray:
        messages = np.ones(len(odds))
        messages[contested] = _propagated(
            few[side], few[1 - side], odds[contested], messages[contested], 2 * PASSES - 2
        )
        return _propagated(entities[side], entities[1 - side], odds, messages, 2)

    # Each side has its own run, in which it goes last, so that swapping the sides mirrors the result.
    return in_threads(free, range(2)) if len(odds) > PART else [free(0), free(1)]


def _propagated(own: np.ndarray, other: np.ndarray, odds: np.ndarray, free: np.ndarray, steps: int) -> np.ndarray:
    """Update the messages `free` in place, for each side in turn and for `own` last, and return them."""
    first, second = (own, other) if steps % 2 else (other, own)
    _propagate(first, second, odds, steps, *np.zeros((2, max(own.max(initial=0), other.max(initial=0)) + 1)), free)
    return free


@lean_kernel
def _propagate(
    entity: np.ndarray,
    next_entity: np.ndarray,
    odds: np.ndarray,
    steps: int,
    claims: np.ndarray,
    next_claims: np.ndarray,
    free: np.ndarray,
) -> None:
    for pair in range(len(odds)):
        claims[np.uint32(entity[pair])] += odds[pair] * free[pair]
    for _ in range(steps):
        for pair in range(len(odds)):
            others = claims[np.uint32(entity[pair])] - odds[pair] * free[pair]
            free[pair] = 1 / (1 + (others if others > 0 else 0.0))
            next_claims[np.uint32(next_entity[pair])] += odds[pair] * free[pair]
        for at in range(len(claims)):
            claims[at] = 0
        entity, next_entity, claims, next_claims = next_entity, entity, next_claims, claims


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
