"""The rows of delimited text."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from em_dagster.core.errors import InputError
from em_dagster.core.files import read_text

SEPARATORS = "\t;,|#%"  # on a tie the earlier wins: commas are more often part of a value
ONE_COLUMN = "\x1f"  # a separator that no text has, for files with one column
SAMPLE_ROWS = 200  # enough to tell a separator from punctuation
TITLE_ROWS = 30  # how far down the header may stand
DATA = re.compile(r"[\d\W]*\d[\d\W]*|\w*-?\d{3,}|<?\w+://.*|\S+@\S+\.\w+")  # a number, a code, an IRI or an address
FENCE = re.compile(r"```\w*")  # round a table that was copied from a chat or a README
END = "\x00end"  # a sentinel last line, which ends up inside a cell only if a quote is never closed
Row = tuple[int, list[str]]  # line number, cells

csv.field_size_limit(2**31 - 1)


def delimited_rows(path: Path, keys: Collection[str], encoding: str | None) -> Iterator[Row]:
    """Yield each row's line number and cells. `keys` are names of id columns, which help to detect the separator."""
    text = read_text(path, encoding)
    declared = re.match(r"sep=([^\"\s]|\t)\r?\n", text, re.IGNORECASE)  # Excel's own hint
    separator = declared[1] if declared else _separator(path, text[:1_000_000], keys)
    reader = _reader(chain(io.StringIO(text, newline=""), ["\n", END]), separator)
    line, suspect_lines, has_long_cells = 1, None, False
    for cells in reader:
        if cells == [END]:
            break
        if cells and cells[-1].endswith(END):
            raise InputError(f"{path}, line {line}: a quote is never closed. Close it, or double it inside the value.")
        if reader.line_num > line and not has_long_cells:
            has_long_cells = not _holds_rows(cells, separator)
            suspect_lines = suspect_lines or (line, reader.line_num)
        if not (declared and line == 1) and not (len(cells) == 1 and FENCE.fullmatch(cells[0])):
            yield line, cells
        line = reader.line_num + 1
    if suspect_lines and not has_long_cells:
        raise InputError(
            f"{path}, lines {suspect_lines[0]} to {suspect_lines[1]}: two quotes make one cell of what look like rows. "
            "Remove or double the first quote. If it is one cell, save the table as xlsx or Parquet."
        )


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Whether a record's several lines look like rows that two stray quotes have made into one."""
    if separator == ONE_COLUMN:
        return len(cells[0].splitlines()) > 2
    plain = (re.sub(r'"[^"\n]*"', "", line) for line in separator.join(cells).splitlines() if line.strip())
    widths = [len(re.split(re.escape(separator) + "(?! )", line)) for line in plain]
    return len(widths) > 1 and widths[0] > 1 and 2 * widths[1:].count(widths[0]) >= len(widths)


def _separator(path: Path, text: str, keys: Collection[str]) -> str:
    """Return the separator that splits rows most regularly. A first line without it is a title, or the only header."""
    cut = {choice: list(islice(_reader(io.StringIO(text, newline=""), choice), SAMPLE_ROWS)) for choice in SEPARATORS}
    separator = max(cut, key=lambda choice: _regularity(cut[choice]))
    if not _regularity(cut[separator]):  # as when most rows leave out their empty cells
        return next((choice for choice in "\t;," if len(next(filter(None, cut[choice]), [])) > 1), ONE_COLUMN)
    rows = [cells for cells in cut[separator] if not (len(cells) == 1 and FENCE.fullmatch(cells[0]))]
    rows = rows[next(at for at, cells in enumerate(rows) if cells) :]
    if len(rows[0]) > 1 and (separator not in "#%" or all(rows[0][-2:])):
        return separator
    at, header = next((at, cells) for at, cells in enumerate(rows) if len(cells) > 1)
    keyed = any(cell.strip().casefold() in keys for cell in header)
    if keyed or (separator not in "#%" and (separator == "\t" or [] in rows[:at])):
        return separator
    if separator in "#%" or f"{header[0]}{separator} " in text:
        return ONE_COLUMN
    if len(header) == 2 and len(rows[0][0].split()) == 1:
        raise InputError(
            f"{path}: the header may be '{rows[0][0][:80]}', or '{separator.join(header)[:80]}' under a title. "
            f"Remove the title, or put quotes round the values that hold a '{separator}'."
        )
    return separator


def _regularity(rows: list[list[str]]) -> tuple[float, int] | tuple[()]:
    """Score a split by the shares of rows that it splits at all and to the usual width, then that width. () if poor."""
    widths = [len(cells) for cells in rows if cells]
    cut = Counter(width for width in widths if width > 1)
    if not cut or 2 * cut.total() < len(widths):  # under half of the rows were split
        return ()
    usual, count = cut.most_common(1)[0]
    return (cut.total() + count) / len(widths), usual
