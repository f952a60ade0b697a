import csv
import io

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from em_dagster.core.spreadsheets import escaped, unescaped, write_csv


@given(st.text("'=+-@\t1.a"))
@settings(derandomize=True, database=None)
def test_escaping_round_trips_and_leaves_no_formula(cell):
    assert unescaped(escaped(cell)) == cell
    assert not escaped(cell).startswith(("=", "@", "\t"))


def test_plain_numbers_are_not_escaped():
    assert [escaped(cell) for cell in ("-5", "+44", "-1+1")] == ["-5", "+44", "'-1+1"]


@given(st.lists(st.tuples(st.text("'=-1,\"\r\né"), st.floats() | st.integers(-99, 99).map(lambda n: n / 20_000))))
@settings(derandomize=True, database=None, deadline=None)
def test_a_table_is_written_as_the_csv_module_writes_it(tmp_path_factory, rows):
    path, expected = tmp_path_factory.getbasetemp() / "table.csv", io.StringIO()
    write_csv(pd.DataFrame(rows, columns=["text", "number"]).astype({"number": float}), path)
    csv.writer(expected).writerows([("text", "number"), *((escaped(text), f"{number:.4f}") for text, number in rows)])
    assert path.read_bytes().decode() == expected.getvalue()
