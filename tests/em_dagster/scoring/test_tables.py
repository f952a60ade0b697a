"""The scorer as users meet it, on tables."""

import random
from types import SimpleNamespace

import pandas as pd
import pytest

from em_dagster import InputError, match
from tests.worlds import as_labels, f1, pairs, two_tables, word

FIRMS = [
    ("1", "Otterburn Pottery", "Hexham", "01632 960 111"),
    ("2", "Gärtnerei Böhm GmbH", "Lübeck", "030 23125 222"),
    ("3", "Saffron Walk Opticians", "Derby", "01632 960 333"),
]
RETYPED = [
    ("a", "OTTERBURN POTTERY LTD", "Hexham", "01632960111"),
    ("b", "Gaertnerei Boehm", "Luebeck", "030/23125222"),
    ("c", "Saffron Walk Optician", "Derby", "01632960333"),
]
SAME = {("1", "a"), ("2", "b"), ("3", "c")}


def run(left, right, **settings):
    return match(left, right, encoder="none", **settings)


def firms(left, right, **settings):
    a = pd.DataFrame(left, columns=["id", "name", "town", "phone"])
    return run(a, pd.DataFrame(right, columns=["id", "firm", "city", "tel"]), **settings)


@pytest.fixture(scope="module")
def overlapping():
    """Two partly overlapping tables, matched with no labels."""
    left, right, truth = two_tables(range(400), range(250, 650))
    return SimpleNamespace(left=left, right=right, truth=truth, result=run(left, right, truth=as_labels(truth)))


def test_partly_overlapping_tables_are_matched_one_to_one_with_no_labels(overlapping):
    assert overlapping.result.metrics["measured"]["f1"] > 0.98
    assert overlapping.result.metrics["cardinality"] == "one-to-one"


def test_the_measured_f1_is_that_of_the_matches(overlapping):
    result = overlapping.result
    assert result.metrics["measured"]["f1"] == pytest.approx(f1(pairs(result.matches), overlapping.truth))


def test_the_estimated_precision_is_near_the_measured_one(overlapping):
    metrics = overlapping.result.metrics
    assert metrics["estimated"]["precision"] == pytest.approx(metrics["measured"]["precision"], abs=0.03)


def test_columns_with_different_headers_are_aligned(overlapping):
    expected = dict(zip(overlapping.left.columns[1:], overlapping.right.columns[1:], strict=True))
    assert dict(overlapping.result.columns[["left", "right"]].to_numpy()) == expected


def test_unrelated_records_stay_apart():
    left, right, _ = two_tables(range(400), range(400, 800))
    assert len(run(left, right).matches) <= 2


@pytest.mark.parametrize("repeated", [30, 200])
def test_auto_finds_duplicates_on_either_side(repeated):
    left, right, truth = two_tables([*range(200), *range(repeated), *range(repeated)], range(250))
    result, swapped = run(left, right), run(right, left)
    assert (result.metrics["cardinality"], swapped.metrics["cardinality"]) == ("many-to-one", "one-to-many")
    assert f1(pairs(result.matches), truth) > 0.97
    assert pairs(result.matches) == {(a, b) for b, a in pairs(swapped.matches)}
    assert run(left, right, cardinality="one-to-one").matches["right_id"].is_unique


@pytest.mark.parametrize("cardinality", ["auto", "many-to-one", "many-to-many"])
def test_labels_that_are_all_matches_do_not_make_everything_match(cardinality):
    left, right, truth = two_tables(range(400), range(250, 650))
    result = run(left, right, labels=as_labels(sorted(truth)[::3]), cardinality=cardinality)
    assert f1(pairs(result.matches), truth) > 0.98
    assert set(result.metrics["validation"]) == {"pairs", "candidate_recall", "recall"}


def test_labels_teach_what_similarity_cannot():
    """Here the edition decides, though a record's other editions look more like it than its partner does."""
    rng = random.Random(0)
    titles = [f"{word(rng)} {word(rng)}" for _ in range(300)]
    notes = [f"{word(rng)} {word(rng)} {word(rng)}" for _ in titles]
    left = pd.DataFrame({"id": map(str, range(300)), "title": titles, "edition": "first", "note": notes})
    same = left.assign(id="s" + left["id"], note=[word(rng) for _ in titles])
    right = pd.concat([same, left.assign(id="o" + left["id"], edition="second")])
    truth = {(key, "s" + key) for key in left["id"]}
    known = [str(n) for n in range(150)]
    result = run(left, right, labels=as_labels({(k, "s" + k) for k in known}, {(k, "o" + k) for k in known}))
    assert f1(pairs(run(left, right).matches), truth) < 0.7
    assert f1(pairs(result.matches), truth) > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_order_and_ids_are_no_evidence(seed):
    left, right, _ = two_tables(range(60), range(30, 90), seed)
    expected = run(left, right).matches
    shuffled = left.sample(frac=1, random_state=seed).iloc[:, ::-1]
    pd.testing.assert_frame_equal(run(shuffled, right.iloc[::-1]).matches, expected, check_exact=True)
    renamed = run(left.assign(id=left["id"].str[::-1]), right).matches
    assert {(a[::-1], b) for a, b in pairs(renamed)} == pairs(expected)


