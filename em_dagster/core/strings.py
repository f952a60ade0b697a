"""Fast operations on millions of strings, through Arrow."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def arrow(texts: Any) -> pa.Array:
    """Return the strings as an Arrow array."""
    return texts if isinstance(texts, pa.Array) else pa.array(texts, pa.large_string())


def objects(texts: pa.Array) -> np.ndarray:
    """Return Arrow strings as a NumPy array of objects."""
    return np.asarray(texts.to_numpy(zero_copy_only=False), object)


def dictionary_encoded(texts: Any) -> tuple[np.ndarray, pa.Array]:
    """Dictionary-encode texts: return each text's code, and the distinct texts in order of first use."""
    encoded = pc.dictionary_encode(arrow(texts))
    return encoded.indices.to_numpy(), encoded.dictionary


def categorical(codes: np.ndarray, texts: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(texts, dtype=object), validate=False)


def coded(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return codes and distinct texts as `dictionary_encoded` does. It is quick on a categorical, in any category
    order.
    """
    if isinstance(cells.dtype, pd.CategoricalDtype):
        codes, used = pd.factorize(cells.cat.codes.to_numpy())
        return codes, cells.cat.categories.to_numpy(object)[used]
    codes, texts = dictionary_encoded(cells.to_numpy(object))
    return codes, objects(texts)


def sort_ranks(texts: Any) -> np.ndarray:
    """Return each text's rank in sorted order, from 0."""
    places = np.empty(len(texts), np.int64)
    places[pc.sort_indices(arrow(texts)).to_numpy()] = np.arange(len(texts))
    return places


def joined_with(separator: str, *texts: Any) -> pa.Array:
    """Join texts row by row with a separator. Each of `texts` is an array, or one string for every row."""
    given = (
        pa.scalar(each, pa.large_string()) if isinstance(each, str) else arrow(each) for each in (*texts, separator)
    )
    return pc.binary_join_element_wise(*given)


def found_in(texts: Any, among: Any) -> np.ndarray:
    """Return the index of each text's first occurrence in `among`, or -1."""
    if not len(texts):
        return np.zeros(0, np.int64)
    return np.asarray(pc.index_in(arrow(texts), arrow(among)).fill_null(-1), np.int64)


def hashes(texts: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each text, which is the same in every process and release."""
    return pd.util.hash_array(np.asarray(texts, object), categorize=False)
