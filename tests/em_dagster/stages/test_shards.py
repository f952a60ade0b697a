"""The shards of a cluster add up to what one machine computes."""

import numpy as np
import pandas as pd
import pytest

from em_dagster.config.settings import Settings
from em_dagster.stages.candidate_index import embed_sides, embed_within, search_vectors
from em_dagster.stages.candidates import compare_across, compare_within, merged_shards, rank_candidates
from em_dagster.stages.comparison import Comparison
from em_dagster.stages.context import Context
from em_dagster.stages.corpora import write_corpora
from em_dagster.stages.fields import fit_features
from em_dagster.stages.previous_model import find_previous_model
from em_dagster.stages.records import labelled_records, pooled_records, read_records
from em_dagster.storage.home import Home
from tests.worlds import SMALL_MODEL, as_labels, two_graphs, two_tables, with_duplicates

JOB, SHARDS = Settings(encoder=SMALL_MODEL), [slice(at, None, 3) for at in range(3)]


@pytest.fixture(autouse=True)
def several_batches(monkeypatch):
    monkeypatch.setattr("em_dagster.encoders.quantised.BATCH_TEXTS", 16)


def comparison_of(records):
    previous = find_previous_model(JOB, Context(Home.find()), records)
    return Comparison(JOB, records, previous, fit_features(JOB, records, previous))


def same_vectors(embed, tmp_path):
    """Each has a home, and so a cache of vectors, of its own."""
    whole = search_vectors(embed(Context(Home(tmp_path / "whole")), slice(0, None, 1)))
    split = search_vectors(*(embed(Context(Home(tmp_path / "split")), shard) for shard in SHARDS))
    np.testing.assert_array_equal(whole.embeddings.left_vectors, split.embeddings.left_vectors)
    pd.testing.assert_frame_equal(whole.pairs, split.pairs)
    return whole


@pytest.mark.parametrize("world", [two_tables(range(80), range(40, 120)), two_graphs(80)], ids=["tables", "graphs"])
def test_a_match_job(world, tmp_path):
    left, right = read_records(JOB, "left", world[0]), read_records(JOB, "right", world[1])
    own = comparison_of(labelled_records(JOB, left, right, as_labels(sorted(world[2])[:10])))
    compared = compare_across(own)
    pd.testing.assert_frame_equal(compared, merged_shards([compare_across(own, shard) for shard in SHARDS]))
    corpora = write_corpora(JOB, Context(Home.find()), own.records, own.features)
    first = rank_candidates(own, compared, corpora)
    same_vectors(
        lambda context, shard: embed_sides(JOB, context, own.records, own.previous, corpora, first, None, shard),
        tmp_path,
    )


def test_a_dedupe_job(tmp_path):
    own = comparison_of(pooled_records(JOB, {"rows": read_records(JOB, "left", with_duplicates(40))}, None))
    corpora = write_corpora(JOB, Context(Home.find()), own.records, own.features)
    dense = same_vectors(lambda context, shard: embed_within(JOB, context, corpora, shard), tmp_path)
    split = merged_shards([compare_within(own, dense, shard) for shard in SHARDS])
    pd.testing.assert_frame_equal(compare_within(own, dense), split)
