from hypothesis import given, settings
from hypothesis import strategies as st

from em_dagster.core.spreadsheets import escaped, unescaped


@given(st.text("'=+-@\t1.a"))
@settings(derandomize=True, database=None)
def test_escaping_round_trips_and_leaves_no_formula(cell):
    assert unescaped(escaped(cell)) == cell
    assert not escaped(cell).startswith(("=", "@", "\t"))


def test_plain_numbers_are_not_escaped():
    assert [escaped(cell) for cell in ("-5", "+44", "-1+1")] == ["-5", "+44", "'-1+1"]
