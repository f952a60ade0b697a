"""Sparse-matrix steps that several stages share. None builds a full left-by-right matrix."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

CHUNK_ENTRIES = 4_000_000  # matrix entries gathered at once: some tens of megabytes


def incidence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """How often each (row, column) is listed."""
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), np.float32), places), shape=shape)


def weighted(matrix: sparse.csr_array, column_weights: np.ndarray) -> sparse.csr_array:
    data = (matrix.data * column_weights[matrix.indices]).astype(np.float32)
    return sparse.csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)


def unit_rows(matrix: sparse.csr_array, column_weights: np.ndarray) -> sparse.csr_array:
    scaled = weighted(matrix, column_weights)
    rows = row_of_entry(scaled)
    scaled.data /= np.sqrt(np.bincount(rows, scaled.data**2) + 1e-12)[rows]
    scaled.sort_indices()
    return scaled


def row_of_entry(matrix: sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def chunks(sizes: np.ndarray) -> Iterator[slice]:
    """Runs of items whose sizes add up to about CHUNK_ENTRIES."""
    bounds = np.flatnonzero(np.diff(np.cumsum(sizes + 1) // CHUNK_ENTRIES)) + 1
    return (slice(start, end) for start, end in zip([0, *bounds], [*bounds, len(sizes)], strict=True) if end > start)


def paired_dot(a: sparse.csr_array, b: sparse.csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """a[left[i]] · b[right[i]] for each i. Each pair costs the length of its shorter row, so a hub costs little."""
    a.sum_duplicates()
    b.sum_duplicates()
    a_sizes, b_sizes = np.diff(a.indptr)[left], np.diff(b.indptr)[right]
    lopsided = np.maximum(a_sizes, b_sizes) > 8 * np.minimum(a_sizes, b_sizes)  # where look-ups beat a merge
    dots = np.zeros(len(left), np.float32)
    even = np.flatnonzero(~lopsided)
    for part in chunks((a_sizes + b_sizes)[even]):
        at = even[part]
        dots[at] = a[left[at]].multiply(b[right[at]]).sum(axis=1)
    for short, long, mine, theirs, shorter in (
        (a, b, left, right, a_sizes < b_sizes),
        (b, a, right, left, b_sizes < a_sizes),
    ):
        pairs = np.flatnonzero(lopsided & shorter)
        for part, pair, entries, found in looked_up(short, long, mine[pairs], theirs[pairs]):
            dots[pairs[part]] = np.bincount(pair, entries.data * found, minlength=entries.shape[0])
    return dots


def looked_up(
    a: sparse.csr_array, b: sparse.csr_array, left: np.ndarray, right: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, sparse.csr_array, np.ndarray]]:
    """For a chunk of pairs at a time: each entry's pair, the rows of `a`, and what `b` holds at each entry."""
    if 2 * len(right) < b.shape[0]:  # a few pairs must not cost the whole matrix
        rows, right = np.unique(right, return_inverse=True)
        b = b[rows]
    keys = np.append(row_of_entry(b) * b.shape[1] + b.indices, np.iinfo(np.int64).max)
    values = np.append(b.data, b.dtype.type(0))
    for part in chunks(np.diff(a.indptr)[left]):
        entries = a[left[part]]
        pair = row_of_entry(entries)
        wanted = right[part].astype(np.int64)[pair] * b.shape[1] + entries.indices
        place = np.searchsorted(keys, wanted)
        yield part, pair, entries, np.where(keys[place] == wanted, values[place], 0)


def strongest(matrix: sparse.csr_array, k: int) -> sparse.csr_array:
    """The k largest entries of each row."""
    matrix.sum_duplicates()
    rows = row_of_entry(matrix)
    order = np.lexsort((-matrix.data, rows))
    kept = matrix.copy()
    kept.data[order[np.arange(matrix.nnz) - matrix.indptr[rows] >= k]] = 0
    kept.eliminate_zeros()
    return kept
