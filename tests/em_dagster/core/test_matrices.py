import numpy as np
import pytest
from scipy import sparse

from em_dagster.core import compiled, matrices


@pytest.mark.parametrize("seed", range(5))
def test_paired_dot_equals_the_dense_product_whatever_the_row_lengths(seed, monkeypatch):
    monkeypatch.setattr(compiled, "PART", 70)
    rng = np.random.default_rng(seed)
    a, b = (rng.random((30, 80)) * (rng.random((30, 80)) < rng.choice([0, 0.03, 0.9], (30, 1))) for _ in range(2))
    left, right = rng.integers(30, size=(2, 200))
    found = matrices.paired_dot(sparse.csr_array(a), sparse.csr_array(b), left, right)
    np.testing.assert_allclose(found, (a @ b.T)[left, right], rtol=1e-5)


def test_strongest_keeps_the_largest_of_each_row():
    kept = matrices.strongest(sparse.csr_array([[1.0, 3, 2], [0, 0, 5]]), 2)
    assert kept.toarray().tolist() == [[0, 3, 2], [0, 0, 5]]
