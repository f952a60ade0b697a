"""Rows and columns from delimited text and spreadsheets, with the header found under any title."""

from __future__ import annotations

from collections.abc import Collection
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.core.errors import InputError
from em_dagster.core.files import kind
from em_dagster.core.limits import check_shape
from em_dagster.core.strings import column_of
from em_dagster.reading.delimited import DATA, SAMPLE_ROWS, TITLE_ROWS, delimited_rows
from em_dagster.reading.rows import Rows
from em_dagster.reading.sheets import SPREADSHEETS, sheet_rows

SKIPPED = "skipped_lines"  # the key in a frame's attrs of the number of lines above its header


def read_grid(path: Path, keys: Collection[str], encoding: str | None, sheet: str | None = None) -> pd.DataFrame:
    """Return a table of text, indexed by line number. `keys` are names of id columns, which help to find the header."""
    keys = {key.casefold() for key in keys}
    blocks = sheet_rows(path, sheet) if kind(path) in SPREADSHEETS else delimited_rows(path, keys, encoding)
    rest, opening, filled = map(Rows.trimmed, blocks), [], list[tuple[int, list[str]]]()
    while len(filled) < SAMPLE_ROWS and (rows := next(rest, None)):
        opening.append(rows)
        filled += zip(rows.lines.tolist(), rows.cells[: SAMPLE_ROWS - len(filled)].to_pylist(), strict=False)
    if not filled:
        raise InputError(f"{path} is empty. It needs at least a header row.")
    start = _header_position([cells for _, cells in filled], keys)
    header_line, header = filled[start]
    first = next(cell for cell in header if cell)
    if DATA.fullmatch(first) and not any(cell.casefold() in keys for cell in header):
        raise InputError(
            f"{path}, line {header_line}: '{first}' looks like a value, not the name of a column. "
            "Add a header row: id and the other names for records, subject,predicate,object for triples, "
            "or left_id,right_id for labels."
        )
    lines, parts = list[np.ndarray](), []
    for rows in (block.where(block.lines > header_line) for block in chain(opening, rest)):
        check_shape(path, sum(map(len, lines)) + len(rows.lines), len(header))
        for at in np.flatnonzero(rows.filled_from(len(header)))[:1]:
            raise InputError(
                f"{path}, line {rows.lines[at]}: {len(rows.cells[at])} cells under a header of {len(header)}. "
                "Put quotes round a value that holds the separator, or name the extra column."
            )
        columns = rows.columns(len(header))
        kept = np.any(
            [pc.not_equal(*both) for both in zip(columns, header, strict=True)], axis=0
        )  # not the header again
        lines.append(rows.lines[kept])
        parts.append(columns if kept.all() else [column.filter(kept) for column in columns])
    cells = {at: column_of(pa.chunked_array(chunks)) for at, chunks in enumerate(zip(*parts, strict=True))}
    frame = pd.DataFrame(cells, np.concatenate(lines), copy=False)
    frame.columns = pd.Index(header, dtype=object)
    frame.attrs[SKIPPED] = header_line - 1 if start else 0
    return frame


def _header_position(rows: list[list[str]], keys: Collection[str]) -> int:
    """Return the index of the header row: the first that is no title. A title is narrower than the records."""
    names = [[cell for cell in cells if cell] for cells in rows[:TITLE_ROWS]]

    def is_title(at: int) -> bool:
        named = {place for place, cell in enumerate(rows[at]) if cell}
        wider = [any(cell for place, cell in enumerate(cells) if place not in named) for cells in rows[at + 1 :]]
        return 2 * sum(wider) > len(wider) and 2 * len(named) <= max(map(len, names))

    start = next((at for at in range(len(names)) if not is_title(at)), 0)
    for at, cells in enumerate(rows[:TITLE_ROWS]):
        # "ID" is also a value. It is a header only under titles, or where it opens a column of numbered records.
        keyed = any(cell.casefold() in keys for cell in cells)
        if keyed and (at <= start or all(len(title) == 1 < len(names[at]) for title in names[:at])):
            return at
        first = rows[0].index(names[0][0])
        if first < len(cells) and cells[first].casefold() in keys and len(names[at]) > 1 and _are_names(names[at]):
            numbered = [any(map(str.isdigit, "".join(row[first : first + 1]))) for row in rows[at + 1 :]]
            if 2 * sum(numbered) > len(numbered):
                return at
    named = _are_names(names[start]) or (len(names[0]) == 1 and not DATA.fullmatch(names[start][0]))
    return start if named else 0


def _are_names(cells: list[str]) -> bool:
    """Whether the cells could be column names: they are distinct, and most do not look like data."""
    return len(set(cells)) == len(cells) and 2 * sum(bool(DATA.fullmatch(cell)) for cell in cells) < len(cells)
