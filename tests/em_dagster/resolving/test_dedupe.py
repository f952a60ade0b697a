import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_dagster import InputError, dedupe
from em_dagster.evaluation.clusters import cluster_quality
from em_dagster.resolving.linkage import agglomerate
from tests.worlds import SMALL_MODEL, as_labels, groups, people, with_duplicates

ROWS = with_duplicates()
TRUE = groups(ROWS.assign(cluster_id=ROWS["id"].str.split("-").str[0]))
TRUTH = as_labels((a, b) for ids in TRUE for a, b in zip(sorted(ids), sorted(ids)[1:], strict=False))


@pytest.fixture(scope="module")
def result():
    return dedupe(ROWS, truth=TRUTH)


def test_one_source_is_clustered_as_the_truth_has_it(result):
    assert groups(result.clusters) == TRUE and sorted(result.clusters["id"]) == sorted(ROWS["id"])
    assert result.metrics["measured"]["f1"] == result.metrics["measured"]["b_cubed"]["f1"] == 1


def test_the_order_of_rows_and_columns_changes_nothing(result):
    pd.testing.assert_frame_equal(dedupe(ROWS[::-1][ROWS.columns[::-1]]).clusters, result.clusters)


def test_an_encoder_adds_its_evidence_and_keeps_the_clusters_right():
    result = dedupe(ROWS[:60], encoder=SMALL_MODEL)
    assert "meaning" in result.candidates and groups(result.clusters) == {g for g in TRUE if g <= set(ROWS["id"][:60])}


@pytest.mark.parametrize("count", [0, 1, 2, 300])
def test_unrelated_records_stay_apart(count, tmp_path):
    result = dedupe(pd.DataFrame(people(count), columns=["name", "street", "town", "born"]), merged=True, joined=True)
    assert result.clusters["cluster_id"].nunique() == count
    result.write(tmp_path)


def test_identical_rows_cost_no_more_than_others_and_empty_ones_are_not_alike():
    rows = pd.DataFrame({"id": range(3002), "name": ["Wren Joinery"] * 3000 + [""] * 2})
    result = dedupe(rows)
    assert sorted(result.clusters["cluster_id"].value_counts()) == [1, 1, 3000] and len(result.candidates) < 60_000


@pytest.fixture
def sources():
    """Three sources with different headers, in which one person has the same id."""
    person, copy = (ROWS["id"].str.split("-").str[at] for at in (0, 1))
    crm, shop, mail = (ROWS[copy == turn].assign(id=person) for turn in "012")
    shop = shop.set_axis(["id", "who", "address", "city", "dob"], axis=1)
    return {"crm": crm, "shop": shop, "mail": mail.rename(columns=str.upper)}


def test_sources_with_their_own_headers_and_ids_are_pooled(sources):
    result = dedupe(sources, merged=True, joined=True)
    assert (result.clusters.groupby("id")["cluster_id"].nunique() == 1).all()
    assert list(result.tables["merged"]) == ["cluster_id", "records", "name", "street", "town", "born"]
    assert len(result.tables["merged"]) == 120 and {"who", "NAME"} < set(result.tables["joined"])


def test_a_label_must_name_the_source_of_an_id_that_several_have(sources):
    label = {"left_id": ["3"], "right_id": ["3"], "label": [0], "left_source": ["shop"], "right_source": ["crm"]}
    named = dedupe(sources, labels=pd.DataFrame(label)).clusters.set_index(["source", "id"])["cluster_id"]
    assert named["shop", "3"] != named["crm", "3"]
    with pytest.raises(InputError, match="several sources have the id '3'"):
        dedupe(sources, labels=pd.DataFrame(label).drop(columns="left_source"))


def test_one_per_source_keeps_a_sources_records_in_different_clusters():
    clusters = dedupe([ROWS, ROWS], one_per_source=True).clusters
    assert not clusters.duplicated(["source", "cluster_id"]).any()
    assert clusters["cluster_id"].nunique() < 1.1 * len(ROWS)


@settings(derandomize=True, max_examples=8, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), max_size=12), st.randoms())
def test_consistent_labels_always_hold(asked, rng):
    ids, side = list(ROWS["id"][:30]), [rng.randrange(3) for _ in range(30)]
    same = {(ids[min(pair)], ids[max(pair)]): side[pair[0]] == side[pair[1]] for pair in asked if pair[0] != pair[1]}
    labels = as_labels([pair for pair in same if same[pair]], [pair for pair in same if not same[pair]])
    cluster = dedupe(ROWS[:30], labels=labels).clusters.set_index("id")["cluster_id"]
    assert {(a, b): cluster[a] == cluster[b] for a, b in same} == same


def test_contradictory_labels_are_named():
    with pytest.raises(InputError, match=r"contradict each other: (1-0 = 2-0 = 3-0|3-0 = 2-0 = 1-0), but"):
        dedupe(ROWS, labels=as_labels([("1-0", "2-0"), ("3-0", "2-0")], [("1-0", "3-0")]))


def test_a_blank_record_does_not_bridge_a_rule():
    rows = pd.DataFrame({"id": list("abc"), "name": "Wren Joinery, 4 Mill Lane, Hereford", "vat": ["1", "", "2"]})
    assert groups(dedupe(rows).clusters) == {frozenset("abc")}
    assert groups(dedupe(rows, rules={"must_not_differ": "VAT"}).clusters) in ({frozenset("ab")}, {frozenset("bc")})
    assert not groups(dedupe(rows, rules={"must_agree": "vat"}).clusters)


def test_a_merged_record_takes_its_whole_address_from_one_record():
    homes = [("8 Tenter Lane", "Sheffield", "S3 8GH"), ("63 Canal Wharf", "Manchester", "M4 6DE")]
    rows = pd.DataFrame(homes, columns=["street", "town", "postcode"]).assign(name="Priya Raman", id=["a", "b"])
    merged = dedupe(rows, labels=pd.DataFrame({"left_id": ["a"], "right_id": ["b"]}), merged=True).tables["merged"]
    assert [*merged[["street", "town", "postcode"]].itertuples(index=False)] == [homes[1]]


def test_a_merged_record_has_the_commonest_value_and_then_the_longest():
    rows = pd.DataFrame(
        {"name": ["Wren Joinery", "Wren Joinery", "Wren Joinery Ltd"], "town": ["York", "", "York, UK"]}
    )
    assert dedupe(rows, merged=True, cut=0.05).tables["merged"].iloc[0, 1:].tolist() == [3, "Wren Joinery", "York, UK"]


def test_one_stray_link_does_not_chain_two_clusters():
    def probability(left, right):
        return np.where((left // 4 == right // 4) | ((left == 3) & (right == 4)), 0.9, 0.01)

    links = pd.DataFrame({"left": range(7), "right": range(1, 8), "probability": [0.9] * 3 + [0.8] + [0.9] * 3})
    assert pd.factorize(agglomerate(np.arange(8), links, probability, 0.35))[0].tolist() == [0] * 4 + [1] * 4


def test_cluster_quality_has_the_pairwise_and_b_cubed_figures():
    found = cluster_quality(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]))
    assert (found["precision"], found["recall"]) == (1 / 3, 1 / 2)
    assert (found["b_cubed"]["precision"], found["b_cubed"]["recall"]) == pytest.approx((2 / 3, 3 / 4))


def test_dedupe_refuses_a_cardinality():
    with pytest.raises(InputError, match="cardinality is a setting of match jobs"):
        dedupe(ROWS, cardinality="one-to-one")
