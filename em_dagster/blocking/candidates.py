"""A job's candidate pairs, found by words, character n-grams and blocking keys."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.blocking.keys import KeyIndex
from em_dagster.blocking.lexical import lexical_candidates
from em_dagster.blocking.search import pair_indices, union
from em_dagster.text.terms import Terms

BY_KEYS = 8  # candidates that the blocking keys find for each record


def find_candidates(terms: Terms, blocks: np.ndarray, left: np.ndarray, right: np.ndarray) -> pd.DataFrame:
    """Return the candidate pairs of the records `left` and `right`, each searched against the whole other side.

    `blocks` has the block hashes of the left records, followed by those of the right.
    """
    found = [pair_indices(lexical_candidates(terms, left, right))]
    left_blocks, right_blocks = blocks[: len(terms.left)], blocks[len(blocks) - len(terms.right) :]
    # Within one table each record also finds itself, so it asks for one more.
    query, hit = KeyIndex.of(right_blocks).nearest(left_blocks[left], BY_KEYS + terms.within)
    found.append((left[query], hit))
    if not terms.within:
        query, hit = KeyIndex.of(left_blocks).nearest(right_blocks[right], BY_KEYS)
        found.append((hit, right[query]))
    return unordered(union(*found)) if terms.within else union(*found)


def unordered(*found: pd.DataFrame) -> pd.DataFrame:
    """Return each pair of two different records once, with the lower index on the left."""
    a, b = np.concatenate([pair_indices(pairs) for pairs in found], axis=1, dtype=np.int32)
    return union((np.minimum(a, b)[a != b], np.maximum(a, b)[a != b]))
