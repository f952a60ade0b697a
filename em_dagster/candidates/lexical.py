"""Search by words (BM25), by character n-grams and, among many records, by blocks."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.candidates.blocks import blocks
from em_dagster.candidates.search import ROOMY, Found, nearest, union
from em_dagster.matrices import holders_of, row_of_entry, weighted
from em_dagster.text.terms import SideTerms, Terms

K1, B, EPSILON = 1.5, 0.75, 0.25  # rank-bm25's BM25Okapi defaults
BY_GRAMS, BY_WORDS, BY_BLOCKS = 8, 5, 3  # kept for each record; recall barely rises beyond


def bm25_weights(counts: sparse.csr_array) -> sparse.csr_array:
    """Document by token, such that query counts times its transpose are rank-bm25's scores."""
    holders = holders_of(counts)
    idf = np.log(counts.shape[0] - holders + 0.5) - np.log(holders + 0.5)
    weights = counts.astype(np.float32)
    if counts.nnz:
        idf[idf < 0] = EPSILON * idf[holders > 0].mean()
        lengths = counts.sum(axis=1)
        damping = K1 * (1 - B + B * lengths / lengths.mean())[row_of_entry(counts)]
        weights.data[:] = idf[counts.indices] * counts.data * (K1 + 1) / (counts.data + damping)
    return weights


def lexical_candidates(terms: Terms, left: np.ndarray, right: np.ndarray) -> pd.DataFrame:
    """Of these records of each side, in rising order, among all of the other."""
    # With more records than that, a query cannot afford its common words, and finds by blocks what they would.
    a, b = blocks(terms) if max(len(terms.left), len(terms.right)) > ROOMY else (None, None)
    if terms.within:  # each record also finds itself
        return union(*_found(terms.left, a, left, terms.right, b, 1))
    backward = _found(terms.right, b, right, terms.left, a)
    return union(*_found(terms.left, a, left, terms.right, b), *(hits[::-1] for hits in backward))


def _found(
    side: SideTerms,
    own: sparse.csr_array | None,
    asked: np.ndarray,
    other: SideTerms,
    theirs: sparse.csr_array | None,
    spare: int = 0,
) -> list[Found]:
    if not len(asked):
        return [(asked, asked)]
    views = [(side.grams, other.grams, BY_GRAMS), (side.words, bm25_weights(other.words), BY_WORDS)]
    if own is not None and theirs is not None:
        views.append((own, weighted(theirs, 1 / np.maximum(holders_of(theirs), 1)), BY_BLOCKS))
    found = (
        nearest(queries if len(asked) == len(side) else queries[asked], documents, k + spare)
        for queries, documents, k in views
    )
    return [(asked[query], document) for query, document in found]
