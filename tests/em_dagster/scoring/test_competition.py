from itertools import product

import numpy as np
import pandas as pd
import pytest

from em_dagster.scoring.competition import margin_over_best, marginals

PATH = pd.DataFrame({"left": [0, 0, 1, 1, 2], "right": [0, 1, 1, 2, 2]})


@pytest.mark.parametrize("cardinality", ["one-to-one", "many-to-one", "one-to-many", "many-to-many"])
@pytest.mark.parametrize("seed", range(3))
def test_without_cycles_the_marginals_are_exact(cardinality, seed):
    log_odds = np.random.default_rng(seed).normal(size=5, scale=3)
    limited = ["left"] * cardinality.endswith("one") + ["right"] * cardinality.startswith("one")
    worlds = np.array([w for w in product([False, True], repeat=5) if all(PATH[s][list(w)].is_unique for s in limited)])
    weight = np.exp(worlds @ log_odds)
    np.testing.assert_allclose(marginals(PATH, log_odds, cardinality), weight @ worlds / weight.sum(), atol=1e-6)


def test_a_margin_is_over_the_entitys_best_other_pair():
    assert list(margin_over_best(np.array([0, 0, 0, 1]), np.array([5.0, 3, 1, 2]), -1)) == [2, -2, -4, 3]


def test_negligible_pairs_change_no_marginal(monkeypatch):
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame(rng.integers(300, size=(2000, 2)), columns=["left", "right"]).drop_duplicates()
    log_odds = rng.normal(-8, 8, len(pairs))
    skipping = marginals(pairs, log_odds, "one-to-one")
    monkeypatch.setattr("em_dagster.scoring.competition.NEGLIGIBLE", 0)
    np.testing.assert_allclose(skipping, marginals(pairs, log_odds, "one-to-one"), atol=1e-4)
