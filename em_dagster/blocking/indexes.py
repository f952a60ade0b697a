"""Nearest-neighbour search over vectors, with FAISS.

On macOS, FAISS and PyTorch each bring an OpenMP library, and a process that loads both crashes. So FAISS is neither
installed nor imported there. An index is then the vectors themselves, which scikit-learn searches exactly.
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from em_dagster.core.compiled import SECOND_OPENMP
from em_dagster.encoders.devices import DEVICE_VARIABLE

HAS_FAISS = SECOND_OPENMP
EXACT_SIZE = 50_000  # above this many vectors, exact search gives way to HNSW
HNSW_LINKS, HNSW_BREADTH = 32, 128  # FAISS's usual figures for a recall near 1
QUERY_BATCH = 65_536  # queries searched at once; fewer if a GPU has no room for them


def index_of(vectors: np.ndarray) -> Any:
    """Return an index for searching these unit vectors by cosine. With no vectors, FAISS is not imported."""
    if not HAS_FAISS or not len(vectors):
        return vectors
    import faiss

    if len(vectors) <= EXACT_SIZE:
        index: Any = faiss.IndexFlatIP(vectors.shape[1])
    else:
        index = faiss.IndexHNSWFlat(vectors.shape[1], HNSW_LINKS, faiss.METRIC_INNER_PRODUCT)
        index.hnsw.efSearch = HNSW_BREADTH
    index.add(vectors)
    return index


def placed(index: Any) -> Any:
    """Return a GPU copy of the index if one fits, else the index. FAISS has no HNSW there, so the copy is exact."""
    if isinstance(index, np.ndarray) or os.environ.get(DEVICE_VARIABLE) == "cpu":
        return index
    import faiss

    if not faiss.get_num_gpus():
        return index
    flat = faiss.downcast_index(index.storage) if isinstance(index, faiss.IndexHNSW) else index
    try:
        return faiss.index_cpu_to_all_gpus(flat, ngpu=1)
    except RuntimeError as error:
        if _out_of_memory(error):
            return index
        raise


def _out_of_memory(error: RuntimeError) -> bool:
    return any(words in str(error) for words in ("out of memory", "alloc fail"))  # FAISS has no class for it


def most_similar(queries: np.ndarray, index: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cosines and positions of each query's k nearest vectors. A missing neighbour has position -1."""
    if isinstance(index, np.ndarray):
        distances, hits = nearest(queries, index, k, "cosine")
        return 1 - distances, hits
    cosines, hits = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), np.int64)
    start, batch = 0, min(QUERY_BATCH, len(queries))
    while start < len(queries):
        part = slice(start, start + batch)
        try:
            cosines[part], hits[part] = index.search(queries[part], k)
            start += batch
        except RuntimeError as error:
            if batch == 1 or not _out_of_memory(error):
                raise
            batch //= 2
    return cosines, hits


def nearest(
    queries: np.ndarray, vectors: np.ndarray, k: int, metric: str = "euclidean"
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and positions of each query's k nearest vectors, by brute force, padded with position -1."""
    distances, hits = np.zeros((len(queries), k), np.float32), np.full((len(queries), k), -1)
    if len(queries) and (found := min(k, len(vectors))):
        from sklearn.neighbors import NearestNeighbors

        search = NearestNeighbors(n_neighbors=found, algorithm="brute", metric=metric).fit(vectors)
        distances[:, :found], hits[:, :found] = search.kneighbors(queries)
    return distances, hits
