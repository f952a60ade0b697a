"""Keeps a spreadsheet from running a CSV cell as a formula, in a way that can be undone."""

import re

# Apostrophes already in front count too, or '=1 and =1 would be written alike.
FORMULA = re.compile(r"'*(?![+-]\d+(\.\d+)?\Z)[=+\-@\t\r]")


def escaped(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) else cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
