"""Which tokens are nearly the same."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from em_dagster.core.arrays import ranges, starts_of
from em_dagster.core.matrices import incidence
from em_dagster.core.strings import objects

TYPO, AFFIX, EXACT = 1, 2, 3  # how closely one token matches another, from worst to best
SHORTEST, LONGEST = 4, 24  # characters. Shorter tokens are all near each other, and longer ones are not typed by hand
# A text's hash is the sum of its characters, each times a power of BASE. So the hash of any part follows by arithmetic.
BASE = 0x9E3779B97F4A7C15
POWERS, INVERSES = (np.array([pow(BASE, sign * n, 2**64) for n in range(LONGEST)], np.uint64) for sign in (1, -1))


@dataclass(frozen=True)
class FuzzyTokenIndex:
    """Index of the tokens within one edit of each other, or of which one starts or ends the other.

    Both matrices are token by key. Two tokens are near if one's `query_keys` meet the other's `index_keys`. Listing the
    near tokens themselves would take hundreds of entries for each postcode.
    """

    query_keys: sparse.csr_array
    index_keys: sparse.csr_array


def build_fuzzy_index(vocabulary: pa.Array) -> FuzzyTokenIndex:
    """Build a vocabulary's fuzzy token index. Tokens one typo apart share a form with at most one letter deleted."""
    lengths = np.asarray(pc.utf8_length(vocabulary)) * ~np.asarray(pc.match_substring(vocabulary, "."))
    rows = np.flatnonzero((lengths >= SHORTEST) & (lengths <= LONGEST)).astype(np.int32)
    count, sizes = len(rows), lengths[rows]
    whole, deleted, affixes, has_affix = _forms(vocabulary.take(rows), sizes)
    form = pd.factorize(np.concatenate([whole, deleted]))[0]
    shared = np.bincount(form) > 1
    mistyped, typo = np.r_[rows, np.repeat(rows, sizes)][shared[form]], np.cumsum(shared)[form[shared[form]]]
    affix = np.asarray(pc.index_in(affixes, pa.array(whole)).fill_null(-1))
    longer, affix = rows[has_affix[affix >= 0]], affix[affix >= 0]
    shorter = np.flatnonzero(np.bincount(affix))

    def keys(as_affix: int, with_affix: int) -> sparse.csr_array:
        listed = np.r_[rows[shorter], longer, mistyped], np.r_[shorter + as_affix, affix + with_affix, typo + 2 * count]
        found = incidence(*listed, (len(vocabulary), 2 * count + shared.sum() + 1))
        found.data = np.where(found.indices < 2 * count, np.int8(AFFIX), np.int8(TYPO))
        return found

    return FuzzyTokenIndex(keys(0, count), keys(count, 0))


def _forms(words: pa.Array, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the hashes of the words, of each without each of its letters, and of their affixes, with each one's word.

    An affix has at least half of its word.
    """
    starts, place = starts_of(sizes), ranges(np.zeros_like(sizes), sizes).astype(np.int8)
    terms = np.frombuffer("".join(objects(words)).encode("utf-32-le"), "<u4") * POWERS[place]
    sums = np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])
    before, rest = sums[:-1] - np.repeat(sums[starts[:-1]], sizes), np.repeat(sums[starts[1:]], sizes) - sums[:-1]
    least = np.maximum(sizes // 2, SHORTEST)
    prefixes, suffixes = (ranges(starts[:-1] + first, sizes - least) for first in (least, 1))
    affixes = np.concatenate([before[prefixes], rest[suffixes] * INVERSES[place[suffixes]]])
    owners = np.tile(np.repeat(np.arange(len(sizes), dtype=np.int32), sizes - least), 2)
    return np.diff(sums[starts]), before + (rest - terms) * INVERSES[1], affixes, owners
