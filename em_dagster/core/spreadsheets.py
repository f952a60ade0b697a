"""Writing CSV so that a spreadsheet runs no cell as a formula, in a way that can be undone."""

import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.core.compiled import parts
from em_dagster.core.strings import arrow, changed_where, joined_with, utf8

# A cell that a spreadsheet would run. Leading apostrophes count too, or '=1 and =1 would be written alike.
FORMULA = re.compile(r"'*(?![+-]\d+(\.\d+)?\Z)[=+\-@\t\r]")
OPENINGS, QUOTED = b"'=+-@\t\r", b'",\r\n'  # what such a cell starts with, and what a cell is quoted for
CLEAR_ROUNDING = 4.99e-5  # a number that moves further is so near a tie that only its exact value can settle it


def escaped(cell: str) -> str:
    """Return the cell with an apostrophe in front if a spreadsheet would run it as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell


def unescaped(cell: str) -> str:
    """Undo `escaped`."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def write_csv(table: pd.DataFrame, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(csv_parts(table))


def csv_parts(table: pd.DataFrame) -> Iterator[memoryview]:
    """Yield a table as CSV with formulas escaped. Arrow's own writer would quote every text, and pandas' is slow."""
    for rows in [pd.DataFrame([table.columns]), *(table[part] for part in parts(len(table)))]:
        *fields, last = (_csv_fields(cells) for _, cells in rows.items())
        starts, data = utf8(joined_with(",", *fields, joined_with("", last, "\r\n")))
        yield data[starts[0] : starts[-1]].data


def _csv_fields(cells: pd.Series) -> pa.Array:
    if cells.dtype.kind == "f":
        return _decimals(cells.to_numpy(float))
    texts = arrow(cells if isinstance(cells.dtype, pd.CategoricalDtype) else pa.array(cells)).fill_null("")
    texts = changed_where(texts, _with_byte(texts, OPENINGS, first=True), escaped)
    if not (special := _with_byte(texts, QUOTED)).any():
        return texts
    return pc.if_else(special, joined_with("", '"', pc.replace_substring(texts, '"', '""'), '"'), texts)


def _decimals(numbers: np.ndarray) -> pa.Array:
    """Return the numbers with four decimals. They are rounded first, which leaves few to format."""
    with np.errstate(invalid="ignore", over="ignore"):
        rounded = numbers.round(4)
        rounded = np.where(np.abs(rounded - numbers) < CLEAR_ROUNDING, rounded, numbers)
    codes, distinct = pd.factorize(rounded.view(np.int64))
    return arrow([f"{number:.4f}" for number in distinct.view(float).tolist()]).take(codes)


def _with_byte(texts: pa.Array, wanted: bytes, first: bool = False) -> np.ndarray:
    """Return which texts have one of these bytes, or have it `first`. It is far quicker than a regular expression."""
    (starts, data), found = utf8(texts), np.zeros(len(texts), bool)
    filled = np.flatnonzero(np.diff(starts))
    searched = data[starts[filled]] if first else data[starts[0] : starts[-1]]
    at = np.flatnonzero(reduce(np.logical_or, (searched == byte for byte in wanted)))
    found[filled[at] if first else np.searchsorted(starts, starts[0] + at, "right") - 1] = True
    return found
