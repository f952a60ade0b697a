"""Sparse-matrix steps that several stages share. None builds a full left-by-right matrix."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from em_dagster.core.compiled import Rows, entries_of, in_threads, int32, kernel, parts, rows_of

CHUNK_ENTRIES = 4_000_000  # matrix entries gathered at once: some tens of megabytes
SEARCH_RATIO = 16  # when one row is this many times longer than the other, binary search beats a merge


def incidence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Return the matrix that counts how often each (row, column) is listed."""
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), np.float32), places), shape=shape)


def present(counts: sparse.csr_array) -> sparse.csr_array:
    """Return the matrix with each stored entry set to 1."""
    return sparse.csr_array((np.ones(counts.nnz, np.float32), counts.indices, counts.indptr), shape=counts.shape)


def weighted(matrix: sparse.csr_array, column_weights: np.ndarray) -> sparse.csr_array:
    """Return the matrix with each column multiplied by its weight."""
    data = (matrix.data * column_weights[matrix.indices]).astype(np.float32, copy=False)
    return sparse.csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)


def unit_rows(matrix: sparse.csr_array, column_weights: np.ndarray) -> sparse.csr_array:
    """Return the matrix with its columns weighted, and then each row scaled to unit length."""
    scaled = weighted(matrix, column_weights)
    _normalise(int32(scaled.indptr), scaled.data)
    scaled.sort_indices()
    return scaled


@kernel
def _normalise(starts: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(starts) - 1):
        total = 1e-12
        for at in range(starts[row], starts[row + 1]):
            total += values[at] * values[at]
        for at in range(starts[row], starts[row + 1]):
            values[at] /= total**0.5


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
    """Return a[left[i]] · b[right[i]] for each i. A pair costs its shorter row's length, so a hub costs little."""
    a.sum_duplicates()
    b.sum_duplicates()
    given = [each for m in (a, b) for each in (rows_of(m), entries_of(m))]
    left, right, dots = int32(left), int32(right), np.zeros(len(left), np.float32)
    in_threads(lambda part: _dots(*given, left[part], right[part], dots[part]), parts(len(left)))
    return dots


@kernel
def _dots(
    a: Rows, a_values: np.ndarray, b: Rows, b_values: np.ndarray, left: np.ndarray, right: np.ndarray, dots: np.ndarray
) -> None:
    for pair in range(len(left)):
        i, i_end, j, j_end = a[0][left[pair]], a[0][left[pair] + 1], b[0][right[pair]], b[0][right[pair] + 1]
        a_long, b_long, total = i_end - i > SEARCH_RATIO * (j_end - j), j_end - j > SEARCH_RATIO * (i_end - i), 0.0
        while i < i_end and j < j_end:
            x, y = a[1][i], b[1][j]
            if a_long and x < y:
                i = _lower_bound(a[1], i, i_end, y)
            elif b_long and y < x:
                j = _lower_bound(b[1], j, j_end, x)
            else:  # branch-free, since the processor could not predict the comparison
                total += (x == y) * a_values[i] * b_values[j]
                i, j = i + (x <= y), j + (y <= x)
        dots[pair] = total


@kernel
def _lower_bound(ordered: np.ndarray, low: int, high: int, wanted: int) -> int:
    """Return the first index in [low, high) whose value is at least `wanted`, or `high`."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < wanted else (low, middle)
    return low


def strongest(matrix: sparse.csr_array, k: int) -> sparse.csr_array:
    """Return the matrix with only the k largest entries of each row."""
    matrix.sum_duplicates()
    rows = row_of_entry(matrix)
    order = np.lexsort((-matrix.data, rows))
    kept = matrix.copy()
    kept.data[order[np.arange(matrix.nnz) - matrix.indptr[rows] >= k]] = 0
    kept.eliminate_zeros()
    return kept
