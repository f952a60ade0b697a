import numpy as np
import pandas as pd
import pytest

from em_dagster import InputError, match
from em_dagster.config.encoders import FineTuning
from em_dagster.config.matching import Reading
from em_dagster.encoders.validation import ranks_in_pool
from em_dagster.graphs.sdea import discriminant, with_neighbours
from em_dagster.reading.labels import read_labels
from em_dagster.reading.sources import read_source
from tests.worlds import SMALL_MODEL, as_labels, code_book, f1, pairs, two_graphs


def test_neighbours_tell_apart_entities_whose_texts_are_the_same():
    *graphs, truth = two_graphs()
    left, right = (read_source(triples, "left", Reading()) for triples in graphs)
    texts = np.random.default_rng(0).normal(size=(30, 16)).astype(np.float32)
    texts /= np.linalg.norm(texts, axis=1, keepdims=True)
    vectors = [texts[[int(key[2:]) % 30 for key in side.ids]] for side in (left, right)]
    matches = read_labels(as_labels(truth), left, right).matches
    a, b = with_neighbours((left, right), vectors, matches, FineTuning(batch_size=32, learning_rate=0.01))
    assert a.shape == (300, 2 * 16)
    assert np.mean(ranks_in_pool(matches, a[matches["left"]], b[matches["right"]]) == 1) > 0.6


def test_the_projection_shrinks_what_only_marks_a_side():
    rng = np.random.default_rng(0)
    things = rng.normal(size=(500, 40))
    a, b = (np.c_[things + rng.normal(size=things.shape) / 2, np.full(500, language)] for language in (2, -2))
    matrix, _ = discriminant(a, b, 40)
    assert np.linalg.norm(matrix[-1]) < np.linalg.norm(matrix[:-1], axis=1).min() / 3


@pytest.mark.parametrize("first_token", [False, True])
def test_the_text_stage_learns_in_a_job(first_token):
    left, right, truth = code_book()
    sdea = {"first_token": first_token, "text": {"learning_rate": 2e-4}}
    metrics = match(left, right, labels=as_labels(sorted(truth)[:120]), encoder=SMALL_MODEL, sdea=sdea).metrics
    assert metrics["encoder"] == f"SDEA on {SMALL_MODEL}"
    assert metrics["fine_tune"]["tuned_mrr"] > metrics["fine_tune"]["pretrained_mrr"] + 0.2


@pytest.fixture
def files(tmp_path):
    """The job's settings for files of vectors that match the records of code_book(60)."""
    left, right, _ = code_book(60)
    vectors = np.random.default_rng(0).normal(size=(60, 32))
    np.savez(tmp_path / "a.npz", ids=left["id"].to_numpy(str), vectors=vectors)
    pd.DataFrame({"id": right["id"], "vector": list(5 * vectors)})[::-1].to_parquet(tmp_path / "b.parquet")
    return {"left_vectors": tmp_path / "a.npz", "right_vectors": tmp_path / "b.parquet"}


def test_another_aligners_vectors_match_records_that_share_no_word(files):
    left, right, truth = code_book(60)
    assert f1(pairs(match(left, right, **files).matches), truth) > 0.95


def test_vectors_of_the_other_side_are_refused(files):
    left, right, _ = code_book(60)
    with pytest.raises(InputError, match="Check the side"):
        match(right, left, **files)


def test_pickled_vectors_are_refused(files, tmp_path):
    left, right, _ = code_book(60)
    np.save(tmp_path / "c.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="could not be read as vectors"):
        match(left, right, **files | {"left_vectors": tmp_path / "c.npy"})


def test_one_matrix_holds_both_sides_vectors_for_a_numbered_folder(write, tmp_path):
    write("g/ent_ids_1", "0\tab\n2\tcd\n")
    folder = write("g/ent_ids_2", "1\tyy\n3\tzz\n").parent
    np.save(tmp_path / "all.npy", np.eye(2)[[0, 1, 1, 0]])
    result = match(folder, folder, left_vectors=tmp_path / "all.npy", right_vectors=tmp_path / "all.npy")
    assert pairs(result.matches) == {("ab", "zz"), ("cd", "yy")}
