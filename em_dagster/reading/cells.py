"""Typed and nested values as text cells."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from em_dagster.core.errors import InputError
from em_dagster.core.limits import MAX_DEPTH
from em_dagster.core.strings import arrow, stripped

LISTS = (list, tuple, set, frozenset, np.ndarray)
SURROGATE = re.compile("[\ud800-\udfff]")
NOT_TEXT = re.compile("[\0-\b\x0e-\x1f\ufffd]")  # in bytes that were read as UTF-8


def as_text(value: object) -> str:
    """Return a scalar as a person would type it, or "" if it is missing."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, Decimal):
        return re.sub(r"(\.\d*?[1-9])0+$|\.0*$", r"\1", f"{value:f}") if value.is_finite() else ""
    if isinstance(value, bytes | bytearray | memoryview):
        text = bytes(value).decode(errors="replace")
        return bytes(value).hex() if NOT_TEXT.search(text) else text.strip()
    if value is None or value is pd.NA or (isinstance(differs := value != value, bool | np.bool_) and differs):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def column_texts(cells: pd.Series) -> pa.Array:
    """Return `as_text` of each of a column's scalars."""
    if cells.dtype.kind in "iu" or pd.api.types.infer_dtype(cells) == "string":
        return stripped(arrow(pa.array(cells, from_pandas=True)).fill_null(""))
    if cells.dtype == object:
        return arrow([*map(as_text, cells)])
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return arrow([*map(as_text, distinct.astype(object))]).take(codes)


def is_nested(cells: pd.Series) -> bool:
    """Whether a column holds lists or mappings."""
    if cells.dtype not in (object, "category") or pd.api.types.infer_dtype(cells) == "string":
        return False
    return any(issubclass(kind, (Mapping, *LISTS)) for kind in set(map(type, cells)))


def flattened(value: object, where: str, path: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """Yield (dotted column, text) for each leaf of a nested value. The items of a list share their column."""
    if depth > MAX_DEPTH:
        raise InputError(f"{where}: nested more than {MAX_DEPTH} levels deep. Flatten the record.")
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from flattened(inner, where, _joined(path, key), depth + 1)
    elif isinstance(value, LISTS):
        for inner in value:
            yield from flattened(inner, where, path, depth + 1)
    else:
        text = as_text(value)
        if SURROGATE.search(path + text):
            raise half_a_character(where, path)
        yield path, text


def half_a_character(where: str, column: str) -> InputError:
    """Return the error for a cell that holds a lone Unicode surrogate."""
    return InputError(f"{where}: {column!r} holds half of a Unicode character, as after a bad cut. Remove it.")


def shaped(value: object, omitted: Callable[[str], bool], path: str = "") -> object:
    """Return the value with its nesting kept and its leaves as text, without the `omitted` dotted columns."""
    if isinstance(value, Mapping):
        paths = {key: _joined(path, key) for key in value}
        return {str(key).strip(): shaped(value[key], omitted, at) for key, at in paths.items() if not omitted(at)}
    if isinstance(value, LISTS):
        return [shaped(inner, omitted, path) for inner in value]
    return as_text(value)


def _joined(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key).strip()
