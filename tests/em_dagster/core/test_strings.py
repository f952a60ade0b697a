"""The operations on Arrow strings give what Python and pandas give."""

import sys

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from em_dagster.core.hashing import hashes
from em_dagster.core.strings import SPACES, arrow, sort_ranks

QUICK = settings(max_examples=150, deadline=None, derandomize=True)


@QUICK
@given(st.lists(st.text(st.characters(codec="utf-8"), max_size=30)))
def test_hashes_are_those_of_pandas(texts):
    assert list(hashes(arrow(["skipped", *texts])[1:])) == list(
        pd.util.hash_array(np.array(texts, object), categorize=False)
    )


@QUICK
@given(st.text("aé", max_size=10), st.lists(st.text("ab\0é", max_size=12)))
def test_ranks_are_those_of_a_stable_sort(opening, endings):
    texts = [opening + ending for ending in endings]
    assert list(np.argsort(sort_ranks(texts))) == sorted(range(len(texts)), key=texts.__getitem__)


def test_white_space_is_what_python_strips():
    assert set(SPACES) == set(filter(str.isspace, map(chr, range(sys.maxunicode))))
