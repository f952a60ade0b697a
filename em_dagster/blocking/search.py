"""Top-k search over sparse vectors, at a bounded cost for each query."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse
from sparse_dot_topn import sp_matmul_topn

from em_dagster.core.compiled import CORES, SECOND_OPENMP, Rows, entries_of, int32, kernel, parts, rows_of
from em_dagster.core.matrices import column_frequencies, row_of_entry

# The postings that one query may visit. It spends them on its rarest terms, which keeps search linear.
POSTINGS, FEWEST_POSTINGS = 10_000, 600
FULL_BUDGET_SIZE = 30_000  # documents up to which a query gets POSTINGS. Past that it shrinks to FEWEST_POSTINGS
Found = tuple[np.ndarray, np.ndarray]  # the query and the document of each hit


def nearest(queries: sparse.csr_array, documents: sparse.csr_array, k: int) -> Found:
    """Find each query's k best documents by dot product, on a budget that shrinks as the documents grow in number."""
    budget = min(max(POSTINGS * FULL_BUDGET_SIZE // max(documents.shape[0], 1), FEWEST_POSTINGS), POSTINGS)
    return search(queries, postings_of(documents, budget), k, budget)


def search(queries: sparse.csr_array, postings: sparse.csr_array, k: int, budget: int = POSTINGS) -> Found:
    """Find each query's k best documents in an inverted index, visiting at most `budget` postings for each query."""
    lengths, found = int32(np.diff(postings.indptr)), []
    for part in parts(queries.shape[0]):
        batch = queries[part]
        batch.data[~_affordable(rows_of(batch), lengths, budget)] = 0
        batch.eliminate_zeros()
        hits = top_products(batch, postings, k)
        found.append((int32(part.start + row_of_entry(hits)), hits.indices))
    query, document = map(np.concatenate, zip(*found, strict=True))
    return query, document


def top_products(a: sparse.csr_array, b: sparse.csr_array, k: int) -> sparse.csr_array:
    """Return the k largest entries in each row of a @ b, without ever storing the rest."""
    if not a.nnz or not b.nnz:
        return sparse.csr_array((a.shape[0], b.shape[1]), dtype=np.float32)
    x, y = (sparse.csr_matrix((m.data, m.indices, m.indptr), m.shape, np.float32) for m in (a, b))
    # With no more than k columns and no threshold, the library returns unset memory for a product of 0.
    least = -1e30 if k >= b.shape[1] else None
    threads = CORES if SECOND_OPENMP and a.shape[0] > 1 else None
    return sparse.csr_array(sp_matmul_topn(x, y, top_n=k, threshold=least, n_threads=threads))


def postings_of(documents: sparse.csr_array, budget: int = POSTINGS) -> sparse.csr_array:
    """Return the term-by-document inverted index.

    Each list is cut to one query's `budget`, so that a record made only of common terms still finds some documents.
    """
    starts = int32(np.r_[0, np.cumsum(np.minimum(column_frequencies(documents), budget))])
    weights, indices = np.empty(starts[-1], np.float32), np.empty(starts[-1], np.int32)
    _post(rows_of(documents), entries_of(documents), (starts, indices), weights)
    return sparse.csr_array((weights, indices, starts), shape=documents.shape[::-1])


@kernel
def _post(documents: Rows, values: np.ndarray, postings: Rows, weights: np.ndarray) -> None:
    filled = postings[0].copy()
    for document in range(len(documents[0]) - 1):
        for at in range(documents[0][document], documents[0][document + 1]):
            term = documents[1][at]
            if filled[term] < postings[0][term + 1]:
                postings[1][filled[term]], weights[filled[term]] = document, values[at]
                filled[term] += 1


@kernel
def _affordable(queries: Rows, lengths: np.ndarray, budget: int) -> np.ndarray:
    """Return a mask of the query terms whose postings fit in the budget, taking the rarest first."""
    starts, terms = queries
    kept, costs = np.zeros(len(terms), np.bool_), np.empty(len(terms), np.int64)
    for at in range(len(terms)):
        costs[at] = lengths[terms[at]]
    for query in range(len(starts) - 1):
        spent, start = 0, starts[query]
        for place in np.argsort(costs[start : starts[query + 1]], kind="mergesort"):
            spent += costs[start + place]
            kept[start + place] = spent <= budget
    return kept


def union(*found: Found) -> pd.DataFrame:
    """Return the distinct pairs, sorted, as a frame with the columns left and right."""
    keys = np.sort(np.concatenate([pair_keys(*pairs) for pairs in found]))
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return pd.DataFrame({"left": (keys >> 32).astype(np.int32), "right": (keys & 0xFFFFFFFF).astype(np.int32)})


def pair_keys(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Pack each pair's two indices into one int64, for sorting and joining."""
    return left.astype(np.int64) << 32 | right.astype(np.int64)


def pair_indices(pairs: pd.DataFrame) -> Found:
    """Return the pairs' left and right record indices, as two arrays."""
    return pairs["left"].to_numpy(), pairs["right"].to_numpy()
