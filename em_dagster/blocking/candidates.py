"""The candidates of a job: by words, by n-grams and by keys."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.blocking.keys import KeyIndex
from em_dagster.blocking.lexical import lexical_candidates
from em_dagster.blocking.search import pair_indices, union
from em_dagster.text.terms import Terms

BY_KEYS = 8  # kept for each record


def find_candidates(terms: Terms, blocks: np.ndarray, left: np.ndarray, right: np.ndarray) -> pd.DataFrame:
    """Of these records of each side, among all of the other. `blocks` has the left records' and then the right's."""
    found = [pair_indices(lexical_candidates(terms, left, right))]
    mine, theirs = blocks[: len(terms.left)], blocks[len(blocks) - len(terms.right) :]
    query, hit = KeyIndex.of(theirs).nearest(mine[left], BY_KEYS + terms.within)  # within, a record finds itself too
    found.append((left[query], hit))
    if not terms.within:
        query, hit = KeyIndex.of(mine).nearest(theirs[right], BY_KEYS)
        found.append((hit, right[query]))
    return unordered(union(*found)) if terms.within else union(*found)


def unordered(*found: pd.DataFrame) -> pd.DataFrame:
    """Each pair of two different records once, the lower first."""
    a, b = np.concatenate([pair_indices(pairs) for pairs in found], axis=1, dtype=np.int32)
    return union((np.minimum(a, b)[a != b], np.maximum(a, b)[a != b]))
