import pandas as pd
import pytest

from em_dagster.config.matching import Reading, Rules
from em_dagster.reading.sources import read_source
from em_dagster.scoring.rules import BoundRules, resolved


def decided(rule, column, rows):
    """Return the rule's decision on each row of a left and a right value, with -1 for none."""
    left, right = (
        read_source(pd.DataFrame({"id": range(len(rows)), column: values}), "left", Reading())
        for values in zip(*rows, strict=True)
    )
    ids = [str(row) for row in range(len(rows))]
    pairs = pd.DataFrame({"left": pd.Index(left.ids).get_indexer(ids), "right": pd.Index(right.ids).get_indexer(ids)})
    bound = BoundRules(resolved(Rules(**{rule: [column]}), left, right), left, right)
    return pd.Series(bound.decided(pairs)).fillna(-1).tolist()


@pytest.mark.parametrize(
    ("rule", "equal", "unequal"), [("must_agree", -1, 0), ("must_not_differ", -1, 0), ("must_match", 1, -1)]
)
def test_rules_read_the_months_of_other_languages(rule, equal, unequal):
    same = [
        ("3 März 1980", "1980-03-03"),
        ("1er août 1975", "August 1, 1975"),
        ("21 de mayo de 1934", "21. Mai 34"),
        ("5 октября 1990", "05/10/1990"),
    ]
    other = [("3 März 1981", "3 mai 1981"), ("4 März 1982 14:30", "4 März 1982 15:00")]
    assert decided(rule, "born", same + other) == [equal] * len(same) + [unequal] * len(other)


def test_a_code_that_looks_like_a_date_stays_a_code():
    rows = [("12-OUT-34", "12-OKT-34"), ("12-KLM-34", "12 klm 34"), ("56-XYZ-78", "56-XYW-78")]
    assert decided("must_match", "plate", rows) == [-1, 1, -1]
