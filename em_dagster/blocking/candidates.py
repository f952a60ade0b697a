"""A job's candidate pairs, found by words, character n-grams and blocking keys."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.blocking.key_index import KeyIndex
from em_dagster.blocking.lexical import lexical_candidates
from em_dagster.blocking.search import pair_indices, union
from em_dagster.text.terms import Terms

BY_KEYS = 8  # candidates that the blocking keys find for each record


def find_candidates(terms: Terms, blocks: np.ndarray, left: np.ndarray, right: np.ndarray) -> pd.DataFrame:
    """Return the candidate pairs of the records `left` and `right`, each searched against the whole other side.

    `blocks` has the block hashes of the left records, followed by those of the right.
    """
    by_words = lexical_candidates(terms, left, right)
    left_blocks, right_blocks = blocks[: len(terms.left)], blocks[len(blocks) - len(terms.right) :]
    query, hit = KeyIndex.of(right_blocks).nearest(left_blocks, BY_KEYS, left, own=terms.within)
    if terms.within:
        return unordered(by_words, pd.DataFrame({"left": query, "right": hit}))
    backward = KeyIndex.of(left_blocks).nearest(right_blocks, BY_KEYS, right)[::-1]
    return union(pair_indices(by_words), (query, hit), backward)


def unordered(*found: pd.DataFrame) -> pd.DataFrame:
    """Return each pair of two different records once, with the lower index on the left."""
    a, b = np.concatenate([pair_indices(pairs) for pairs in found], axis=1, dtype=np.int32)
    return union((np.minimum(a, b)[a != b], np.maximum(a, b)[a != b]))
