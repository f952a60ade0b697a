"""A large job compares fewer candidates, and finds the same."""

import pandas as pd
import pytest

from em_dagster import dedupe, match
from em_dagster.stages.candidates import compare_across, merged_shards
from em_dagster.stages.records import labelled_records, read_records
from tests.em_dagster.stages.test_shards import JOB, SHARDS, comparison_of
from tests.worlds import f1, groups, pairs, two_tables, with_duplicates


@pytest.fixture
def make_large(monkeypatch):
    return lambda: monkeypatch.setattr("em_dagster.stages.comparison.LARGE", 100)


def test_two_tables(make_large):
    left, right, truth = two_tables(range(400), range(200, 600))
    small = match(left, right, encoder="none")
    make_large()
    large = match(left, right, encoder="none")
    assert len(large.candidates) < len(small.candidates) / 2
    assert f1(pairs(large.matches), truth) > 0.98


def test_one_table(make_large):
    small = dedupe(rows := with_duplicates(400))
    make_large()
    large = dedupe(rows)
    assert len(large.candidates) < len(small.candidates) / 2
    assert f1(groups(large.clusters), groups(small.clusters)) > 0.98


def test_its_shards_add_up(make_large):
    make_large()
    left, right, _ = two_tables(range(200), range(100, 300))
    own = comparison_of(labelled_records(JOB, read_records(JOB, "left", left), read_records(JOB, "right", right), None))
    pd.testing.assert_frame_equal(compare_across(own), merged_shards([compare_across(own, shard) for shard in SHARDS]))
