"""Keeps a spreadsheet from running a CSV cell as a formula, in a way that can be undone."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from em_dagster.strings import arrow

# Apostrophes already in front count too, or '=1 and =1 would be written alike.
FORMULA = re.compile(r"'*(?![+-]\d+(\.\d+)?\Z)[=+\-@\t\r]")
START = r"^['=+\-@\t\r]"


def escaped(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) else cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def escaped_column(cells: pd.Series) -> pd.Series:
    suspect = np.flatnonzero(pc.match_substring_regex(arrow(cells), START))
    safe = cells.copy()
    safe.iloc[suspect] = [escaped(cell) for cell in cells.iloc[suspect]]
    return safe
