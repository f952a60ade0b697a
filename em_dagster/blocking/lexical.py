"""Lexical blocking: search by words (BM25) and by character n-grams."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.blocking.search import Found, nearest, union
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


def lexical_candidates(terms: Terms, left: np.ndarray, right: np.ndarray) -> pd.DataFrame:
    """Return the best lexical hits of the records `left` and `right` (ascending indices) in the whole other side."""
    if terms.within:  # each record also finds itself
        return union(*_hits(terms.left, left, terms.right, 1))
    backward = _hits(terms.right, right, terms.left)
    return union(*_hits(terms.left, left, terms.right), *(hits[::-1] for hits in backward))


def _hits(side: SideTerms, queried: np.ndarray, other: SideTerms, extra: int = 0) -> list[Found]:
    """Search `other` for the `queried` records, by n-grams and by words, keeping `extra` more hits than usual."""
    if not len(queried) or not side.words.nnz:
        return [(queried[:0], queried[:0])]
    views = [(side.grams, other.grams, BY_GRAMS), (side.words, bm25_weights(other.words), BY_WORDS)]
    found = (
        nearest(queries if len(queried) == len(side) else queries[queried], documents, k + extra)
        for queries, documents, k in views
    )
    return [(queried[query], document) for query, document in found]
