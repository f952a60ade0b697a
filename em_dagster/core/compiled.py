"""Compiled loops, and running them on all cores."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

import numba
import numpy as np
from scipy import sparse

from em_dagster.core.errors import InputError

T = TypeVar("T")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Whether a library may start its own OpenMP beside PyTorch's. On macOS a second runtime crashes the process.
SECOND_OPENMP = sys.platform != "darwin"
PART = 50_000  # rows or pairs that one thread takes at a time: their arrays stay small, and the calls few
WHOLE = slice(0, None, 1)  # the shard that covers everything, for a step that is not split
Rows = tuple[np.ndarray, np.ndarray]  # a CSR matrix's indptr and indices, in the form that kernels take
_threaded = ContextVar("threaded", default=True)


def lean_kernel(function: Callable[..., T]) -> Callable[..., T]:
    """Decorate a function so that Numba compiles it on first use, and caches it on disk for later runs.

    It may make no array. So it need count no references, and both compiles and runs sooner.
    """
    compiled: Any = numba.njit(nogil=True, no_cfunc_wrapper=True, error_model="numpy", _nrt=False)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        compiled.enable_caching()
    return compiled


def int32(values: np.ndarray) -> np.ndarray:
    """Return a contiguous, writable int32 array. Numba compiles a kernel anew for each array type that it meets."""
    return np.require(values, np.int32, ["C", "W"])


def entries_of(matrix: sparse.csr_array) -> np.ndarray:
    """Return a CSR matrix's values as float32, for a kernel."""
    return np.require(matrix.data, np.float32, ["C", "W"])


def rows_of(matrix: sparse.csr_array) -> Rows:
    """Return a CSR matrix's indptr and indices as int32, for a kernel."""
    if max(matrix.nnz, *matrix.shape) > np.iinfo(np.int32).max:
        raise InputError("The job has over 2 billion words or n-grams. Split it by a column that always agrees.")
    return int32(matrix.indptr), int32(matrix.indices)


def parts(count: int, size: int = PART) -> list[slice]:
    """Split `count` items into slices of `size` items. There is always one slice, even for no items."""
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]


@contextmanager
def threads_if(worthwhile: bool) -> Iterator[None]:
    """Within the block, `in_threads` starts threads only if that is `worthwhile`. On a few rows they cost more."""
    before = _threaded.set(worthwhile)
    try:
        yield
    finally:
        _threaded.reset(before)


def in_threads(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Return `work(item)` for each item, in order, computed on all cores."""
    listed = list(items)
    if len(listed) < 2 or not _threaded.get():
        return [*map(work, listed)]
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(work, listed))
