import pandas as pd
import pytest

from em_dagster import InputError, match
from tests.worlds import as_labels, look_alikes, pairs, two_tables

LEFT, RIGHT, TRUTH = two_tables(range(60), range(60))


def test_a_fixed_cut_and_a_precision_target():
    left, right, _ = look_alikes()
    plain, cut, precise = (
        match(left, right, encoder="none", cardinality="one-to-one", **more)
        for more in ({}, {"cut": 0.9}, {"precision": 0.995})
    )
    assert cut.metrics["cut"] == 0.9 < cut.matches["probability"].min() and pairs(cut.matches) < pairs(plain.matches)
    assert precise.metrics["estimated"]["precision"] >= 0.995 > plain.metrics["estimated"]["precision"]
    assert len(precise.matches) >= 240


def test_rules_in_normal_form_with_labels_above_them():
    right = RIGHT.assign(dob=pd.to_datetime(RIGHT["dob"]).dt.strftime("%d %b %Y"))
    right.loc[:9, "dob"] = "1 Jan 1900"
    blank, changed = set(LEFT["id"][LEFT["born"] == ""]), set(LEFT["id"][:10])

    def matched(rule, labels=None):
        return set(
            match(LEFT, right, labels=labels, encoder="none", rules={rule: [["BORN", "dob"]]}).matches["left_id"]
        )

    assert matched("must_not_differ") == set(LEFT["id"]) - (changed - blank)
    assert matched("must_agree", as_labels([("a0", "b0")])) == set(LEFT["id"]) - changed - blank | {"a0"}
    with pytest.raises(InputError, match="A rule names the column 'born'"):
        match(LEFT, right, encoder="none", rules={"must_agree": "born"})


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
