import numpy as np
import pandas as pd

from em_dagster.scoring import linear
from em_dagster.scoring.self_training import self_train


def test_doubtful_pairs_with_no_competitor_do_not_creep_into_the_matches():
    """As in a large catalogue, where two makers' products share a model number and nothing else."""
    sure, doubtful = 10_000, 2000
    noise = np.random.default_rng(0).normal(size=doubtful)
    start = np.r_[np.full(sure, 12.0), noise - 3.5]
    pairs = pd.DataFrame({"left": np.arange(len(start)), "right": np.arange(len(start))})
    evidence, known = pd.DataFrame({"weight": start}), np.full(len(start), np.nan)
    model = self_train(pairs, evidence, {"weight": 1.0}, start, known, (20_000, 20_000), "one-to-one", 8)
    matched = model.probability(pairs, model.linear.log_odds(evidence), known, "one-to-one") > 0.5
    assert matched[:sure].all()
    assert matched[sure:].mean() < 0.05


def test_a_sample_of_each_stratum_gives_the_weights_of_all_the_pairs(monkeypatch):
    x = np.random.default_rng(0).normal(size=30_000)
    evidence, target = pd.DataFrame({"x": x}), 1 / (1 + np.exp(6 - 3 * x))

    def fitted():
        regression = linear.Regression(evidence, {}, (x > 1).astype(int))
        return [regression.fit(target) for _ in range(3)][-1]

    whole = fitted()
    monkeypatch.setattr(linear, "MOST_FITTED", 3000)
    monkeypatch.setattr(linear, "CURVATURE_ROWS", 200)
    np.testing.assert_allclose(fitted(), whole, atol=0.1)
