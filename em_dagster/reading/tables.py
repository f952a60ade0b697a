"""Records into an EntitySet: which column is the id, and which are evidence."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from em_dagster.entities import EntitySet, attribute_frame, in_canonical_order
from em_dagster.errors import InputError
from em_dagster.options import Reading
from em_dagster.reading.cells import flattened, shaped
from em_dagster.reading.documents import Numbered
from em_dagster.reading.files import opened


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        with opened(path) as stream:
            return pq.ParquetFile(stream).read().to_pandas(integer_object_nulls=True)
    except pa.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}). Write it again.") from None


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame indexed by row from 1. A named index is data, and becomes a column."""
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(names) if names else frame
    return frame.set_axis(range(1, len(frame) + 1))


def from_frame(source: str, frame: pd.DataFrame, reading: Reading) -> EntitySet:
    columns, seen = [], Counter[str]()
    for place, name in enumerate(map(str, frame.columns)):
        if re.fullmatch(r"|Unnamed: \d+", name):
            name = "" if _counts_rows(frame.iloc[:, place]) else f"column {place + 1}"
        seen[name.casefold()] += 1
        columns.append(name if seen[name.casefold()] == 1 or not name else f"{name} {seen[name.casefold()]}")
    if seen[(reading.id or "id").casefold()] > 1:
        raise InputError(f"{source} has two columns named '{reading.id or 'id'}'. Rename the one that is not the id.")
    rows = frame.itertuples(name=None)
    records: Numbered = [(row, {c: v for c, v in zip(columns, cells, strict=True) if c}) for row, *cells in rows]
    return from_records(source, records, reading, [column for column in columns if column])


def _counts_rows(cells: pd.Series) -> bool:
    """Whether an unnamed column is the index that pandas and R write. Row order is never evidence."""
    return bool(cells.astype(str).str.fullmatch(r"\d+").all()) and cells.is_unique


def from_records(source: str, records: Numbered, reading: Reading, header: Sequence[str] = ()) -> EntitySet:
    records = [(row, record if isinstance(record, Mapping) else {"text": record}) for row, record in records]
    leaves = [(row, list(flattened(record, f"{source}, row {row}"))) for row, record in records]
    columns = list(dict.fromkeys([*header, *(column for _, cells in leaves for column, _ in cells)]))
    filled = [(row, [cell for cell in cells if cell[1]]) for row, cells in leaves]
    kept = [record for (_, record), (_, cells) in zip(records, filled, strict=True) if cells]
    filled = [(row, cells) for row, cells in filled if cells]

    id_columns = {column for column in columns if column.casefold() == (reading.id or "id").casefold()}
    if reading.id and columns and not id_columns:
        raise InputError(f"{source} has no column '{reading.id}' to use as the id. It has {', '.join(columns)}.")
    rows = [row for row, _ in filled]
    if id_columns:
        ids = _checked_ids(source, [(row, [v for c, v in cells if c in id_columns]) for row, cells in filled])
    else:
        ids = _hashed_ids(cells for _, cells in filled)
    attributes = [(at, c, v) for at, (_, cells) in enumerate(filled) for c, v in cells if c not in id_columns]
    table = pd.DataFrame({"id": ids, "row": [0] * len(ids) if id_columns else rows, "wanted": True})
    omitted = cache(lambda column: column in id_columns or is_ignored(column, reading.ignore))
    table["document"] = np.array([json.dumps(shaped(record, omitted), ensure_ascii=False) for record in kept], object)
    return in_canonical_order(
        source, columns, table, without_ignored(attribute_frame(attributes), "column", reading.ignore)
    )


def is_ignored(column: str, ignore: Sequence[str]) -> bool:
    """Whether it is an ignored column, or nested in one."""
    return any(f"{column.casefold()}.".startswith(f"{name.casefold()}.") for name in ignore)


def without_ignored(frame: pd.DataFrame, key: str, ignore: Sequence[str]) -> pd.DataFrame:
    return frame[~frame[key].isin([name for name in frame[key].unique() if is_ignored(name, ignore)])]


def _checked_ids(source: str, rows: list[tuple[int, list[str]]]) -> list[str]:
    first_row: dict[str, int] = {}
    for row, values in rows:
        if len(values) != 1:
            raise InputError(
                f"{source}, row {row}: {'several ids' if values else 'the id is empty'}. "
                "Give the record one id, remove the row, or name another column with --id."
            )
        if first_row.setdefault(values[0], row) != row:
            raise InputError(
                f"{source}, rows {first_row[values[0]]} and {row}: the id '{values[0]}' is used twice. "
                "Make the ids unique, or name another column with --id."
            )
    return list(first_row)


def _hashed_ids(records: Iterable[list[tuple[str, str]]]) -> list[str]:
    """Labels refer to these ids, so the recipe is a stored format. Identical records get -2, -3 and so on."""
    ids, seen = [], Counter[str]()
    for cells in records:
        content = json.dumps(sorted((column.casefold(), value) for column, value in cells))
        digest = "h" + hashlib.sha256(content.encode()).hexdigest()[:16]
        seen[digest] += 1
        ids.append(digest if seen[digest] == 1 else f"{digest}-{seen[digest]}")
    return ids
