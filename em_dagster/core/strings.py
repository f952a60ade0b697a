"""Fast operations on millions of strings, through Arrow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import Prefix

from em_dagster.core.arrays import order_by

# The characters that `str.strip` removes. Arrow's own idea of white space is a little different.
SPACES = "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(8192, 8203))
)
NOT_FOUND = pa.scalar(-1, pa.int32())


def arrow(texts: Any) -> pa.Array:
    """Return the strings as one Arrow array. Those that Arrow holds already are not converted."""
    if isinstance(texts, pa.LargeStringArray):
        return texts
    held = getattr(texts, "array", texts)
    if isinstance(held, pd.Categorical):
        return arrow(held.categories).take(pa.array(held.codes, mask=held.codes < 0))
    if isinstance(held, pd.arrays.ArrowExtensionArray):
        texts = pa.array(held)
    elif isinstance(held, pd.arrays.NumpyExtensionArray):  # which Arrow would read item by item
        texts = pa.array(np.asarray(held), pa.large_string(), from_pandas=True)
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
    if not isinstance(texts, pa.Array):
        return pa.array(texts, pa.large_string())
    return texts if texts.type == pa.large_string() else texts.cast(pa.large_string())


def objects(texts: pa.Array) -> np.ndarray:
    """Return Arrow strings as a NumPy array of objects."""
    return np.asarray(texts.to_numpy(zero_copy_only=False), object)


def column_of(texts: Any) -> pd.arrays.ArrowExtensionArray:
    """Return the strings as a DataFrame's column that stays in Arrow."""
    return pd.arrays.ArrowExtensionArray(arrow(texts))


def texts_at(texts: Any, rows: np.ndarray) -> pa.Array:
    """Return these rows of a column or an index of strings. The other rows are not read."""
    held = texts.array
    return arrow(held).take(rows) if isinstance(held, pd.arrays.ArrowExtensionArray) else arrow(held[rows])


def with_objects(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its columns of Arrow strings and its categoricals as plain objects."""
    held = [name for name, dtype in table.dtypes.items() if isinstance(dtype, pd.ArrowDtype | pd.CategoricalDtype)]
    return table.assign(**{name: objects(arrow(table[name])) for name in held}) if held else table


def utf8(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return where each text starts and the last one ends, and the bytes of all. Both are read-only views."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets or bytes(8), np.int64)[texts.offset : texts.offset + len(texts) + 1]
    views = starts, np.frombuffer(data or b"", np.uint8)
    for view in views:
        view.flags.writeable = False  # always, or Numba would compile a kernel for either kind of array
    return views


def dictionary_encoded(texts: Any) -> tuple[np.ndarray, pa.Array]:
    """Dictionary-encode texts: return each text's code, and the distinct texts in order of first use."""
    encoded = pc.dictionary_encode(arrow(texts))
    return encoded.indices.to_numpy(), encoded.dictionary


def categorical(codes: np.ndarray, texts: np.ndarray | pa.Array) -> pd.Categorical:
    """Return a categorical of distinct texts. Those of Arrow stay there."""
    names = pd.Index(column_of(texts)) if isinstance(texts, pa.Array) else pd.Index(texts, dtype=object)
    # Or pandas would make a Python object of every text, to check what is known.
    names._cache.update(is_unique=True, hasnans=False)
    return pd.Categorical.from_codes(codes, names, validate=False)


def encoded(cells: pd.Series | pd.Categorical) -> tuple[np.ndarray, pa.Array]:
    """Return codes and distinct texts as `dictionary_encoded` does. It is quick on a categorical."""
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        return dictionary_encoded(cells)
    held = getattr(cells, "array", cells)
    codes, used = pd.factorize(held.codes)
    return codes, texts_at(held.categories, used)


def coded(cells: pd.Series | pd.Categorical) -> tuple[np.ndarray, np.ndarray]:
    """Return what `encoded` does, with the texts as objects."""
    codes, texts = encoded(cells)
    return codes, objects(texts)


def stripped(texts: pa.Array) -> pa.Array:
    """Return the texts without the white space at their ends."""
    return pc.utf8_trim(texts, SPACES)


def matching(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return which texts hold a match of `pattern`, a regular expression for RE2."""
    return np.asarray(pc.match_substring_regex(texts, pattern))


def changed_where(texts: pa.Array, mask: Any, change: Callable[[str], str], rest: pa.Array | None = None) -> pa.Array:
    """Apply a function to the texts in the mask. The others stay as they are, or are taken from `rest`."""
    rest = texts if rest is None else rest
    if not (count := np.count_nonzero(mask)):
        return rest
    if count == len(texts):
        return arrow([*map(change, objects(texts))])
    return pc.replace_with_mask(rest, mask, arrow([*map(change, objects(texts.filter(mask)))]))


def sort_ranks(texts: Any) -> np.ndarray:
    """Return each text's rank in sorted order, from 0."""
    texts, places = arrow(texts), np.empty(len(texts), np.int64)
    order = order_by(_openings(texts), lambda tied: [np.asarray(pc.rank(texts.take(tied), tiebreaker="first"))])
    places[order] = np.arange(len(texts))
    return places


def _openings(texts: pa.Array) -> np.ndarray:
    """Return as a number the first eight bytes that not all the texts share. Numbers sort far sooner than texts."""
    first, last = ((end or "").encode() for end in pc.min_max(texts).as_py().values())
    shared = Prefix.similarity(first, last)
    starts, data = utf8(texts)
    padded = np.concatenate([data[: starts[-1]], np.zeros(8, np.uint8)])
    words = np.ndarray(len(padded) - 7, ">u8", padded, strides=(1,))[starts[:-1] + shared].astype(np.uint64)
    spare = (8 * np.maximum(8 + shared - np.diff(starts), 0)).astype(np.uint64)
    return words >> spare << spare


def joined_with(separator: str, *texts: Any) -> pa.Array:
    """Join texts row by row with a separator. Each of `texts` is an array, or one string for every row."""
    given = (
        pa.scalar(each, pa.large_string()) if isinstance(each, str) else arrow(each) for each in (*texts, separator)
    )
    return pc.binary_join_element_wise(*given)


def joined_runs(separator: str, texts: pa.Array, starts: np.ndarray) -> pa.Array:
    """Join the texts from each of `starts` to the next with a separator."""
    runs = pa.LargeListArray.from_arrays(np.asarray(starts, np.int64), texts)
    return pc.binary_join(runs, pa.scalar(separator, pa.large_string()))


def found_in(texts: Any, among: Any) -> np.ndarray:
    """Return the index of each text's first occurrence in `among`, or -1."""
    if not len(texts) or not len(among):
        return np.full(len(texts), -1, np.int64)
    return np.asarray(pc.coalesce(pc.index_in(arrow(texts), arrow(among)), NOT_FOUND), np.int64)
