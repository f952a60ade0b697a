"""Typed tables from Parquet, pandas or any Arrow source. Values that pandas would garble are read as text."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from em_dagster.core.errors import InputError
from em_dagster.core.files import opened
from em_dagster.core.limits import check_shape, check_unpacked
from em_dagster.core.strings import column_of

# From Arrow's spelling of a time to Python's, which has no empty fraction and a colon in its offset.
TIME_SPELLING = (
    (r"(\.\d{6})000", r"\1"),
    (r"\.0+([Z+-]|$)", r"\1"),
    (r"Z$", "+0000"),
    (r"( .*[+-]\d\d)(\d\d)$", r"\1:\2"),
    (r" 00:00:00([+-].*)?$", ""),
)


@runtime_checkable
class ArrowTable(Protocol):
    """A table of PyArrow, Polars or DuckDB, among others."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def read_parquet(path: Path, convert: Callable[[pa.Table], pd.DataFrame] | None = None) -> pd.DataFrame:
    try:
        with opened(path) as stream:
            file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")  # nanoseconds would wrap round in 2262
            check_shape(path, file.metadata.num_rows, file.metadata.num_columns)
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_unpacked(path, path.stat().st_size, sum(group.total_byte_size for group in groups))
            return (convert or from_arrow)(file.read())
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}). Write it again.") from None


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """Convert an Arrow table to a DataFrame. An index that pandas stored becomes a column if it has a name."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, str) and index.startswith("__index_level_"):
            table = table.drop_columns(index) if index in table.column_names else table
        elif isinstance(index, dict) and index["name"] and index["name"] not in table.column_names:
            numbers = range(index["start"], index["stop"], index["step"])
            table = table.add_column(0, index["name"], pa.array(numbers)) if len(numbers) == len(table) else table
    columns = {at: _values(column) for at, column in enumerate(table.columns)}
    return pd.DataFrame(columns, index=range(len(table))).set_axis(table.column_names, axis=1)


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame indexed by row number from 1. A named index is data, and becomes a column."""
    names = [name for name in dict.fromkeys(frame.index.names) if name is not None and name not in frame.columns]
    frame = frame.reset_index(names) if names else frame
    frame = frame.set_axis(range(1, len(frame) + 1))
    for at, dtype in enumerate(frame.dtypes):
        narrow = dtype.kind == "f" and getattr(dtype, "itemsize", 8) < 8
        if narrow or isinstance(dtype, pd.DatetimeTZDtype | pd.ArrowDtype):
            frame.isetitem(at, _values(pa.array(frame.iloc[:, at])).set_axis(frame.index))
    return frame


def _values(column: Any) -> pd.Series:
    """Convert an Arrow column to a Series, with dates and times as text, and narrow floats as they were written."""
    kind = column.type
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return pd.Series(column_of(column.cast(pa.large_string()).fill_null("")))
    if pa.types.is_float16(kind):
        return pd.Series(column.to_numpy(zero_copy_only=False).astype(str).astype(float))
    if pa.types.is_float32(kind):  # by its shortest spelling, or 19.99 would be 19.989999771118164
        return column.cast(pa.string()).cast(pa.float64()).to_pandas()
    if pa.types.is_timestamp(kind):
        column = column.cast(pa.timestamp("ns" if kind.unit == "ns" else "us", kind.tz)).cast(pa.string())
        for pattern, replacement in TIME_SPELLING:
            column = pc.replace_substring_regex(column, pattern, replacement)
    elif (plain := _as_text(kind)) != kind:
        column = column.cast(plain)
    if pa.types.is_nested(kind):
        return pd.Series(column.to_pylist(maps_as_pydicts="lossy"), dtype=object)
    return column.to_pandas(integer_object_nulls=True)


def _as_text(kind: pa.DataType) -> pa.DataType:
    """Return the type with strings in place of its dates, times and narrow floats, which Python may not hold."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_as_text(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_as_text(kind.key_type), _as_text(kind.item_type))
    if pa.types.is_nested(kind) and hasattr(kind, "value_type") and _as_text(kind.value_type) != kind.value_type:
        return pa.large_list(_as_text(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_float32(kind) else kind
