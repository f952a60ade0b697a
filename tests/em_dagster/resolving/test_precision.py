import numpy as np
import pandas as pd
import pytest

from em_dagster.resolving.precision import estimated_precision

CLUSTER = np.array([0, 0, 1, 2, 3])


def estimate(near_misses, probability):
    rows = [(0, 1, probability), *((left, right, 0.1) for left, right in near_misses)]
    scored = pd.DataFrame(rows, columns=["left", "right", "probability"])
    return estimated_precision(CLUSTER, scored, lambda pairs: np.full(len(pairs), probability))[1]


def test_a_pair_among_lookalikes_counts_for_less_than_its_probability():
    assert estimate([], 0.8) == estimate([(2, 3), (3, 4)], 0.8) == pytest.approx(0.8)
    assert estimate([(0, 2), (0, 3), (1, 2), (1, 4)], 0.8) < estimate([(0, 2)], 0.8) < 0.8


def test_a_labelled_pair_is_certain_among_any_lookalikes():
    assert estimate([(0, 2), (0, 3), (1, 2), (1, 4)], 1.0) == 1
