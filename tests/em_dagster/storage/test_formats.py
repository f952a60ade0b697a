import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from em_dagster.config.matching import Reading
from em_dagster.core.strings import arrow, categorical, column_of
from em_dagster.reading.sources import read_source
from em_dagster.scoring.boosted import Boosted
from em_dagster.scoring.linear import Linear
from em_dagster.storage import formats, frames
from em_dagster.text.terms import Terms, terms_of
from tests.worlds import two_graphs


def round_trip(value, kind, folder):
    formats.save(value, folder / "value")
    return formats.load(kind, folder / "value")


@pytest.fixture(scope="module")
def graph():
    return read_source(two_graphs(20)[0], "left", Reading())


def test_a_graph_has_the_same_edges_after_loading(graph, tmp_path):
    pd.testing.assert_frame_equal(round_trip(graph, type(graph), tmp_path).edges, graph.edges)


def test_terms_are_the_same_after_loading(graph, tmp_path):
    terms = terms_of(graph, graph)
    loaded = round_trip(terms, Terms, tmp_path)
    assert list(loaded.vocabulary) == list(terms.vocabulary)
    assert (loaded.token_variants[0] != terms.token_variants[0]).nnz == 0


def test_trees_score_the_same_after_loading(tmp_path):
    x = np.random.default_rng(0).random((200, 3))
    model = Boosted(Linear({"bias": 0.1}), HistGradientBoostingClassifier(max_iter=5).fit(x, x[:, 0] > 0.5))
    loaded = round_trip(model, Boosted | None, tmp_path)
    assert loaded.supervised == model.supervised
    np.testing.assert_array_equal(loaded.trees.predict_proba(x), model.trees.predict_proba(x))


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_long_frame_is_a_parquet_data_set_that_keeps_its_order_and_index(order, tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "PART_ROWS", 4)
    frame = pd.DataFrame({"left": np.arange(45, dtype=np.int32), "id": [None] * 5 + ["a"] * 40})[order]
    pd.testing.assert_frame_equal(round_trip(frame, pd.DataFrame, tmp_path), frame)
    assert len(list((tmp_path / "value.parquet").glob("part-*.parquet"))) == 12


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -2), slice(0)])
def test_each_kind_of_column_keeps_its_type(rows, tmp_path):
    columns = {
        "in arrow": column_of(["a", None, "c"]),
        "coded in arrow": categorical(np.array([1, -1, 0]), arrow(["x", "y"])),
        "coded": pd.Categorical(["u", "v", "u"]),
        "objects": ["a", None, "c"],
        "optional": pd.array([1, None, 3], "Int64"),
        "numbers": np.array([0.5, np.nan, 1], np.float32),
    }
    frame = pd.DataFrame(columns)[rows]
    pd.testing.assert_frame_equal(round_trip(frame, pd.DataFrame, tmp_path), frame, check_categorical=len(frame) > 0)


def test_a_part_that_is_stored_already_is_linked_and_outlives_the_first_value(graph, tmp_path):
    formats.save(graph, tmp_path / "first")
    (stored := formats.StoredParts()).note(graph, tmp_path / "first")
    formats.save(replace(graph, edges=graph.edges[:3].copy()), tmp_path / "second", stored)
    assert [(tmp_path / f"second/{name}.arrow").stat().st_nlink for name in ("attributes", "edges")] == [2, 1]
    shutil.rmtree(tmp_path / "first")
    formats.save(graph, tmp_path / "third", stored)
    for name in ("second", "third"):
        pd.testing.assert_frame_equal(formats.load(type(graph), tmp_path / name).attributes, graph.attributes)
