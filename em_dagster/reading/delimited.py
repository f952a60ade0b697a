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

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.core.arrays import starts_of
from em_dagster.core.errors import InputError
from em_dagster.core.files import read_text
from em_dagster.core.strings import matching
from em_dagster.reading.rows import BLOCK_ROWS, Rows, as_lists

SEPARATORS = "\t;,|#%"  # on a tie the earlier wins: commas are more often part of a value
ONE_COLUMN = "\x1f"  # a separator that no text has, for files with one column
SAMPLE_ROWS = 200  # enough to tell a separator from punctuation
TITLE_ROWS = 30  # how far down the header may stand
DATA = re.compile(r"[\d\W]*\d[\d\W]*|\w*-?\d{3,}|<?\w+://.*|\S+@\S+\.\w+")  # a number, a code, an IRI or an address
FENCE = re.compile(r"```\w*")  # round a table that was copied from a chat or a README
END = "\x00end"  # a sentinel last line, which ends up inside a cell only if a quote is never closed
BATCH_ROWS = 500  # converted at a time: so few that the garbage collector never walks through them

csv.field_size_limit(2**31 - 1)


def delimited_rows(path: Path, keys: Collection[str], encoding: str | None) -> Iterator[Rows]:
    """Yield the file's rows in blocks. `keys` are names of id columns, which help to detect the separator."""
    text = read_text(path, encoding)
    declared = re.match(r"sep=([^\"\s]|\t)\r?\n", text, re.IGNORECASE)  # Excel's own hint
    separator = declared[1] if declared else _separator(path, text[:1_000_000], keys)
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # a StringIO takes 4 bytes a character
    del text
    reader, suspect_lines, has_long_cells = _reader(chain(lines, ["\n", END]), separator), None, False
    for starts, cells in _blocks(reader):
        last = cells[-1].as_py()
        if last != [END] and last and last[-1].endswith(END):
            raise InputError(
                f"{path}, line {starts[-2]}: a quote is never closed. Close it, or double it inside the value."
            )
        for at in np.flatnonzero(np.diff(starts) > 1):
            if has_long_cells:
                break
            has_long_cells = not _holds_rows(cells[at].as_py(), separator)
            suspect_lines = suspect_lines or (starts[at], starts[at + 1] - 1)
        kept = starts[:-1] > bool(declared)
        alone = np.flatnonzero(np.diff(cells.offsets) == 1)
        kept[alone] &= ~matching(cells.take(alone).values, f"^({FENCE.pattern}|{END})$")
        yield Rows(starts[:-1], cells).where(kept)
    if suspect_lines and not has_long_cells:
        raise InputError(
            f"{path}, lines {suspect_lines[0]} to {suspect_lines[1]}: two quotes make one cell of what look like rows. "
            "Remove or double the first quote. If it is one cell, save the table as xlsx or Parquet."
        )


def _blocks(reader: Any) -> Iterator[tuple[np.ndarray, pa.LargeListArray]]:
    """Yield a reader's rows in blocks, with the line at which each row starts and that which follows the last."""
    batches = map(as_lists, iter(lambda: list(islice(reader, BATCH_ROWS)), []))
    line = 1
    while block := list(islice(batches, BLOCK_ROWS // BATCH_ROWS)):
        cells = pa.concat_arrays(block)
        starts = line + np.arange(len(cells) + 1)
        if starts[-1] <= reader.line_num:
            starts += starts_of(np.asarray(pc.count_substring_regex(cells.values, r"\r\n?|\n")))[cells.offsets]
        yield starts, cells
        line = reader.line_num + 1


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
