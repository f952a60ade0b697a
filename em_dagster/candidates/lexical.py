"""Search by words (BM25) and by character n-grams."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.candidates.search import nearest, union
from em_dagster.matrices import row_of_entry
from em_dagster.text.terms import Terms

K1, B, EPSILON = 1.5, 0.75, 0.25  # rank-bm25's BM25Okapi defaults
BY_GRAMS, BY_WORDS = 8, 5  # kept for each record; recall barely rises beyond


def bm25_weights(counts: sparse.csr_array) -> sparse.csr_array:
    """Document by token, such that query counts times its transpose are rank-bm25's scores."""
    holders = np.bincount(counts.indices, minlength=counts.shape[1])
    idf = np.log(counts.shape[0] - holders + 0.5) - np.log(holders + 0.5)
    weights = counts.astype(np.float32)
    if counts.nnz:
        idf[idf < 0] = EPSILON * idf[holders > 0].mean()
        lengths = counts.sum(axis=1)
        damping = K1 * (1 - B + B * lengths / lengths.mean())[row_of_entry(counts)]
        weights.data[:] = idf[counts.indices] * counts.data * (K1 + 1) / (counts.data + damping)
    return weights


def lexical_candidates(terms: Terms) -> pd.DataFrame:
    left, right = terms.left, terms.right
    return union(
        nearest(left.grams, right.grams, BY_GRAMS),
        nearest(right.grams, left.grams, BY_GRAMS)[::-1],
        nearest(left.words, bm25_weights(right.words), BY_WORDS),
        nearest(right.words, bm25_weights(left.words), BY_WORDS)[::-1],
    )
