import numpy as np
import pandas as pd
import pytest

from em_dagster.encoders.validation import ranks_in_pool
from em_dagster.evaluation.ranking import ranking_metrics

SCORED = pd.DataFrame(
    [(0, 0, 0.9), (0, 1, 0.1), (1, 1, 0.5), (1, 2, 0.5), (2, 0, 0.7), (2, 2, 0.2), (3, 0, 0.4)],
    columns=["left", "right", "probability"],
)


def test_ties_get_their_mean_rank_and_a_miss_gets_nothing():
    truth = pd.DataFrame({"left": range(4), "right": range(4)})
    expected = {"hits_at_1": 0.25, "hits_at_10": 0.75, "mrr": (1 + 1 / 1.5 + 1 / 2) / 4}
    assert ranking_metrics(SCORED, truth) == pytest.approx(expected)


def test_two_true_partners_do_not_push_each_other_down():
    assert ranking_metrics(SCORED, pd.DataFrame({"left": [0, 0], "right": [0, 1]}))["hits_at_1"] == 1


def test_ranks_in_a_pool_share_ties_and_pass_over_other_partners():
    matches = pd.DataFrame({"left": [0, 0, 1, 2], "right": [5, 6, 7, 8]})
    a = np.array([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], float)
    b = np.array([[1, 0, 0], [0.5, 0, 0.9], [0, 1, 0], [0, 1, 0.1]], float)
    assert ranks_in_pool(matches, a, b).tolist() == [1, 1, 1.5, 2]
