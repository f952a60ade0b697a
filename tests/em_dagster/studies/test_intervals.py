import numpy as np
import pandas as pd
import pytest
from scipy.stats import bootstrap

from em_dagster.studies.figures import mean_of
from em_dagster.studies.intervals import differences, interval

RANKS = np.random.default_rng(0).geometric(0.6, 300)


def test_the_interval_is_scipys_percentile_bootstrap():
    expected = bootstrap([1 / RANKS], np.mean, method="percentile", rng=0).confidence_interval
    assert interval(1 / RANKS) == pytest.approx(tuple(expected), abs=0.003)


def test_pairing_shows_a_difference_that_the_two_intervals_hide():
    better = np.where(np.arange(300) < 25, 1, RANKS)
    rows = [mean_of("a", "MRR", 1 / RANKS), mean_of("b", "MRR", 1 / better), mean_of("c", "MRR", 1 / RANKS, "others")]
    (gap,) = differences(pd.concat(rows).assign(model="m", set="s")).itertuples()
    assert (gap.row, gap.against) == ("b", "a") and gap.low > 0
    assert interval(1 / better)[0] < interval(1 / RANKS)[1]
