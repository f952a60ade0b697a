"""Top-k search over sparse vectors, at a bounded cost for each query."""

from __future__ import annotations

import os

import numpy as np
import pandas as pd
from scipy import sparse
from sparse_dot_topn import sp_matmul_topn

from em_dagster.matrices import row_of_entry

POSTINGS = 10_000  # that one query may visit. It spends them on its rarest terms, which keeps search linear
Found = tuple[np.ndarray, np.ndarray]  # the query and the document of each hit


def nearest(queries: sparse.csr_array, documents: sparse.csr_array, k: int) -> Found:
    return search(queries, postings_of(documents), k)


def search(queries: sparse.csr_array, postings: sparse.csr_array, k: int) -> Found:
    hits = top_products(_rarest_terms(queries, np.diff(postings.indptr)), postings, k)
    return row_of_entry(hits), hits.indices


def top_products(a: sparse.csr_array, b: sparse.csr_array, k: int) -> sparse.csr_array:
    """The k largest entries in each row of a @ b, without the rest ever being stored."""
    if not a.nnz or not b.nnz:
        return sparse.csr_array((a.shape[0], b.shape[1]), dtype=np.float32)
    x, y = (sparse.csr_matrix((m.data, m.indices, m.indptr), m.shape, np.float32) for m in (a, b))
    return sparse.csr_array(sp_matmul_topn(x, y, top_n=k, n_threads=os.cpu_count() if a.shape[0] > 1 else None))


def postings_of(documents: sparse.csr_array) -> sparse.csr_array:
    """Each list is cut to what one query can afford, so that a record made only of common terms still finds some."""
    postings = documents.T.tocsr()
    postings.data[np.arange(postings.nnz) - postings.indptr[row_of_entry(postings)] >= POSTINGS] = 0
    postings.eliminate_zeros()
    return postings


def _rarest_terms(queries: sparse.csr_array, lengths: np.ndarray) -> sparse.csr_array:
    rows, cost = row_of_entry(queries), lengths[queries.indices].astype(np.int64)
    order = np.argsort(rows * (POSTINGS + 1) + cost, kind="stable")
    spent = np.concatenate([[0], np.cumsum(cost[order])])
    kept = order[spent[1:] - spent[queries.indptr[rows]] <= POSTINGS]
    places = rows[kept].astype(np.int32), queries.indices[kept].astype(np.int32)
    return sparse.csr_array((queries.data[kept], places), shape=queries.shape)


def union(*found: Found) -> pd.DataFrame:
    """The distinct pairs, sorted, as the columns left and right."""
    keys = np.unique(np.concatenate([pair_keys(*pairs) for pairs in found]))
    return pd.DataFrame({"left": (keys >> 32).astype(np.int32), "right": (keys & 0xFFFFFFFF).astype(np.int32)})


def pair_keys(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left.astype(np.int64) << 32 | right.astype(np.int64)


def ends(pairs: pd.DataFrame) -> Found:
    return pairs["left"].to_numpy(), pairs["right"].to_numpy()
