"""The leading zeros that a workbook's number formats show. Calamine, which reads the values, reads no formats."""

from __future__ import annotations

import html
import io
import re
import struct
import warnings
import zipfile
from collections.abc import Iterator
from itertools import product
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse

from em_dagster.reading.cells import as_text

# A number format such as 00000, 000\-00\-0000 or [$-409]00000;@
PADDING = re.compile(r'(?:\[\$-\w+\])?#*(00(?:0|[\\_]?[ -]|"[ -]")*)(?:;@)?')
XLSX_STYLES, ODS_STYLES, ODS_CONTENT = "xl/styles.xml", "styles.xml", "content.xml"
OFFICE, TABLE, TEXT, NUMBER = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table", "text", "datastyle")
)
Widths = Iterator[tuple[int, int, int]]  # the row and column of a cell from 0, and the digits that it shows


def pad(rows: list[list[Any]], stream: IO[bytes], sheet: str) -> None:
    """Replace each whole number that is shown with leading zeros by its text. No cell is read if no format has them."""
    if not zipfile.is_zipfile(stream):
        widths = _xls_widths(stream, sheet)
    elif ODS_CONTENT in (packed := zipfile.ZipFile(stream)).namelist():
        widths = _ods_widths(packed, sheet)
    else:
        widths = _xlsx_widths(packed, stream, sheet)
    for row, column, width in widths:
        if isinstance(value := rows[row][column], int | float) and (digits := as_text(value)).isdigit():
            rows[row][column] = digits.zfill(width)


def _width(number_format: str) -> int:
    """Return the number of digits to which a number format pads, or 0."""
    return found[1].count("0") if (found := PADDING.fullmatch(number_format)) else 0


def _xlsx_widths(packed: zipfile.ZipFile, stream: IO[bytes], sheet: str) -> Widths:
    styles = packed.read(XLSX_STYLES).decode(errors="replace") if XLSX_STYLES in packed.namelist() else ""
    if not any(_width(html.unescape(code)) for code in re.findall('formatCode="(.*?)"', styles)):
        return
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # of the features that it would not save
        cells = openpyxl.load_workbook(stream, read_only=True, data_only=True)[sheet]
        cells.reset_dimensions()
        for cell in (cell for row in cells.iter_rows() for cell in row if isinstance(cell.value, int | float)):
            if width := _width(cell.number_format):
                yield cell.row - 1, cell.column - 1, width


def _xls_widths(stream: IO[bytes], sheet: str) -> Widths:
    import xlrd

    stream.seek(0)
    try:
        book = xlrd.open_workbook(
            file_contents=stream.read(),
            logfile=io.StringIO(),
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
        )
        widths = [_width(book.format_map[style.format_key].format_str or "") for style in book.xf_list]
        if not any(widths):
            return
        cells = book.sheet_by_name(sheet)
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError, struct.error, AssertionError) as error:
        raise ValueError(f"its number formats are damaged: {error}") from None
    for row in range(cells.nrows):
        for column, cell_type in enumerate(cells.row_types(row)):
            if cell_type == xlrd.XL_CELL_NUMBER and (width := widths[cells.cell_xf_index(row, column)]):
                yield row, column, width


def _ods_widths(packed: zipfile.ZipFile, sheet: str) -> Widths:
    """Yield an ODS sheet's padded cells, from the text stored beside each number. Equal neighbours are stored once."""
    if not any(_ods_pads(packed.open(part)) for part in (ODS_STYLES, ODS_CONTENT) if part in packed.namelist()):
        return
    row = 0
    for cells in _ods_rows(packed.open(ODS_CONTENT), sheet):
        rows, column = range(row, row := row + int(cells.get(f"{TABLE}number-rows-repeated", 1))), 0
        for cell in cells:
            columns = range(column, column := column + int(cell.get(f"{TABLE}number-columns-repeated", 1)))
            if cell.get(f"{OFFICE}value-type") == "float":
                shown = re.sub("[ -]", "", cell.findtext(f"{TEXT}p", ""))
                if re.fullmatch(r"0\d+", shown):
                    yield from product(rows, columns, [len(shown)])


def _ods_pads(part: IO[bytes]) -> bool:
    """Whether one of an ODS part's number formats, which stand before the body, asks for several digits."""
    for _, element in iterparse(part, ["start"]):
        if element.tag == f"{OFFICE}body":
            break
        if int(element.get(f"{NUMBER}min-integer-digits", 0)) > 1:
            return True
    return False


def _ods_rows(content: IO[bytes], sheet: str) -> Iterator[Element]:
    """Yield the sheet's rows, and clear each once it has been read."""
    current = None
    for event, element in iterparse(content, ["start", "end"]):
        if element.tag == f"{TABLE}table":
            if event == "end" and current == sheet:
                return
            current = element.get(f"{TABLE}name")
        elif event == "end" and element.tag == f"{TABLE}table-row":
            if current == sheet:
                yield element
            element.clear()
