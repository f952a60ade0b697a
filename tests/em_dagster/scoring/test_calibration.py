"""Look-alikes stay apart, and the probabilities and the estimates are calibrated."""

import numpy as np
import pandas as pd
import pytest

from em_dagster import dedupe, match
from tests.lookalikes import colleagues, households, in_two, shown, variants

WORLDS = pytest.mark.parametrize("world", [households, colleagues, variants])


def implied(*keys):
    """Count the pairs of rows that are equal in all the keys."""
    sizes = pd.concat(keys, axis=1).value_counts()
    return (sizes * (sizes - 1) // 2).sum()


def quality(result, rows):
    """Return the precision and recall of all the pairs that the clusters imply."""
    found, true = result.clusters.set_index("id")["cluster_id"], rows.set_index("id")["thing"]
    return implied(found, true) / implied(found), implied(found, true) / implied(true)


def check_calibrated(result, rows):
    thing, pairs = rows.set_index("id")["thing"], result.candidates
    true = thing[pairs["left_id"]].to_numpy() == thing[pairs["right_id"]].to_numpy()
    assert true[pairs["probability"] > 0.9].mean() > 0.98
    assert true[pairs["probability"] < 0.1].mean() < 0.01
    assert pairs["probability"].sum() == pytest.approx(true.sum(), rel=0.15)


@WORLDS
@pytest.mark.parametrize("seed", range(2))
def test_deduplication_is_accurate_and_its_estimates_are_calibrated(world, seed):
    rows = world(seed=seed)
    result = dedupe(shown(rows))
    precision, recall = quality(result, rows)
    assert precision > 0.96 and recall > 0.94
    assert result.metrics["estimated"]["precision"] == pytest.approx(precision, abs=0.05)
    assert result.metrics["estimated"]["recall"] == pytest.approx(recall, abs=0.06)
    check_calibrated(result, rows)


@WORLDS
def test_a_record_without_a_partner_does_not_take_a_lookalike(world):
    rows = world()
    (left, right), thing = in_two(rows), rows.set_index("id")["thing"]
    result = match(shown(left), shown(right), encoder="none")
    true = thing[result.matches["left_id"]].to_numpy() == thing[result.matches["right_id"]].to_numpy()
    assert true.mean() > 0.94 and true.sum() > 0.94 * len(left.merge(right, on="thing"))
    assert result.metrics["estimated"]["precision"] == pytest.approx(true.mean(), abs=0.05)
    assert result.metrics["cardinality"] == "one-to-one"
    check_calibrated(result, rows)


@WORLDS
def test_bookkeeping_columns_are_noise_and_change_nothing(world):
    rows, rng = world(), np.random.default_rng(0)
    junk = shown(rows).assign(
        line=np.arange(1, len(rows) + 1),
        key=[f"K-{number}" for number in 10**5 + rng.permutation(len(rows))],
        edited=(np.datetime64("2024-01-01T00:00:01") + rng.integers(10**7, size=len(rows))).astype(str),
        desk=rng.choice(["north", "south", "web"], len(rows)),
    )
    result = dedupe(junk)
    assert result.metrics["noise"] == ["line", "key", "edited", "desk"]
    assert quality(result, rows) == pytest.approx(quality(dedupe(shown(rows)), rows), abs=0.01)


@WORLDS
def test_types_are_inferred_without_meaningful_headers(world):
    rows = world()
    table = shown(rows).set_index("id").iloc[:, ::-1]
    result = dedupe(table.set_axis([f"x{at}" for at in range(table.shape[1])], axis=1))
    assert min(quality(result, rows)) > 0.93


def test_a_precision_that_is_asked_for_is_that_of_all_implied_pairs():
    rows = households(seed=3)
    rows["first"] = rows["first"].mask(np.arange(len(rows)) % 4 == 0, "")
    usual, strict = (dedupe(shown(rows), precision=asked) for asked in (None, 0.99))
    assert quality(usual, rows)[0] < 0.97 < quality(strict, rows)[0]
    assert strict.metrics["estimated"]["precision"] >= 0.99


def test_a_few_true_duplicates_are_matched_among_many_lookalikes():
    left, right = in_two(rows := households())
    twice = left[left["thing"].isin(right["thing"])][:2].assign(id=["again1", "again2"], zip="")
    result = match(shown(pd.concat([left, twice])), shown(right), encoder="none")
    partner = result.matches.set_index("left_id")["right_id"]
    assert list(rows.set_index("id")["thing"][partner[twice["id"]]]) == list(twice["thing"])
    assert partner.duplicated().sum() == 2 and result.metrics["cardinality"] == "many-to-one"


def test_a_monthly_series_is_not_one_payment():
    payees = colleagues(40)["employer"].unique()
    rows = [
        (payee, f"2025-{month:02}-08", f"{90 + 7 * n}.50") for n, payee in enumerate(payees) for month in range(1, 7)
    ]
    twice = [(payee.upper(), day, amount) for payee, day, amount in rows[::30]]
    result = dedupe(pd.DataFrame(rows + twice, columns=["payee", "paid", "amount"]))
    assert result.metrics["counts"]["clusters"] == len(rows)


def test_a_tidy_list_of_like_names_has_no_duplicates():
    names = [
        f"{town} {sport} Club {team}"
        for town in households(40)["last"].unique()
        for sport in ("Rugby", "Lawn Tennis")
        for team in ("Senior Men", "Junior Girls", "Veterans")
    ]
    assert dedupe(pd.DataFrame({"club": names})).matches.empty


def made_up_words(rng, words=1):
    return " ".join("".join(rng.choice(list("abcdefghiklmnoprstuvw"), 8)) for _ in range(words))


@pytest.mark.parametrize("header", ["name", "company"])
def test_firms_in_one_trade_are_not_the_duplicates_of_a_tidy_list(header):
    rng = np.random.default_rng(1)
    trades = [made_up_words(rng, 6).split() for _ in range(25)]
    firms = [(f"{made_up_words(rng)} ltd", trades[rng.integers(25)]) for _ in range(100)]
    rows = [(name, " ".join(rng.choice(trade, rng.integers(1, 5), False))) for name, trade in firms + firms[:10]]
    found = dedupe(pd.DataFrame(rows, columns=[header, "trades"]).assign(id=range(110))).matches
    assert sorted(found["left_id"] % 100) == sorted(found["right_id"] % 100) == list(range(10))


def test_the_same_title_and_author_in_another_year_is_another_paper():
    rng, people = np.random.default_rng(0), households(200)
    authors = (people["first"] + " " + people["last"]).unique()[:300]
    papers = [(made_up_words(rng, 5), author, rng.integers(1995, 2015)) for author in authors]
    columns = [(title, author, year + later) for title, author, year in papers[:20] for later in (1, 2, 3)]
    result = dedupe(pd.DataFrame(papers + columns + papers[30:45], columns=["title", "authors", "year"]))
    assert result.metrics["counts"]["clusters"] == len(papers + columns)
