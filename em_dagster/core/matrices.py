"""Sparse-matrix steps that several stages share. None builds a full left-by-right matrix."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from em_dagster.core.compiled import Rows, entries_of, in_threads, int32, lean_kernel, parts, rows_of

CHUNK_ENTRIES = 4_000_000  # matrix entries gathered at once: some tens of megabytes
HUB_RATIO = 16  # a row this many times longer than the one that it is multiplied with is a hub's


def incidence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Return the matrix that counts how often each (row, column) is listed."""
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), np.float32), places), shape=shape)


def from_rows(starts: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    """Return the matrix with an entry of 1 in each of the `columns`, which are listed row by row from `starts`."""
    return sparse.csr_array(
        (np.ones(len(columns), np.float32), int32(columns), int32(starts)), (len(starts) - 1, width)
    )


def present(counts: sparse.csr_array) -> sparse.csr_array:
    """Return the matrix with each stored entry set to 1."""
    return sparse.csr_array((np.ones(counts.nnz, np.float32), counts.indices, counts.indptr), shape=counts.shape)


def weighted(matrix: sparse.csr_array, column_weights: np.ndarray) -> sparse.csr_array:
    """Return the matrix with each column multiplied by its weight."""
    data = (matrix.data * column_weights[matrix.indices]).astype(np.float32, copy=False)
    return sparse.csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)


def unit_rows(matrix: sparse.csr_array, column_weights: np.ndarray) -> sparse.csr_array:
    """Return the matrix with its columns weighted, and then each row scaled to unit length."""
    return normalise(weighted(matrix, column_weights))


def normalise(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scale each row of a float32 matrix to unit length, in place, and return the matrix."""
    _normalise(int32(matrix.indptr), matrix.data)
    return matrix


@lean_kernel
def _normalise(starts: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(starts) - 1):
        total = 1e-12
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += values[at] * values[at]
        length = np.sqrt(total)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            values[at] /= length


def column_frequencies(matrix: sparse.csr_array) -> np.ndarray:
    """Return the number of stored entries in each column: for a term matrix, the document frequencies."""
    counts = np.zeros(matrix.shape[1], np.int64)
    for start in range(0, matrix.nnz, CHUNK_ENTRIES):  # bincount copies what it is given, at twice the width
        counts += np.bincount(matrix.indices[start : start + CHUNK_ENTRIES], minlength=len(counts))
    return counts


def row_of_entry(matrix: sparse.csr_array) -> np.ndarray:
    """Return the row index of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def chunks(sizes: np.ndarray) -> Iterator[slice]:
    """Split items into consecutive slices whose sizes add up to about CHUNK_ENTRIES."""
    bounds = np.flatnonzero(np.diff(np.cumsum(sizes + 1) // CHUNK_ENTRIES)) + 1
    return (slice(start, end) for start, end in zip([0, *bounds], [*bounds, len(sizes)], strict=True) if end > start)


def paired_dot(a: sparse.csr_array, b: sparse.csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return a[left[i]] · b[right[i]] for each i. A hub's row is read once for all its pairs, and so costs little."""
    (a_rows, b_rows), (a_values, b_values) = map(rows_of, (a, b)), map(entries_of, (a, b))
    left, right, dots = int32(left), int32(right), np.zeros(len(left), np.float32)

    def multiply(part: slice) -> None:
        i, j, spread = left[part], right[part], np.zeros(a.shape[1], np.float32)
        hub = (b_rows[0][j + 1] - b_rows[0][j]) // HUB_RATIO > a_rows[0][i + 1] - a_rows[0][i]
        x, y = (a_rows, a_values, i), (b_rows, b_values, j)
        for at, own, other in ((np.flatnonzero(~hub), x, y), (np.flatnonzero(hub), y, x)):
            _dots(*own, *other, at[np.argsort(own[2][at], kind="stable")], spread, dots[part])

    in_threads(multiply, parts(len(left)))
    return dots


@lean_kernel
def _dots(
    a: Rows,
    a_values: np.ndarray,
    left: np.ndarray,
    b: Rows,
    b_values: np.ndarray,
    right: np.ndarray,
    order: np.ndarray,
    spread: np.ndarray,
    dots: np.ndarray,
) -> None:
    """Fill `dots`. The pairs come in `order` of their row of `a`, which is `spread` over a dense vector only once."""
    for place, pair in enumerate(order):
        row, total = left[pair], 0.0
        start, end = np.uint64(a[0][row]), np.uint64(a[0][row + 1])
        if place == 0 or left[order[place - 1]] != row:
            for at in range(start, end):
                spread[np.uint32(a[1][at])] += a_values[at]
        for at in range(np.uint64(b[0][right[pair]]), np.uint64(b[0][right[pair] + 1])):
            total += spread[np.uint32(b[1][at])] * b_values[at]
        dots[pair] = total
        if place == len(order) - 1 or left[order[place + 1]] != row:
            for at in range(start, end):
                spread[np.uint32(a[1][at])] = 0


def strongest(matrix: sparse.csr_array, k: int) -> sparse.csr_array:
    """Return the matrix with only the k largest entries of each row."""
    matrix.sum_duplicates()
    rows = row_of_entry(matrix)
    order = np.lexsort((-matrix.data, rows))
    kept = matrix.copy()
    kept.data[order[np.arange(matrix.nnz) - matrix.indptr[rows] >= k]] = 0
    kept.eliminate_zeros()
    return kept
