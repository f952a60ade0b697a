"""Top-k search over sparse vectors, at a bounded cost for each query."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.core.arrays import starts_of
from em_dagster.core.compiled import CORES, PART, Rows, entries_of, in_threads, int32, lean_kernel, parts, rows_of
from em_dagster.core.matrices import column_frequencies

# The postings that one query may visit. It spends them on its rarest terms, which keeps search linear.
POSTINGS, FEWEST_POSTINGS = 10_000, 600
FULL_BUDGET_SIZE = 30_000  # records up to which a query gets POSTINGS. Past that it shrinks to FEWEST_POSTINGS
UNLIMITED = 2**62
FEWEST_QUERIES = 500  # that are worth a thread
TINY = np.float32(1e-30)  # the least that a shared term adds to a score, so that a score of 0 means none is shared
Found = tuple[np.ndarray, np.ndarray]  # the query and the document of each hit


def budget_among(records: int) -> int:
    """Return the postings that one query may visit where a side has this many records."""
    return min(max(POSTINGS * FULL_BUDGET_SIZE // max(records, 1), FEWEST_POSTINGS), POSTINGS)


def nearest(queries: sparse.csr_array, documents: sparse.csr_array, k: int) -> Found:
    """Find each query's k best documents by dot product, on a budget that shrinks as the documents grow in number."""
    budget = budget_among(documents.shape[0])
    return search(queries, postings_of(documents, budget), k, budget)


def search(
    queries: sparse.csr_array,
    postings: sparse.csr_array,
    k: int,
    budget: int = POSTINGS,
    rows: np.ndarray | None = None,
) -> Found:
    """Find the k best documents in an inverted index, the best first, for each query or for these `rows` of them."""
    hits = top_products(queries, postings, k, budget, rows)
    return np.repeat(int32(np.arange(hits.shape[0]) if rows is None else rows), np.diff(hits.indptr)), hits.indices


def top_products(
    a: sparse.csr_array, b: sparse.csr_array, k: int, budget: int = UNLIMITED, rows: np.ndarray | None = None
) -> sparse.csr_array:
    """Return the k largest entries in each row of a[rows] @ b, the largest first, without ever storing the rest.

    A row of `a` reads at most `budget` entries of `b`, in the shortest of the rows that it needs.
    """
    queried = int32(np.arange(a.shape[0]) if rows is None else rows)
    given, longest = (rows_of(a), entries_of(a), rows_of(b), entries_of(b)), np.diff(a.indptr).max(initial=0)

    def multiply(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shape = len(queried[part]), k + 1
        hits, best = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        scratch = np.empty(longest, np.int32), np.zeros(b.shape[1], np.float32), np.empty(b.shape[1] + 1, np.uint32)
        _best_products(*given, queried[part], int(budget), *scratch, hits, best)
        found = best[:, :k] > 0
        return best[:, :k][found], hits[:, :k][found], found.sum(axis=1)

    size = min(max(len(queried) // (4 * CORES), FEWEST_QUERIES), PART)  # rows differ in cost, so a core gets several
    values, columns, counts = map(np.concatenate, zip(*in_threads(multiply, parts(len(queried), size)), strict=True))
    return sparse.csr_array((values, columns, int32(starts_of(counts))), (len(queried), b.shape[1]))


@lean_kernel
def _best_products(
    queries: Rows,
    weights: np.ndarray,
    postings: Rows,
    values: np.ndarray,
    queried: np.ndarray,
    budget: int,
    costs: np.ndarray,
    scores: np.ndarray,
    visited: np.ndarray,
    hits: np.ndarray,
    best: np.ndarray,
) -> None:
    """Write each query's best documents and scores into its rows of `hits` and `best`, which have a spare column."""
    starts, documents = postings
    k = best.shape[1] - 1
    for row, query in enumerate(queried):
        first, size, total = queries[0][query], queries[0][query + 1] - queries[0][query], 0
        for at in range(size):
            costs[at] = starts[queries[1][first + at] + 1] - starts[queries[1][first + at]]
            total += costs[at]
        # A bisection finds the `dearest` cost up to which all the terms fit. The `spare` goes to some that cost 1 more.
        dearest, too_dear, spare = budget * (total <= budget), budget + 1, budget
        while too_dear - dearest > 1:
            middle, total = (dearest + too_dear) // 2, 0
            for at in range(size):
                total += costs[at] * (costs[at] <= middle)
            if total <= budget:
                dearest, spare = middle, budget - total
            else:
                too_dear = middle
        count = 0
        for at in range(size):
            if costs[at] > dearest:
                if costs[at] > too_dear or costs[at] > spare:
                    continue
                spare -= costs[at]
            term, weight = queries[1][first + at], weights[first + at]
            for posting in range(np.uint64(starts[term]), np.uint64(starts[term + 1])):
                document, product = np.uint32(documents[posting]), weight * values[posting]
                visited[np.uint64(count)], score = document, scores[document]
                count += score == 0  # branch-free, since the processor could not predict it
                scores[document] = score + (product if product > TINY else TINY)
        kept, least = 0, np.float32(0)
        for at in range(count):
            document = visited[np.uint64(count - 1 - at)]
            score, scores[document] = scores[document], 0
            if score > least:
                place = kept
                while place and best[row, place - 1] < score:
                    best[row, place], hits[row, place] = best[row, place - 1], hits[row, place - 1]
                    place -= 1
                best[row, place], hits[row, place] = score, document
                kept, least = kept + (kept < k), best[row, k - 1]


def postings_of(documents: sparse.csr_array, budget: int = POSTINGS) -> sparse.csr_array:
    """Return the term-by-document inverted index.

    Each list is cut to one query's `budget`, so that a record made only of common terms still finds some documents.
    """
    starts = int32(starts_of(np.minimum(column_frequencies(documents), budget)))
    weights, indices = np.empty(starts[-1], np.float32), np.empty(starts[-1], np.int32)
    _post(rows_of(documents), entries_of(documents), starts.copy(), (starts, indices), weights)
    return sparse.csr_array((weights, indices, starts), shape=documents.shape[::-1])


@lean_kernel
def _post(documents: Rows, values: np.ndarray, filled: np.ndarray, postings: Rows, weights: np.ndarray) -> None:
    for document in range(len(documents[0]) - 1):
        for at in range(documents[0][document], documents[0][document + 1]):
            term = documents[1][at]
            if filled[term] < postings[0][term + 1]:
                postings[1][filled[term]], weights[filled[term]] = document, values[at]
                filled[term] += 1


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
