"""Rows and columns from delimited text and spreadsheets, with the header found under any title."""

from __future__ import annotations

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from em_dagster.errors import InputError
from em_dagster.limits import check_shape
from em_dagster.reading.cells import as_text
from em_dagster.reading.files import check_unpacks, kind, opened, read_text

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
SEPARATORS = "\t;,|#%"  # on a tie the earlier wins: commas are more often part of a value
SAMPLE_ROWS = 200  # enough to tell a separator from punctuation
TITLE_ROWS = 30  # how far down the header may stand
DATA = re.compile(r"[\d\W]*\d[\d\W]*|\w*-?\d{3,}|<?\w+://.*|\S+@\S+\.\w+")  # a number, a code, an IRI or an address
FENCE = re.compile(r"```\w*")  # round a table that was copied from a chat or a README
END = "\x00end"  # a last line that only an unclosed quote can swallow
Row = tuple[int, list[str]]  # line number, cells

csv.field_size_limit(2**31 - 1)


def read_grid(path: Path, keys: Collection[str], encoding: str | None, sheet: str | None = None) -> pd.DataFrame:
    """Text cells indexed by their line in the file. A row that holds one of `keys` is surely the header."""
    rows = _sheet_rows(path, sheet) if kind(path) in SPREADSHEETS else _delimited_rows(path, encoding)
    rest = ((line, cells) for line, written in rows if any(cells := [*map(str.strip, written)]))
    filled = list(islice(rest, SAMPLE_ROWS))
    if not filled:
        raise InputError(f"{path} is empty. It needs at least a header row.")
    start = _header_position(filled, {key.casefold() for key in keys})
    header = filled[start][1]
    first = next(cell for cell in header if cell)
    if DATA.fullmatch(first) and not any(cell.casefold() in map(str.casefold, keys) for cell in header):
        raise InputError(
            f"{path}, line {filled[start][0]}: '{first}' looks like a value, not the name of a column. "
            "Add a header row: id and the other names for records, subject,predicate,object for triples, "
            "or left_id,right_id for labels."
        )
    body: list[str] = []  # one list of all the cells, since a million lists would keep the garbage collector busy
    lines, width = list[int](), len(header)
    for line, cells in chain(filled[start + 1 :], rest):
        check_shape(path, len(lines) + 1, width)
        if len(cells) != width:
            if any(cells[width:]):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells under a header of {width}. "
                    "Put quotes round a value that holds the separator, or name the extra column."
                )
            cells = (cells + [""] * width)[:width]
        if cells != header:
            lines.append(line)
            body += cells
    return pd.DataFrame(np.array(body, object).reshape(-1, width), np.array(lines, int), header, dtype=object)


def _header_position(rows: list[Row], keys: set[str]) -> int:
    sample = [cells for _, cells in rows[:SAMPLE_ROWS]]
    width = len({place for cells in sample for place, cell in enumerate(cells) if cell})
    top = sample[:TITLE_ROWS]
    wide = next((at for at, cells in enumerate(top) if 2 * sum(map(bool, cells)) > width), 0)
    # A title can be as wide as the table, and a header can be mostly blank; a known column name settles both.
    keyed = (
        at
        for at, cells in enumerate(top)
        if any(cell.casefold() in keys for cell in (cells if at <= wide else cells[:1]))
    )
    return next(keyed, wide)


def _delimited_rows(path: Path, encoding: str | None) -> Iterator[Row]:
    text = read_text(path, encoding)
    declared = re.match(r"sep=(.)\r?\n", text, re.IGNORECASE)  # Excel's own hint
    separator = declared[1] if declared else max(SEPARATORS, key=lambda choice: _regularity(text, choice))
    if not declared and not _regularity(text, separator):
        separator = "\t" if kind(path) == ".tsv" else ","
    lines = chain(io.StringIO(text, newline=""), ["\n", END])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        if cells == [END]:
            return
        if cells and cells[-1].endswith(END):
            raise InputError(f"{path}, line {line}: a quote is never closed. Close it, or double it inside the value.")
        if not (declared and line == 1) and not (len(cells) == 1 and FENCE.fullmatch(cells[0])):
            yield line, cells
        line = reader.line_num + 1


def _regularity(text: str, separator: str) -> tuple[float, int] | tuple[()]:
    """The share of the first rows that this separator cuts at all, then the usual width; empty if under half."""
    reader = csv.reader(io.StringIO(text[:1_000_000], newline=""), delimiter=separator, skipinitialspace=True)
    widths = [len(cells) for cells in islice(reader, SAMPLE_ROWS) if cells]
    cut = Counter(width for width in widths if width > 1)
    if not cut or 2 * cut.total() < len(widths):
        return ()
    usual, count = cut.most_common(1)[0]
    return (cut.total() + count) / len(widths), usual


def _sheet_rows(path: Path, sheet: str | None) -> Iterator[Row]:
    try:
        with opened(path) as stream:
            if zipfile.is_zipfile(stream):
                with zipfile.ZipFile(stream) as packed:
                    check_unpacks(path, map(packed.open, packed.infolist()))
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
        filled = [
            name for name in book.sheet_names if book.get_sheet_by_name(name, load_merged_cells=False).start is not None
        ]
        if sheet is None and len(filled) > 1:
            raise InputError(
                f"{path} has the sheets {', '.join(filled)}. Pick one with --sheet, or --left-sheet and --right-sheet."
            )
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"{path} has no sheet '{sheet}'. Pick one of {', '.join(book.sheet_names)}.")
        chosen = sheet or next(iter(filled), None)
        rows = (
            book.get_sheet_by_name(chosen, load_merged_cells=False).to_python(skip_empty_area=False) if chosen else []
        )
    except (CalamineError, zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"{path} is not a readable spreadsheet ({error}). Save it again as xlsx or CSV.") from None
    return ((line, [as_text(cell) for cell in cells]) for line, cells in enumerate(rows, 1))
