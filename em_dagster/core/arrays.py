"""Sorting and gathering long arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pandas as pd


def order_by(keys: np.ndarray, further: Callable[[np.ndarray], Sequence[np.ndarray]] = lambda rows: ()) -> np.ndarray:
    """Return the stable order of the keys. `further` gives the keys that break ties, for just the rows that tie."""
    order = np.argsort(keys)  # several times as fast as a stable sort
    ordered = keys[order]
    equal = ordered[1:] == ordered[:-1]
    if equal.any():
        tied = np.r_[False, equal] | np.r_[equal, False]
        rows = np.sort(order[tied])
        order[tied] = rows[np.lexsort((*further(rows)[::-1], keys[rows]))]
    return order


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Return where each of consecutive runs of these sizes starts, and where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def ranges(firsts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the numbers from each of `firsts` on, as many as its size, one range after another."""
    numbers = np.repeat(firsts - starts_of(sizes)[:-1], sizes)
    numbers += np.arange(len(numbers))
    return numbers


def positions_in(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return each key's index in an array of rising keys, or -1."""
    if not len(ordered):
        return np.full(len(keys), -1)
    order = np.argsort(keys) if (keys[1:] < keys[:-1]).any() else slice(None)  # rising keys are found far sooner
    at = np.empty(len(keys), np.int64)
    at[order] = np.minimum(np.searchsorted(ordered, keys[order]), len(ordered) - 1)
    return np.where(ordered[at] == keys, at, -1)


def distinct_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's index among the distinct rows of a table of small integers, and the distinct rows."""
    place = pd.factorize(table @ _random_factors(table.shape[1]))[0]
    example = np.zeros(place.max(initial=-1) + 1, np.int64)
    example[place] = np.arange(len(place))
    return place, table[example].astype(np.int64)


@cache
def _random_factors(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(1, 2**62, count)


def places_among_equals(keys: np.ndarray) -> np.ndarray:
    """Return how many equal keys come before each one."""
    order, place = np.argsort(keys, kind="stable"), np.zeros(len(keys), np.int32)
    ordered = keys[order]
    if (repeats := ordered[1:] == ordered[:-1]).any():
        at = np.arange(1, len(keys), dtype=np.int32)
        place[order[1:]] = at - np.maximum.accumulate(at * ~repeats)
    return place


def crossed(
    x: np.ndarray, y: np.ndarray, left: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cross each pair's left items with its right items. Returns the pair's index and the two items' positions.

    `x` and `y` have where each left and each right owner's items start.
    """
    left_counts, right_counts = x[left + 1] - x[left], y[right + 1] - y[right]
    counts = left_counts * right_counts
    pair = np.repeat(np.arange(len(left)), counts)
    i, j = divmod(np.arange(len(pair)) - (np.cumsum(counts) - counts)[pair], right_counts[pair])
    return pair, x[left][pair] + i, y[right][pair] + j
