"""Writing CSV so that a spreadsheet runs no cell as a formula, in a way that can be undone."""

import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.core.compiled import parts
from em_dagster.core.strings import arrow, joined_with

# A cell that a spreadsheet would run. Leading apostrophes count too, or '=1 and =1 would be written alike.
FORMULA = re.compile(r"'*(?![+-]\d+(\.\d+)?\Z)[=+\-@\t\r]")
START = r"^['=+\-@\t\r]"


def escaped(cell: str) -> str:
    """Return the cell with an apostrophe in front if a spreadsheet would run it as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell


def unescaped(cell: str) -> str:
    """Undo `escaped`."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table as CSV with formulas escaped. Arrow's own writer would quote every text, and pandas' is slow."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for rows in [pd.DataFrame([table.columns]), *(table[part] for part in parts(len(table)))]:
            lines = joined_with(",", *(_csv_fields(cells) for _, cells in rows.items()))
            file.writelines(joined_with("", lines, "\r\n").to_pylist())


def _csv_fields(cells: pd.Series) -> pa.Array:
    if cells.dtype.kind == "f":
        return arrow([f"{cell:.4f}" for cell in cells.tolist()])
    texts = arrow(pa.array(cells)).fill_null("")
    suspect = pc.match_substring_regex(texts, START)
    texts = pc.replace_with_mask(texts, suspect, arrow([*map(escaped, texts.filter(suspect).to_pylist())]))
    quoted = joined_with("", '"', pc.replace_substring(texts, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(texts, r'[",\r\n]'), quoted, texts)
