"""Lexical blocking: search by words (BM25) and by character n-grams."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.blocking.search import Found, budget_among, postings_of, search, union
from em_dagster.core.matrices import column_frequencies, row_of_entry
from em_dagster.text.terms import SideTerms, Terms

K1, B, EPSILON = 1.5, 0.75, 0.25  # rank-bm25's BM25Okapi defaults
BY_GRAMS, BY_WORDS = 8, 5  # candidates kept for each record; recall barely rises beyond


def bm25_weights(counts: sparse.csr_array) -> sparse.csr_array:
    """Return a document-by-token matrix of BM25 weights. Query counts times its transpose are rank-bm25's scores."""
    frequency = column_frequencies(counts)
    idf = np.log(counts.shape[0] - frequency + 0.5) - np.log(frequency + 0.5)
    weights = counts.astype(np.float32)
    if counts.nnz:
        idf[idf < 0] = EPSILON * idf[frequency > 0].mean()
        lengths = counts.sum(axis=1)
        damping = K1 * (1 - B + B * lengths / lengths.mean())[row_of_entry(counts)]
        weights.data[:] = idf[counts.indices] * counts.data * (K1 + 1) / (counts.data + damping)
    return weights


def by_words(side: SideTerms, queried: np.ndarray, other: SideTerms) -> Found:
    """Search `other` for the `queried` records of `side`, by BM25."""
    return _hits(side.words, queried, lambda: bm25_weights(other.words), BY_WORDS + (side is other))


def by_grams(side: SideTerms, queried: np.ndarray, other: SideTerms) -> Found:
    """Search `other` for the `queried` records of `side`, by the cosine of their character n-grams."""
    return _hits(side.grams, queried, lambda: other.grams, BY_GRAMS + (side is other))  # a record finds itself too


def _hits(queries: sparse.csr_array, queried: np.ndarray, documents: Callable[[], sparse.csr_array], k: int) -> Found:
    if not len(queried) or not queries.nnz:
        return queried[:0], queried[:0]
    weights = documents()
    budget = budget_among(max(queries.shape[0], weights.shape[0]))
    return search(queries, postings_of(weights, budget), k, budget, queried)


def lexical_candidates(terms: Terms, left: np.ndarray, right: np.ndarray) -> pd.DataFrame:
    """Return the best lexical hits of the records `left` and `right` (ascending indices) in the whole other side."""
    forward = (view(terms.left, left, terms.right) for view in (by_words, by_grams))
    return union(*forward, *(view(terms.right, right, terms.left)[::-1] for view in (by_words, by_grams)))
