"""Frames as Parquet, and those with the records' text as Arrow files, which are read by mapping them into memory."""

from __future__ import annotations

import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa

from em_dagster.core.compiled import in_threads, parts
from em_dagster.core.strings import arrow, categorical

PART_ROWS = 1_000_000  # rows in each file of a Parquet data set: some tens of megabytes of pairs
CAN_MAP = sys.platform != "win32"  # where a mapped file can be neither replaced nor removed


def is_mapped(frame: pd.DataFrame) -> bool:
    """Whether the frame has Arrow's or categorical texts. Of those, a lookup reads only a few rows."""
    return any(isinstance(dtype, pd.ArrowDtype | pd.CategoricalDtype) for dtype in frame.dtypes)


def write_parquet(frame: pd.DataFrame, path: Path) -> None:
    """Write a Parquet file or, for a long frame, a folder of ordered ones that any engine can read one by one."""
    if len(frame) <= PART_ROWS:
        frame.to_parquet(path, use_dictionary=False, write_statistics=False)
        return
    path.mkdir()
    indexed = not frame.index.equals(pd.RangeIndex(len(frame)))
    schema = pa.Schema.from_pandas(frame, preserve_index=indexed)  # or an all-blank part would get another schema

    def write(rows: slice) -> None:
        part = path / f"part-{rows.start // PART_ROWS:05}.parquet"
        frame[rows].to_parquet(part, index=indexed, schema=schema, use_dictionary=False, write_statistics=False)

    in_threads(write, parts(len(frame), PART_ROWS))


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write an uncompressed Arrow IPC file."""
    held = frame.copy(deep=False)
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and isinstance(dtype.categories.dtype, pd.ArrowDtype):
            codes = frame[name].array.codes
            coded = pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), arrow(dtype.categories), safe=False)
            held[name] = pd.arrays.ArrowExtensionArray(coded)
    table = pa.Table.from_pandas(held, nthreads=1).combine_chunks()
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def read_frame(path: Path) -> pd.DataFrame:
    """Read what `write_frame` wrote. Numbers and Arrow's texts stay in the file until they are used, read-only."""
    with (pa.memory_map if CAN_MAP else pa.OSFile)(str(path)) as file:
        table = pa.ipc.open_file(file).read_all()
    frame = table.to_pandas(split_blocks=True, use_threads=False, types_mapper=_kept_in_arrow)
    columns = dict(frame.items())
    for at, name in enumerate(frame):
        if pa.types.is_dictionary(table[at].type) and _kept_in_arrow(table[at].type):
            coded = table[at].chunk(0) if table[at].num_chunks == 1 else table[at].combine_chunks()
            codes = coded.indices.fill_null(-1) if coded.null_count else coded.indices
            columns[name] = categorical(codes.to_numpy(), coded.dictionary)
    return pd.DataFrame(columns, frame.index, copy=False) if columns else frame


def plain_table(frame: pd.DataFrame) -> pa.Table:
    """Return the frame's columns for a Parquet file of the user's, which any reader takes for ordinary text."""
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1).replace_schema_metadata()
    for at, field in enumerate(table.schema):
        if field.type == pa.large_string():  # in parts, since a `string` array holds 2 GB at most
            chunks = [pa.concat_arrays([arrow(table[at][rows])]).cast(pa.string()) for rows in parts(len(table))]
            table = table.set_column(at, field.name, pa.chunked_array(chunks))
    return table


def _kept_in_arrow(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Columns of Python objects are written as `string`, so a `large_string` was in Arrow before."""
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pd.ArrowDtype(kind) if values == pa.large_string() else None
