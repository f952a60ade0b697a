import numpy as np
import pandas as pd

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
