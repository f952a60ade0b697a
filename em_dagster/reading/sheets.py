"""The rows of a workbook's sheet."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from em_dagster.core.errors import InputError
from em_dagster.core.files import check_unpacks, opened
from em_dagster.reading.cells import as_text
from em_dagster.reading.padding import pad
from em_dagster.reading.rows import Rows, as_lists

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")


def sheet_rows(path: Path, sheet: str | None) -> Iterator[Rows]:
    """Return each row's number and its cells as text, with the leading zeros that the workbook shows."""
    try:
        with opened(path) as stream:
            if zipfile.is_zipfile(stream):
                with zipfile.ZipFile(stream) as packed:
                    check_unpacks(path, map(packed.open, packed.infolist()))
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
            if not (name := _chosen(path, book, sheet)):
                return iter(())
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            pad(rows, stream, name)
    except (CalamineError, zipfile.BadZipFile, RuntimeError, ValueError, LookupError, SyntaxError) as error:
        raise InputError(f"{path} is not a readable spreadsheet ({error}). Save it again as xlsx or CSV.") from None
    return iter([Rows(np.arange(len(rows)) + 1, as_lists([[*map(as_text, cells)] for cells in rows]))])


def _chosen(path: Path, book: CalamineWorkbook, sheet: str | None) -> str | None:
    """Return the named sheet, or else the only one that is visible and filled."""
    if sheet is not None and sheet not in book.sheet_names:
        raise InputError(f"{path} has no sheet '{sheet}'. Pick one of {', '.join(book.sheet_names)}.")
    visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible and not sheet]
    filled = [name for name in visible if book.get_sheet_by_name(name, load_merged_cells=False).start is not None]
    if len(filled) > 1:
        raise InputError(
            f"{path} has the sheets {', '.join(filled)}. Pick one with --sheet, or --left-sheet and --right-sheet."
        )
    return sheet or next(iter(filled), None)
