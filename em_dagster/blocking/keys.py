"""Blocking by keys. Among a million people a name is common and so is a town, but not the two together."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from em_dagster.core.compiled import in_threads, parts
from em_dagster.core.hashing import mixed

SMALL_BLOCK = 30  # the largest mean block size at which a key is worth blocking on
TINY_BLOCK = 3  # a key whose mean block size is no larger gains nothing from a second key
MOST_RULES = 24
MEASURED = 100_000  # records sampled to measure a key's collision rate
Keys = Mapping[int, Sequence[np.ndarray]]  # by field and key: a hash for every record, or 0 if it has none
Rule = list[list[int]]  # the field and the number of each key that must be equal


def blocking_rules(keys: Keys, unsure: Collection[int] = ()) -> list[Rule]:
    """Choose the keys, and pairs of keys from two fields, that give small blocks. The best-filled come first.

    The key of an `unsure` field is used only to narrow that of another field.
    """
    rates = {}
    for field, own in keys.items():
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
    options = [option for option in options if any(field not in unsure for field, _ in option[0])]
    options.sort(key=lambda option: (max(option[1], SMALL_BLOCK), len(option[0]), -option[2]))
    small = sum(block <= SMALL_BLOCK for _, block, _ in options)
    return [[list(key) for key in rule] for rule, _, _ in options[: min(max(small, 3), MOST_RULES)]]


def block_keys(keys: Keys, rules: Sequence[Rule], size: int) -> np.ndarray:
    """Return a record-by-rule array of block hashes, with 0 where a record lacks one of the rule's keys."""
    blocks = np.zeros((size, len(rules)), np.uint64)

    def fill(rows: slice) -> None:
        for at, rule in enumerate(rules):
            first, *second = (keys[field][min(number, len(keys[field]) - 1)][rows] for field, number in rule)
            hashed = mixed(first, second[0]) * (second[0] != 0) if second else mixed(first, np.uint64(0))
            blocks[rows, at] = hashed * (first != 0)

    in_threads(fill, parts(size))
    return blocks
