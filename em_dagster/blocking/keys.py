"""Blocking by keys. Among a million people a name is common and so is a town, but not the two together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.blocking.search import Found, search
from em_dagster.fields.values import mixed

SMALL_BLOCK = 30  # the largest mean block size at which a key is worth blocking on
TINY_BLOCK = 3  # a key whose mean block size is no larger gains nothing from a second key
MOST_RULES = 24
MEASURED = 100_000  # records sampled to measure a key's collision rate
POSTINGS = 400  # postings that one record's keys may visit, the smallest blocks first
Keys = Sequence[Sequence[np.ndarray]]  # by field and key: a hash for every record, or 0 if it has none
Rule = list[list[int]]  # the field and the number of each key that must be equal


def blocking_rules(keys: Keys) -> list[Rule]:
    """Choose the keys, and pairs of keys from two fields, that give small blocks. The best-filled come first."""
    rates = {}
    for field, own in enumerate(keys):
        for number, key in enumerate(own):
            sample = key[:: len(key) // MEASURED + 1]
            counts = pd.Series(sample[sample != 0]).value_counts().to_numpy(float)
            if counts.sum() > 1:
                collisions = (counts * (counts - 1)).sum() / counts.sum() / (counts.sum() - 1)
                rates[field, number] = collisions, counts.sum() / len(sample), len(key)
    options = [([key], rate * size, filled) for key, (rate, filled, size) in rates.items()]
    broad = [key for key, (rate, _, size) in rates.items() if rate * size > TINY_BLOCK]
    for a, b in combinations(broad, 2):
        if a[0] != b[0]:
            options.append(([a, b], rates[a][0] * rates[b][0] * rates[a][2], rates[a][1] * rates[b][1]))
    options.sort(key=lambda option: (max(option[1], SMALL_BLOCK), len(option[0]), -option[2]))
    small = sum(block <= SMALL_BLOCK for _, block, _ in options)
    return [[list(key) for key in rule] for rule, _, _ in options[: min(max(small, 3), MOST_RULES)]]


def block_keys(keys: Keys, rules: Sequence[Rule], size: int) -> np.ndarray:
    """Return a record-by-rule array of block hashes, with 0 where a record lacks one of the rule's keys."""
    blocks = np.zeros((size, len(rules)), np.uint64)
    for at, rule in enumerate(rules):
        parts = [keys[field][min(number, len(keys[field]) - 1)] for field, number in rule]
        blocks[:, at] = np.where(
            np.all(parts, axis=0), mixed(parts[0], parts[-1] if len(parts) > 1 else np.uint64(0)), 0
        )
    return blocks


@dataclass(frozen=True)
class KeyIndex:
    """An inverted index from block hashes, in ascending order, to the records in each block."""

    blocks: np.ndarray
    postings: sparse.csr_array

    @classmethod
    def of(cls, blocks: np.ndarray) -> KeyIndex:
        """Build the index from a record-by-rule array of block hashes."""
        flat = blocks.ravel()
        order = np.argsort(flat, kind="stable")[np.count_nonzero(flat == 0) :]  # or ties depend on the processor
        ordered = flat[order]
        starts = np.flatnonzero(np.r_[len(ordered) > 0, ordered[1:] != ordered[:-1]])
        sizes = np.diff(starts, append=len(ordered))
        kept = np.minimum(sizes, POSTINGS)
        rows = order[np.arange(len(ordered)) - np.repeat(starts, sizes) < POSTINGS] // max(blocks.shape[1], 1)
        entries = (
            np.repeat(1 / np.sqrt(sizes, dtype=np.float32), kept),
            rows.astype(np.int32),
            np.r_[0, np.cumsum(kept)].astype(np.int32),
        )
        return cls(ordered[starts], sparse.csr_array(entries, shape=(len(starts), len(blocks))))

    def nearest(self, blocks: np.ndarray, k: int) -> Found:
        """Find, for each row of `blocks`, the k records with which it shares the most and the smallest blocks."""
        flat = blocks.ravel()
        if not len(self.blocks):
            return np.zeros(0, np.int32), np.zeros(0, np.int32)
        order, place = np.argsort(flat), np.empty(len(flat), np.int32)
        place[order] = np.minimum(np.searchsorted(self.blocks, flat[order]), len(self.blocks) - 1)
        found = self.blocks[place] == flat
        starts = np.r_[0, np.cumsum(found.reshape(blocks.shape).sum(axis=1))].astype(np.int32)
        columns, postings = place[found], self.postings
        if len(blocks) == 1:  # a lookup should not take time for the blocks that it is not in
            columns, postings = np.arange(len(columns), dtype=np.int32), postings[columns]
        queries = sparse.csr_array(
            (np.ones(len(columns), np.float32), columns, starts), (len(blocks), postings.shape[0])
        )
        return search(queries, postings, k, POSTINGS)
