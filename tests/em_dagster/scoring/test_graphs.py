"""The scorer as users meet it, on graphs."""

import pandas as pd
import pytest

from em_dagster import match
from tests.worlds import EXAMPLES, SMALL_MODEL, as_labels, f1, pairs, two_graphs

PLACES = EXAMPLES / "places"
PLACE_FILES = PLACES / "english.ttl", PLACES / "german.ttl"
COLUMNS = ["subject", "predicate", "object"]


def run(left, right, **settings):
    return match(left, right, **{"encoder": "none", **settings})


@pytest.fixture(scope="module")
def partly_overlapping():
    left, right, truth = two_graphs(missing=range(40))
    return run(left, right), truth


def test_neighbours_align_what_names_cannot(partly_overlapping):
    result, truth = partly_overlapping
    assert f1(pairs(result.matches), truth) > 0.95


def test_entities_without_a_partner_stay_unmatched(partly_overlapping):
    result, _ = partly_overlapping
    assert result.matches["left_id"].isin([f"l:{n}" for n in range(40)]).sum() <= 2


def test_relations_are_aligned_with_their_direction(partly_overlapping):
    result, _ = partly_overlapping
    best = result.tables["relations"].head(4)[["left_relation", "right_relation", "inverse"]].to_numpy().tolist()
    assert sorted(best) == [["verb0", "inverse0", True], *([f"verb{n}", f"other{n}", False] for n in (1, 2, 3))]


@pytest.fixture(scope="module")
def nameless():
    """The left graph and the result, for two graphs with no name in common and a quarter of the pairs labelled."""
    left, right, truth = two_graphs(named=0)
    return left, run(left, right, labels=as_labels(sorted(truth)[::4]), truth=as_labels(truth))


def test_structure_and_labels_align_graphs_without_names(nameless):
    _, result = nameless
    assert result.metrics["measured"]["pairs"] == 225
    assert result.metrics["measured"]["against_whole_source"]["hits_at_1"] > 0.95


def test_a_reason_names_the_matched_neighbours(nameless):
    left, result = nameless
    first = result.matches[result.matches["decided_by"] == "model"].iloc[0]
    names = dict(left[left["predicate"] == "label"][["subject", "object"]].to_numpy())
    touching = left[(left["subject"] == first.left_id) | (left["object"] == first.left_id)]
    neighbours = {names.get(key) for key in [*touching["subject"], *touching["object"]]}
    assert set(first.reason.split("agree: ")[1].split(";")[0].split(", ")) <= neighbours


def test_unrelated_graphs_stay_apart():
    assert len(run(two_graphs(seed=1)[0], two_graphs(seed=2)[1]).matches) <= 3


def test_file_order_changes_nothing():
    left, right, _ = two_graphs(80)
    shuffled = run(left.sample(frac=1, random_state=0), right.iloc[::-1])
    pd.testing.assert_frame_equal(shuffled.candidates, run(left, right).candidates, check_exact=True)


def test_a_hub_does_not_join_its_leaves_to_each_other():
    left, right, truth = two_graphs(2000, named=0.8)
    hubs = [[("l:0", "lists", f"l:{n}") for n in range(1, 2000)], [("r:0", "has", f"r:{n}") for n in range(1, 2000)]]
    result = run(
        *(pd.concat([side, pd.DataFrame(hub, columns=COLUMNS)]) for side, hub in zip((left, right), hubs, strict=True))
    )
    assert f1(pairs(result.matches), truth) > 0.98
    assert len(result.candidates) < 2000 * 30


def test_a_side_with_no_edges_matches_by_name():
    left, right, truth = two_graphs(100, named=1)
    assert pairs(run(left[left["predicate"] == "label"], right).matches) == truth


def test_literals_count_when_names_are_opaque():
    def graph(prefix, predicate):
        rows = [
            (f"urn:{prefix}:{prefix}{7 * n + len(predicate)}", predicate, f"978-0-{n * 7919 + 100000}")
            for n in range(50)
        ]
        return pd.DataFrame(rows, columns=COLUMNS)

    left, right = graph("x", "isbn"), graph("y", "number")
    assert pairs(run(left, right).matches) == set(zip(left["subject"], right["subject"], strict=True))


def test_a_table_against_a_graph_uses_the_neighbours_names(write):
    graph = """@prefix : <http://x.example/> .
    :t1 a :Town ; :name "Newport" ; :county :Shropshire . :t2 a :Town ; :name "Newport" ; :county :Pembrokeshire .
    :t3 a :Town ; :name "Ludlow" ; :county :Shropshire ."""
    table = pd.DataFrame({"id": ["1", "2"], "town": ["Newport", "Ludlow"], "shire": ["Pembrokeshire", "Shropshire"]})
    result = run(table, write("g.ttl", graph), type="Town")
    assert pairs(result.matches) == {("1", "http://x.example/t2"), ("2", "http://x.example/t3")}
    assert len(result.clusters) == 5


def test_of_several_languages_the_shared_one_is_compared(write):
    left = '<urn:a> <urn:label> "Cologne"@en, "Köln"@de, "Colonia Agrippina"@la, "Кёльн на Рейне"@ru .'
    result = run(write("a.ttl", left), write("b.ttl", '<urn:b> <urn:label> "Köln"@de .'))
    assert list(result.matches["reason"]) == ["same name"]


def test_the_bundled_example_is_aligned():
    measured = run(*PLACE_FILES, truth=PLACES / "truth.ttl").metrics["measured"]
    assert measured["precision"] == 1 and measured["recall"] > 0.9


def test_a_type_restricts_the_matches_the_clusters_and_the_truth():
    countries = run(*PLACE_FILES, left_type="Country", right_type="Staat", truth=PLACES / "truth.ttl")
    assert (len(countries.matches), len(countries.clusters)) == (6, 12)
    assert (countries.metrics["measured"]["pairs"], countries.metrics["measured"]["recall"]) == (6, 1)


def test_an_encoder_embeds_walk_corpora():
    left, right, truth = two_graphs(60, named=0.7)
    result = run(left, right, encoder=SMALL_MODEL, scheme="walks", walks={"count": 3})
    assert result.metrics["counts"]["embedded"] == 120
    assert f1(pairs(result.matches), truth) > 0.95
