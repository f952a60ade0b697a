"""What must not change a result, on seeded tables and graphs."""

import numpy as np
import pandas as pd
import pytest

from em_dagster import dedupe, match
from em_dagster.blocking import search
from em_dagster.comparing import fitted, tokens
from em_dagster.core import compiled
from em_dagster.scoring import deduplication, linear, weights
from tests.worlds import f1, groups, pairs, two_graphs, two_tables, with_duplicates


def world(kind, seed):
    if kind == "graphs":
        return two_graphs(120, seed=seed)
    return two_tables([*range(80), *range(40, 70)] if kind == "many-to-one" else range(80), range(40, 120), seed)


@pytest.mark.parametrize("kind", ["one-to-one", "many-to-one", "graphs"])
@pytest.mark.parametrize("seed", range(2))
def test_swapping_the_sides_mirrors_the_result(kind, seed):
    left, right, _ = world(kind, seed)
    there, back = match(left, right, encoder="none"), match(right, left, encoder="none")
    assert pairs(there.matches) == {(b, a) for a, b in pairs(back.matches)}
    assert there.metrics["cardinality"].split("-") == back.metrics["cardinality"].split("-")[::-1]


@pytest.mark.parametrize("seed", range(2))
def test_renaming_the_entities_of_a_graph_changes_no_match(seed):
    left, right, _ = world("graphs", seed)
    names = {f"l:{n}": f"x:{new}" for n, new in enumerate(np.random.default_rng(seed).permutation(120))}
    renamed = match(left.map(lambda cell: names.get(cell, cell)), right, encoder="none")
    assert pairs(renamed.matches) == {(names[a], b) for a, b in pairs(match(left, right, encoder="none").matches)}


def test_parts_and_threads_change_nothing(monkeypatch):
    left, right, _ = world("one-to-one", 0)
    whole = match(left, right, encoder="none")
    for module in (compiled, tokens):
        monkeypatch.setattr(module, "PART", 300)
    split = match(left, right, encoder="none")
    assert pairs(split.matches) == pairs(whole.matches)
    pd.testing.assert_frame_equal(
        *(r.candidates.set_index(["left_id", "right_id"]).sort_index().iloc[:, 2:] for r in (whole, split))
    )


def test_the_sampling_and_pruning_of_large_jobs_keep_the_result(monkeypatch):
    rows, (left, right, truth) = with_duplicates(400), two_tables(range(400), range(200, 600))
    small = dedupe(rows)
    for module, name, value in (
        (fitted, "MANY_RECORDS", 100),
        (fitted, "ENOUGH_RULES", 1),
        (search, "POSTINGS", 20),
        (weights, "MOST_FITTED", 1500),
        (deduplication, "ALL_KEPT", 100),
        (linear, "MOST_FITTED", 2000),
    ):
        monkeypatch.setattr(module, name, value)
    large = dedupe(rows)
    assert len(large.candidates) < len(small.candidates) / 2
    assert f1(groups(large.clusters), groups(small.clusters)) > 0.98
    assert f1(pairs(match(left, right, encoder="none").matches), truth) > 0.98
