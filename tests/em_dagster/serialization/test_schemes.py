"""Each expected string is worked out from section 2.3 and Table 1 of Yin et al."""

import pandas as pd
import pytest

from em_dagster import match
from em_dagster.config.encoders import Embedding, Walks
from em_dagster.config.matching import Reading
from em_dagster.encoders.validation import mean_reciprocal_rank
from em_dagster.evaluation.protocols import with_hard_negatives
from em_dagster.reading.labels import read_labels
from em_dagster.reading.sources import read_source
from em_dagster.serialization import schemes
from em_dagster.serialization.corpus import serialize
from em_dagster.stages.scheme_choice import compare_schemes
from em_dagster.text.terms import terms_of
from tests.worlds import SMALL_MODEL, as_labels, pairs, two_tables

TABLE = "id,name,phone,fax,notes\n1,Café Wren,(123)456-7890,,secret\n2,,,,\n"
NESTED = """[{"id": 1, "title": "Kettle", "maker": {"name": "Tolva", "seat": null}, "sizes": ["1 l", "2 l"],
  "parts": [{"code": "KX-20045"}, {"code": "B"}]}, {"id": 2, "year": 2001}]"""


def texts(source, scheme):
    corpus = serialize(read_source(source, "left", Reading(ignore=("notes",))), scheme, Walks())
    return dict(zip(corpus["id"], corpus["text"], strict=True))


@pytest.mark.parametrize(
    ("scheme", "text"),
    [
        ("fixed", "[COL] name [VAL] Café Wren [COL] phone [VAL] (123)456-7890 [COL] fax [VAL] NULL"),
        ("valid", "[COL] name [VAL] Café Wren [COL] phone [VAL] (123)456-7890"),
        ("plain", "name Café Wren phone (123)456-7890"),
        ("span", "[COL] name [VAL] Café Wren [COL] phone [VAL] (123) 456 - [LAST] 7890 [/LAST] [COL] fax [VAL] NULL"),
        ("json", '{"name": "Café Wren", "phone": "(123)456-7890"}'),
    ],
)
def test_each_scheme_writes_a_tables_record(write, scheme, text):
    assert texts(write("a.csv", TABLE), scheme) == {"1": text, "2": ""}


@pytest.mark.parametrize(
    ("scheme", "text"),
    [
        (
            "fixed",
            "[COL] title [VAL] Kettle [COL] maker [VAL] [COL] name [VAL] Tolva [COL] seat [VAL] NULL "
            "[COL] sizes [VAL] 1 l, 2 l [COL] parts [VAL] [COL] code [VAL] KX-20045, [COL] code [VAL] B "
            "[COL] year [VAL] NULL",
        ),
        ("plain", "title Kettle maker name Tolva sizes 1 l, 2 l parts code KX-20045, code B"),
        (
            "json",
            '{"title": "Kettle", "maker": {"name": "Tolva"}, "sizes": ["1 l", "2 l"], '
            '"parts": [{"code": "KX-20045"}, {"code": "B"}]}',
        ),
    ],
)
def test_each_scheme_writes_nesting_and_lists(write, scheme, text):
    assert texts(write("a.json", NESTED), scheme)["1"] == text


def test_span_typing_marks_identifiers():
    marked = schemes.span_typed({"model": "KX-20045 or K2, cordless", "tel": "310/246-1501"})
    assert (
        marked == "[COL] model [VAL] [ID] KX-20045 [/ID] or K2, cordless [COL] tel [VAL] 310 246 - [LAST] 1501 [/LAST]"
    )


def test_random_order_is_drawn_once_for_each_record():
    records = [{"a": str(n), "b": "x", "c": None, "d": "y"} for n in range(30)]
    written = [schemes.shuffled(record, 0) for record in records]
    assert written == [schemes.shuffled(dict(reversed(record.items())), 0) for record in records]
    assert len({text.index("[COL] a") for text in written}) > 2
    assert sorted(f"{written[0]} ".split("[COL] ")) == sorted(f"{schemes.fixed(records[0])} ".split("[COL] "))


def test_pairwise_writes_each_column_once_with_both_values():
    text = schemes.pairwise({"name": "Wren", "town": "Ely"}, {"name": "Wren Ltd", "tel": "5"})
    assert text == "[COL] name [VAL] Wren, Wren Ltd [COL] town [VAL] Ely, NULL [COL] tel [VAL] NULL, 5"


def test_a_graph_entity_has_its_own_attributes_only():
    rows = [("a", "label", "Ada"), ("a", "tag", "x"), ("a", "tag", "y"), ("b", "born", "1815")]
    assert texts(pd.DataFrame(rows, columns=list("spo")), "fixed")["a"] == "[COL] name [VAL] Ada [COL] tag [VAL] x, y"


@pytest.fixture(scope="module")
def world():
    left, right, truth = two_tables(range(70), range(70))
    a, b = read_source(left, "left", Reading()), read_source(right, "right", Reading())
    return a, b, terms_of(a, b), read_labels(as_labels(truth), a, b)


@pytest.fixture(scope="module")
def ranked(world):
    *_, terms, labels = world
    return with_hard_negatives(terms, labels.matches.head(5), labels.matches)


def test_each_match_is_ranked_among_ten_non_matches(ranked):
    assert ranked.groupby("query")["label"].agg(["size", "sum"]).to_numpy().tolist() == [[11, 1]] * 5
    assert not ranked.duplicated(["query", "right"]).any()


def test_mrr_is_one_for_perfect_scores_and_takes_the_mean_rank_of_ties(ranked):
    assert mean_reciprocal_rank(ranked, ranked["label"].to_numpy()) == 1
    assert mean_reciprocal_rank(ranked, ranked["label"].to_numpy() * 0) == pytest.approx(1 / 6)


def test_auto_passes_over_a_scheme_that_loses_the_evidence(world):
    table = compare_schemes(*world, Walks(count=1), Embedding(encoder=SMALL_MODEL), None)
    assert len(table) == 8
    assert table["mrr"][0] > 0.9
    assert table["scheme"].iloc[-1] == "walks"  # one sampled column of four


def test_a_job_uses_and_names_its_scheme():
    left, right, truth = two_tables(range(10), range(10))
    result = match(left, right, encoder=SMALL_MODEL, scheme="json")
    assert (result.metrics["scheme"], pairs(result.matches)) == ("json", truth)
