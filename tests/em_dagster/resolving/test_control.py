import pandas as pd
import pytest

from em_dagster import InputError, match
from tests.worlds import as_labels, look_alikes, pairs, two_tables

LEFT, RIGHT, TRUTH = two_tables(range(60), range(60))
BLANK, CHANGED = set(LEFT["id"][LEFT["born"] == ""]), set(LEFT["id"][:10])  # by their dates of birth


def match_lookalikes(**threshold):
    left, right, _ = look_alikes()
    return match(left, right, encoder="none", cardinality="one-to-one", **threshold)


@pytest.fixture(scope="module")
def plain():
    return match_lookalikes()


def test_a_fixed_cut_keeps_only_the_matches_above_it(plain):
    cut = match_lookalikes(cut=0.9)
    assert cut.metrics["cut"] == 0.9 < cut.matches["probability"].min() and pairs(cut.matches) < pairs(plain.matches)


def test_a_precision_target_is_reached_with_most_matches_kept(plain):
    precise = match_lookalikes(precision=0.995)
    assert precise.metrics["estimated"]["precision"] >= 0.995 > plain.metrics["estimated"]["precision"]
    assert len(precise.matches) >= 240


def matched_under(rule, labels=None):
    """Return the left ids that are matched under a rule on the date of birth, which the right side spells otherwise."""
    right = RIGHT.assign(dob=pd.to_datetime(RIGHT["dob"]).dt.strftime("%d %b %Y"))
    right.loc[:9, "dob"] = "1 Jan 1900"
    return set(match(LEFT, right, labels=labels, encoder="none", rules={rule: [["BORN", "dob"]]}).matches["left_id"])


def test_must_not_differ_compares_normal_forms_and_allows_blanks():
    assert matched_under("must_not_differ") == set(LEFT["id"]) - (CHANGED - BLANK)


def test_must_agree_bars_blanks_too_but_yields_to_a_label():
    assert matched_under("must_agree", as_labels([("a0", "b0")])) == set(LEFT["id"]) - CHANGED - BLANK | {"a0"}


def test_a_rule_on_a_column_that_one_side_lacks_is_refused():
    with pytest.raises(InputError, match="A rule names the column 'born'"):
        match(LEFT, RIGHT, encoder="none", rules={"must_agree": "born"})


def test_the_joined_export_has_the_ignored_columns_and_runs_no_formula(tmp_path):
    match(LEFT.assign(**{"=note": "=1+1"}), RIGHT, encoder="none", ignore="=note", joined=True).write(tmp_path)
    joined = pd.read_csv(tmp_path / "joined.csv", dtype=str).set_index("left_id")
    assert joined.loc["a5", ["left_name", "right_person", "left_=note"]].tolist() == [
        LEFT["name"][5],
        RIGHT["person"][5],
        "'=1+1",
    ]


def test_a_rule_reads_a_two_digit_year_of_birth_as_past():
    left, right = (pd.DataFrame({"id": ["1"], "name": "Ada Fern", "born": day}) for day in ("1934-05-21", "21/05/34"))
    assert len(match(left, right, encoder="none", rules={"must_agree": "born"}).matches) == 1
