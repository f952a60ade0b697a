import numpy as np
import pandas as pd
import pytest

from em_dagster import match
from em_dagster.config.judges import Segmenting
from em_dagster.judging.distances import by_embedding, by_ranking
from em_dagster.judging.segmenter import separation, train_segmenter
from tests.worlds import SMALL_MODEL, as_labels, look_alikes, two_tables

RNG = np.random.default_rng(0)
GAP = RNG.uniform(0, 20, 1000)
DISTANCES = RNG.uniform(size=(1000, 1)) + np.column_stack([0 * GAP, GAP, GAP + 1])
CORRECT = (GAP > 2) | (RNG.uniform(size=1000) < 0.3)


def test_algorithm_1_keeps_every_hard_example_and_the_first_theta_simple_ones():
    segmenter = train_segmenter(DISTANCES, CORRECT, Segmenting(alpha=4, beta=3, theta=50))
    assert segmenter.examples == [(~CORRECT).sum(), 50]
    figures = separation(segmenter.hardness(DISTANCES) > 0, CORRECT)
    assert figures["hard_recall"] == figures["simple_precision"] == 1 and figures["hard_share"] < 0.25


@pytest.mark.parametrize("correct", [None, np.ones(1000, bool), np.zeros(1000, bool)])
def test_with_no_labels_or_one_class_the_narrow_gaps_are_hard(correct):
    hard = train_segmenter(DISTANCES, correct, Segmenting(alpha="10%", beta="10%")).hardness(DISTANCES) > 0
    assert hard[GAP < 1].all() and not hard[GAP > 4].any()


def test_fewer_than_k_ranked_candidates_are_padded():
    nearest = by_ranking(pd.DataFrame({"left": [4, 4, 7], "right": [1, 2, 3], "probability": [0.25, 0.5, 0.1]}), 4)
    np.testing.assert_allclose(np.exp(-nearest.distances), [[0.5, 0.25, 0.25, 0], [0.9, 0.1, 0, 0]], atol=1e-5)
    assert nearest.first.tolist() == [2, 3]


def test_fewer_than_k_embedded_neighbours_are_padded():
    vectors = np.eye(2, dtype=np.float32)
    nearest, found = by_embedding(np.array([0]), vectors[:1], np.array([5, 6]), vectors, 3)
    assert found.tolist() == [[5, 6, -1]] and nearest.distances.round(2).tolist() == [[0, pytest.approx(1.41), 2]]


def test_every_job_has_hard_cases_and_they_hold_its_errors():
    left, right, truth = look_alikes()
    metrics = match(left, right, truth=as_labels(truth), encoder="none", cardinality="one-to-one").metrics
    assert metrics["segmenter"]["trained_on"] == "gaps"
    assert metrics["measured"]["segmenter"]["hard_recall"] > 0.9 and metrics["counts"]["hard_cases"] < 80


def test_a_segmenter_over_embeddings_finds_a_few_hard_cases():
    left, right, _ = two_tables(range(30), range(30))
    metrics = match(left, right, encoder=SMALL_MODEL, segmenter={"over": "embeddings", "k": 50}).metrics
    assert 0 < metrics["counts"]["hard_cases"] < 15
