from itertools import product

import numpy as np
import pandas as pd
import pytest

from em_dagster.resolving.assignment import assign, best_threshold


def test_the_best_set_beats_the_greedy_one():
    pairs = pd.DataFrame({"left": [0, 0, 1], "right": [0, 1, 0]})
    assert list(assign(pairs, np.array([0.5, 0.4, 0.4]), "one-to-one")) == [False, True, True]


@pytest.mark.parametrize("seed", range(20))
def test_no_other_one_to_one_set_gains_more(seed):
    rng = np.random.default_rng(seed)
    pairs = pd.DataFrame(rng.integers(4, size=(8, 2)), columns=["left", "right"]).drop_duplicates()
    gain = rng.random(len(pairs))
    sets = [list(c) for c in product([False, True], repeat=len(pairs))]
    legal = [c for c in sets if all(len(set(side)) == len(side) for side in pairs.to_numpy()[c].T)]
    chosen = list(assign(pairs, gain, "one-to-one"))
    assert chosen in legal
    assert gain[chosen].sum() == pytest.approx(max(gain[c].sum() for c in legal))


def test_the_cut_falls_with_the_expected_f1_but_has_a_floor():
    cuts = [best_threshold(np.array(p)) for p in ([1.0, 1.0], [0.9, 0.9, 0.9, 0.3], [0.05] * 9, [])]
    assert cuts == [0.5, pytest.approx(0.45), 0.4, 0.4]