@pytest.mark.parametrize("seed", range(4))
def test_labels_always_hold(seed):
    left, right, truth = two_tables(range(60), range(30, 90), seed)
    rng = random.Random(seed)
    forced = set(zip(rng.sample(list(left["id"]), 6), rng.sample(list(right["id"]), 6), strict=True))
    banned = set(rng.sample(sorted(truth - forced), 6))
    matches = run(left, right, labels=as_labels(forced, banned), cardinality="one-to-one").matches
    assert pairs(matches[matches["decided_by"] == "label"]) == forced
    assert not pairs(matches) & banned
    assert matches["left_id"].is_unique and matches["right_id"].is_unique


def test_labels_against_the_stated_cardinality_are_refused():
    with pytest.raises(InputError, match="left record '1' several partners"):
        firms(FIRMS, RETYPED, labels=as_labels({("1", "a"), ("1", "b")}), cardinality="one-to-one")


def test_labels_with_several_partners_widen_an_inferred_cardinality():
    result = firms(FIRMS[:1], RETYPED, labels=as_labels({("1", "a"), ("1", "b")}))
    assert result.metrics["cardinality"] == "one-to-many"


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ([], [], set()),
        ([("4", "Wren Joinery", "Hull", "01632 960 900")], [("d", "Tamar Taxis", "Hull", "01632960900")], set()),
        ([("4", "Bramble Gym", "Ely", "01632 962 147")], [("d", "Bramble Gym", "Wick", "01632965830")], set()),
        ([("4", "", "", "")], [("d", "", "", "")], set()),
        ([("4", "Аптека Ромашка", "Псков", "")], [("d", "ООО Аптека Ромашка", "Псков", "")], {("4", "d")}),
        ([("4", "山田花店", "奈良", "")], [("d", "山田花店 本店", "奈良", "")], {("4", "d")}),
    ],
)
def test_a_few_rows_are_enough_to_tell_matches_from_lookalikes(left, right, expected):
    assert pairs(firms(FIRMS + left, RETYPED + right).matches) == SAME | expected


def test_one_of_several_identical_records_is_matched():
    matches = firms(FIRMS, RETYPED + [(key, *RETYPED[0][1:]) for key in "xyz"], cardinality="one-to-one").matches
    assert list(matches["left_id"]) == ["1", "2", "3"]
    assert matches["probability"][0] == pytest.approx(0.25, abs=0.01)
    assert matches["reason"][0].endswith("an identical record would do as well")


def test_model_numbers_decide():
    left = pd.DataFrame({"id": ["1", "2"], "title": ["Tolva drill DR-410 cordless", "Tolva drill DR-520 cordless"]})
    right = pd.DataFrame({"id": ["a", "b"], "name": ["Tolva DR410 Drill", "Tolva drill DR-730 cordless"]})
    assert pairs(run(left, right).matches) == {("1", "a")}


@pytest.mark.parametrize("right", [[], [("x", "", "", "")], [("x", "!!!", "", "")], [("x", "Zed", "Oban", "")]])
def test_nothing_to_match_still_gives_every_record_a_cluster(right, tmp_path):
    result = firms(FIRMS, right)
    assert result.matches.empty
    assert result.clusters["cluster_id"].nunique() == 3 + len(right)
    assert len(result.write(tmp_path)) == 8


def test_ignore_leaves_a_column_out():
    assert "phone" not in " ".join(firms(FIRMS, RETYPED, ignore=["Phone", "tel"]).matches["reason"])


def test_a_misspelt_column_to_ignore_is_refused():
    with pytest.raises(InputError, match="'fone' to ignore"):
        firms(FIRMS, RETYPED, ignore="fone")


def test_a_reason_names_the_columns():
    assert firms(FIRMS, RETYPED).matches["reason"][0].startswith("same name, town, phone")
