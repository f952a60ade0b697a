"""The rows of a workbook's sheet."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from em_dagster.errors import InputError
from em_dagster.reading.cells import as_text
from em_dagster.reading.delimited import Row
from em_dagster.reading.files import check_unpacks, opened

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
STYLES = "xl/styles.xml"
PADDING = r"00(?:0|\\?[ -])*"  # a number format such as 00000 or 000\-00\-0000


def sheet_rows(path: Path, sheet: str | None) -> Iterator[Row]:
    try:
        with opened(path) as stream:
            styles = ""
            if zipfile.is_zipfile(stream):
                with zipfile.ZipFile(stream) as packed:
                    check_unpacks(path, map(packed.open, packed.infolist()))
                    styles = packed.read(STYLES).decode(errors="replace") if STYLES in packed.namelist() else ""
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
            if not (name := _chosen(path, book, sheet)):
                return iter(())
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            if re.search(f'formatCode="{PADDING}"', styles):
                _pad(rows, stream, name)
    except (CalamineError, zipfile.BadZipFile, RuntimeError, ValueError, LookupError, SyntaxError) as error:
        raise InputError(f"{path} is not a readable spreadsheet ({error}). Save it again as xlsx or CSV.") from None
    return ((line, [as_text(cell) for cell in cells]) for line, cells in enumerate(rows, 1))


def _chosen(path: Path, book: CalamineWorkbook, sheet: str | None) -> str | None:
    """The named sheet, or the only one that is visible and filled."""
    if sheet is not None and sheet not in book.sheet_names:
        raise InputError(f"{path} has no sheet '{sheet}'. Pick one of {', '.join(book.sheet_names)}.")
    visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible and not sheet]
    filled = [name for name in visible if book.get_sheet_by_name(name, load_merged_cells=False).start is not None]
    if len(filled) > 1:
        raise InputError(
            f"{path} has the sheets {', '.join(filled)}. Pick one with --sheet, or --left-sheet and --right-sheet."
        )
    return sheet or next(iter(filled), None)


def _pad(rows: list[list[Any]], stream: IO[bytes], sheet: str) -> None:
    """Give whole numbers the leading zeros that their format shows. Only openpyxl, which is slower, reads formats."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # of the features that it would not save
        cells = openpyxl.load_workbook(stream, read_only=True, data_only=True)[sheet]
        cells.reset_dimensions()
        for cell in (cell for row in cells.iter_rows() for cell in row if isinstance(cell.value, int | float)):
            if re.fullmatch(PADDING, cell.number_format) and (digits := as_text(cell.value)).isdigit():
                rows[cell.row - 1][cell.column - 1] = digits.zfill(cell.number_format.count("0"))
