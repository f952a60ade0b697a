"""Work that is skipped for speed changes no result."""

import numpy as np
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from em_dagster.core.strings import arrow
from em_dagster.fields import addresses, people
from em_dagster.fields.amounts import read_amount
from em_dagster.fields.shapes import split_by_shape
from em_dagster.fields.spelling import Spellings
from em_dagster.fields.tables import Column
from em_dagster.fields.values import Texts

QUICK = settings(max_examples=100, deadline=None, derandomize=True)
MARKS = [" ", " ", " ", ", ", "/", "-", ". ", " #", " (", ") ", "'"]
NAME = "ann lee smith j i v ii jr dr van de of king saint mac brien 3 王".split()
ADDRESS = "elm kings road st hauptstrasse flat no box b ab1 2cd 12 12a 007 1012 60609 2nd north the 京".split()


def lines(words):
    line = st.lists(st.tuples(st.sampled_from(words), st.sampled_from(MARKS)), min_size=1, max_size=7)
    return st.lists(line.map(lambda pieces: "".join(map("".join, pieces)).strip()), min_size=1, max_size=30)


def cells(texts):
    return texts.at(texts.codes).to_pylist()


@pytest.mark.parametrize(
    ("words", "parse", "matters"),
    [(NAME, people._full, people.NO_NAMES.__contains__), (ADDRESS, addresses._parse_address, addresses._matters)],
)
@QUICK
@given(data=st.data())
def test_parsing_by_shape_gives_what_parsing_each_value_does(words, parse, matters, data):
    values = data.draw(lines(words))
    parts = split_by_shape(Texts.of(values), parse, 4, matters)
    assert list(zip(*map(cells, parts), strict=True)) == [*map(parse, values)]


@QUICK
@given(st.lists(st.text("abc1王玉", min_size=1, max_size=6), min_size=1, max_size=12, unique=True))
def test_typos_are_the_edit_distance(values):
    x, y = np.indices((len(values), len(values))).reshape(2, -1)
    expected = [min(OSA.distance(values[a], values[b]), 3) for a, b in zip(x, y, strict=True)]
    assert list(Spellings(Texts.of(values), x, y).typos(2)) == expected


@pytest.mark.parametrize("last", ["x", "王-é"])
def test_letters_and_digits_are_the_same_with_or_without_other_scripts_in_the_column(last):
    values, pattern = [*(f"a{chr(byte)}" for byte in range(128)), last], r"[^\pL\pN]+"
    expected = pc.replace_substring_regex(arrow(values), pattern, "").to_pylist()
    assert cells(Texts.of(values).replaced(pattern)) == expected


@QUICK
@given(st.lists(st.text("01.-,e ", min_size=1, max_size=6), min_size=1, max_size=30))
def test_only_amounts_in_normal_form_are_left_unread(values):
    assert cells(Column(0, "price", "amount").normal(Texts.of(values))) == [
        read_amount(value, False) for value in values
    ]
