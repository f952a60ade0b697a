"""A job's candidate pairs, found by words, character n-grams and blocking keys."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.blocking.key_index import KeyIndex
from em_dagster.blocking.lexical import by_grams, by_words, lexical_candidates
from em_dagster.blocking.search import Found, pair_indices, union
from em_dagster.core.matrices import paired_dot
from em_dagster.text.names import Names
from em_dagster.text.terms import SideTerms, Terms

BY_KEYS = 8  # candidates that the blocking keys find for each record
# In a large job, a record is searched for by n-grams only if no candidate so far has a GOOD n-gram cosine. It keeps
# the candidates whose cosine is NEAR_BEST of its highest, and the FIRST hits by keys and by words whatever theirs is.
GOOD, NEAR_BEST, FIRST = 0.9, 0.5, 2


def find_candidates(
    terms: Terms, blocks: np.ndarray, left: np.ndarray, right: np.ndarray, large: bool = False
) -> pd.DataFrame:
    """Return the candidate pairs of the records `left` and `right`, each searched against the whole other side.

    `blocks` has the block hashes of the left records, followed by those of the right.
    """

    def searched(
        side: SideTerms, queried: np.ndarray, other: SideTerms, own: np.ndarray, theirs: np.ndarray
    ) -> list[Found]:
        found = [KeyIndex.of(theirs).nearest(own, BY_KEYS, queried, own=terms.within), by_words(side, queried, other)]
        if large and side.grams.nnz:
            return _closest(side, queried, other, found)
        return [*found, by_grams(side, queried, other)]

    left_blocks, right_blocks = blocks[: len(terms.left)], blocks[len(blocks) - len(terms.right) :]
    forward = searched(terms.left, left, terms.right, left_blocks, right_blocks)
    if names := terms.derived(Names.of):  # each is also searched for alone
        a, b = names.owners(0), names.owners(-1)
        x, y = pair_indices(
            lexical_candidates(names.terms, np.flatnonzero(np.isin(a, left)), np.flatnonzero(np.isin(b, right)))
        )
        forward.append((a[x], b[y]))
    if terms.within:
        return _unordered(forward)
    backward = searched(terms.right, right, terms.left, right_blocks, left_blocks)
    return union(*forward, *(hits[::-1] for hits in backward))


def _closest(side: SideTerms, queried: np.ndarray, other: SideTerms, found: list[Found]) -> list[Found]:
    """Return the hits that are worth comparing in a large job, of those `found` so far and of a search by n-grams."""
    best = np.zeros(len(side), np.float32)

    def others(query: np.ndarray, hit: np.ndarray) -> Found:
        return (query[query != hit], hit[query != hit]) if side is other else (query, hit)

    def measured(query: np.ndarray, hit: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        np.maximum.at(best, query, cosine := paired_dot(side.grams, other.grams, query, hit))
        return query, hit, cosine

    found = [others(*hits) for hits in found]
    so_far = measured(*pair_indices(union(*found)))
    more = measured(*others(*by_grams(side, queried[best[queried] < GOOD], other)))
    masks = [(query, hit, cosine >= NEAR_BEST * best[query]) for query, hit, cosine in (so_far, more)]
    masks += [(query, hit, query != np.r_[np.full(FIRST, -1), query][: len(query)]) for query, hit in found]
    return [(query[kept], hit[kept]) for query, hit, kept in masks]


def unordered(*found: pd.DataFrame) -> pd.DataFrame:
    """Return each pair of two different records once, with the lower index on the left."""
    return _unordered([*map(pair_indices, found)])


def _unordered(found: list[Found]) -> pd.DataFrame:
    a, b = np.concatenate(found, axis=1, dtype=np.int32)
    return union((np.minimum(a, b)[a != b], np.maximum(a, b)[a != b]))
