"""Numbers keep the leading zeros that they show. The workbooks beside this file were saved by LibreOffice 7.4."""

import zipfile
from pathlib import Path

import pytest

from em_dagster.reading.sheets import sheet_rows

BOOKS = Path(__file__).with_name("workbooks")
SUFFIXES = ["xlsx", "xls", "ods"]


def filled(path, sheet=None):
    (rows,) = sheet_rows(path, sheet)
    return {line: ",".join(cells) for line, cells in zip(rows.lines, rows.cells.to_pylist(), strict=True) if any(cells)}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_only_whole_numbers_in_a_padding_format_get_zeros(suffix):
    # Row 5 has merged cells, a comment and equal neighbours, and row 9 a formula. The price is in the format 000.00.
    assert filled(BOOKS / f"zeros.{suffix}") == {
        2: ",,id,zip,again,ssn,plain,price",
        5: ",,00007,00501,00501,001234567,501,1.5",
        6: ",,00008,2.5,-3,x,7,12",
        9: ",,00009,00502,00000,123456789,,3",
    }
    assert filled(BOOKS / f"zeros.{suffix}", "Lists") == {1: "001,2"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_format_gives_the_same_digits_in_each_kind_of_workbook(suffix):
    sevens = {
        "00000": "00007",
        r"00000\-0000": "000000007",
        "000 000": "000007",
        "#0000": "0007",
        '"K"0000': "7",
        "00000;@": "00007",
        "[$-409]00000": "00007",
        "00%": "7",
        r"00\.00\.00": "7",
        "0000_ ": "0007",
        '00000"-"0': "000007",
    }
    assert dict(zip(sevens, filled(BOOKS / f"formats.{suffix}")[2].split(","), strict=True)) == sevens


def test_an_ods_row_that_is_stored_once_is_padded_each_time(tmp_path):
    with zipfile.ZipFile(BOOKS / "zeros.ods") as book, zipfile.ZipFile(tmp_path / "a.ods", "w") as copy:
        for name in book.namelist():
            repeated = b'<table:table-row table:number-rows-repeated="2" '
            copy.writestr(name, book.read(name).replace(b"<table:table-row ", repeated, 1))
    assert filled(tmp_path / "a.ods", "Lists") == {1: "001,2", 2: "001,2"}
