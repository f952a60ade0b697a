"""Search by two equal values. Among a million people a name is common and so is a town, but not the two together."""

from __future__ import annotations

from itertools import combinations

import numpy as np
from scipy import sparse

from em_dagster.candidates.search import pair_keys
from em_dagster.matrices import incidence
from em_dagster.text.terms import SideTerms, Terms

COLUMNS = 6  # of each side, those with the most different values. Their 15 pairs make the blocks


def blocks(terms: Terms) -> tuple[sparse.csr_array, sparse.csr_array]:
    """For each side, record by the pairs of values that it shares with another record, whatever their columns."""
    sides = [_keys(side) for side in (terms.left, terms.other) if side is not None]
    keys = np.concatenate([own for _, own in sides])
    order = np.argsort(keys)
    number = np.cumsum(np.diff(keys[order], prepend=-1) != 0) - 1
    shared = np.bincount(number) > 1
    block = np.empty(len(keys), np.int32)
    block[order] = np.where(shared, np.cumsum(shared) - 1, -1)[number]
    found = [
        incidence(records[own >= 0], own[own >= 0], (len(side), shared.sum()))
        for side, (records, _), own in zip(
            (terms.left, terms.right), sides, np.split(block, [len(sides[0][0])]), strict=False
        )
    ]
    return found[0], found[-1]


def _keys(side: SideTerms) -> tuple[np.ndarray, np.ndarray]:
    """The record and the key of each pair of first values."""
    columns = sorted(map(side.column, side.filled), key=lambda column: -(1 / column.holders).sum())[:COLUMNS]
    firsts = [np.where(np.diff(c.starts) > 0, np.append(c.codes, -1)[c.starts[:-1]], -1) for c in columns]
    records, keys = [np.zeros(0, np.int32)], [np.zeros(0, np.int64)]
    for a, b in combinations(firsts, 2):
        records.append(both := np.flatnonzero((a >= 0) & (b >= 0)).astype(np.int32))
        keys.append(pair_keys(np.minimum(a, b)[both], np.maximum(a, b)[both]))
    return np.concatenate(records), np.concatenate(keys)
