from collections import Counter
from itertools import permutations

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_dagster.core.strings import arrow
from em_dagster.text.fuzzy import AFFIX, TYPO, build_fuzzy_index
from em_dagster.text.normal_forms import normal_cells
from em_dagster.text.tokens import grams, kinds_of, respacings, token_counts, tokens

QUICK = settings(max_examples=100, deadline=None, derandomize=True)


def texts(*values, column="c"):
    cells = normal_cells(pd.DataFrame({"entity": range(len(values)), "column": column, "value": values}))
    return [sorted(cells["text"][cells["entity"] == entity]) for entity in range(len(values))]


@pytest.mark.parametrize(
    ("normal", "spellings"),
    [
        ("20010313", ["2001-03-13", "13/03/2001", "3/13/2001", "13.3.01", "13 Mar 2001", "March 13th, 2001"]),
        ("20010313", ["2001-03-13 00:00:00", "13-Mar-01", "20010313"]),
        ("1234.5", ["1234.50", "1.2345E+03", "1,234.5", "1.234,50", "$1,234.50", "1 234,5 €"]),
        ("01134960101", ["0113 496 0101", "(0113) 496-0101", "01134960101"]),
        ("cafe & bar", ["Café & Bar", "CAFE\u0301  &amp; BAR"]),
        ("007", ["007"]),
    ],
)
def test_the_spellings_of_one_value_have_one_normal_form(normal, spellings):
    assert [texts(spelling) for spelling in spellings] == [[[normal]]] * len(spellings)


def test_a_column_decides_whether_the_day_or_the_month_comes_first():
    assert texts("01/02/2001", "13/02/2001")[0] == ["20010201"]
    assert texts("01/02/2001", "02/13/2001")[0] == ["20010102"]
    assert texts("01/02/2001") == [["20010102", "20010201"]]


def test_a_column_decides_which_mark_is_the_decimal_point():
    assert [texts("1.234", other)[0] for other in ("2,50", "2.50")] == [["1234"], ["1.234"]]


def test_a_spreadsheets_count_of_days_is_a_date_only_under_a_header_that_says_so():
    assert texts("36963", "9000", column="Date of birth") == [["20010313"], ["19240821"]]
    assert [texts("36963", column="postcode"), texts("1971", column="born")] == [[["36963"]], [["1971"]]]
    assert texts("1971", "1985", "19711", column="born") == [["1971"], ["1985"], ["19711"]]


def test_placeholders_are_missing_but_na_is_a_value():
    assert texts("NULL", "n/a", "NA") == [[], [], ["na"]]


def test_punctuation_splits_words_and_joins_codes():
    assert tokens("o'neil wi-fi kx-200 8.5") == ["oneil", "wi", "fi", "kx200", "8.5"]


def test_respacings_are_the_tokens_that_a_text_would_have_if_spaced_differently():
    words = arrow(["kx200", "kx", "200", "coolermaster", "coolerkx", "masterkx200"])
    found = respacings(arrow(["cooler master kx 200", "cooler", "kx-200", "k'x200"]), words).toarray() > 0
    assert found.astype(int).tolist() == [[1, 1, 1, 1, 0, 1], [0] * 6, [1, 1, 1, 0, 0, 0], [1, 1, 1, 0, 0, 0]]


@QUICK
@given(st.lists(st.text("ab1 -.'_王", max_size=12), max_size=8))
def test_counting_tokens_chunk_by_chunk_gives_each_texts_tokens(values):
    counts, vocabulary = token_counts(arrow(values))
    found = [Counter(dict(zip(vocabulary.to_pylist(), row, strict=True))) for row in counts.toarray()]
    assert found == [Counter(tokens(value)) for value in values]


def test_grams_are_in_ascii_and_mark_the_ends_of_words():
    assert grams("a", "王") == [" a ", " wa", "wan", "ang", "ng ", " wan", "wang", "ang "]


def test_a_long_number_is_a_code():
    assert list(kinds_of(arrow(["oak", "王", "kx200", "12345", "1234", "8.5mm"]))) == [0, 0, 1, 1, 2, 2]


def nearness(a, b):
    short, long = sorted((a, b), key=len)
    if len(short) >= max(4, len(long) // 2) and (long.startswith(short) or long.endswith(short)):
        return AFFIX
    x, y = ({word[:at] + word[at + 1 :] for at in range(len(word) + 1)} for word in (a, b))
    return TYPO * (len(short) >= 4 and bool(x & y))


@QUICK
@given(st.lists(st.text("ab", min_size=1, max_size=11), max_size=25, unique=True))
def test_the_fuzzy_index_finds_typos_and_affixes_in_both_directions(words):
    near = build_fuzzy_index(arrow(words))
    level = (near.query_keys.toarray()[:, None] * (near.index_keys.toarray() > 0)).max(axis=2)
    for a, b in permutations(range(len(words)), 2):
        assert level[a, b] == nearness(words[a], words[b])


def test_whether_two_tokens_are_near_does_not_depend_on_the_others():
    near = build_fuzzy_index(arrow([f"part{chr(0x4E00 + number)}" for number in range(100)]))
    assert (near.query_keys @ near.index_keys.T)[0, 1] == TYPO
