"""A job's hard rules: pairs that are never matches whatever else they share, and pairs that always are."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import sparse

from em_dagster.blocking.search import pair_indices, union
from em_dagster.config.matching import Rules
from em_dagster.core.errors import InputError
from em_dagster.core.matrices import column_frequencies, incidence, paired_dot, row_of_entry
from em_dagster.core.strings import arrow
from em_dagster.fields.dates import has_time, read_date
from em_dagster.fields.identifiers import PLACEHOLDER
from em_dagster.fields.values import Texts
from em_dagster.reading.entities import EntitySet
from em_dagster.text.cells import comparable
from em_dagster.text.normal_forms import BIRTH, normal_cells

MOST_JOINED = 10_000  # pairs that one value of must_match may join between two tables
WORD_AND_YEAR = r"[a-z]{3}.*\d\d"  # what a date with the name of its month has at least
SAMPLED = 1000  # values of that form that are sampled, to tell a column of dates from one of codes


@dataclass(frozen=True)
class Values:
    """The values of a rule's column, as a record-by-value matrix for each side."""

    left: sparse.csr_array
    right: sparse.csr_array
    texts: np.ndarray

    def shared(self, pairs: pd.DataFrame) -> np.ndarray:
        """Return which pairs have a value in common."""
        return paired_dot(self.left, self.right, *pair_indices(pairs)) > 0

    def differ(self, pairs: pd.DataFrame, strict: bool) -> np.ndarray:
        """Return which pairs have values but none in common. If `strict`, a blank also differs from anything."""
        left, right = pair_indices(pairs)
        filled = (np.diff(self.left.indptr)[left] > 0) & (np.diff(self.right.indptr)[right] > 0)
        return ~self.shared(pairs) & (strict | filled)


def resolved(rules: Rules, left: EntitySet, right: EntitySet) -> Rules:
    """Return the rules with each as its left and right column, in their own letter case. An unknown one is refused."""
    if not (len(left) and len(right)):
        return Rules()

    def both(named: str | tuple[str, str]) -> tuple[str, str]:
        a, b = (named, named) if isinstance(named, str) else named
        return _column(a, comparable(left, right)), _column(b, comparable(right, left))

    if left is right and left.from_graph and not left.is_graph and (left.attributes["column"] == "type").any():
        rules = rules.but(must_not_differ=(*rules.must_not_differ, "type"))  # a city is no duplicate of a person
    return Rules(**{kind: tuple(map(both, columns)) for kind, columns in rules})


def _column(name: str, side: EntitySet) -> str:
    present = {column.casefold(): column for column in side.attributes["column"].unique()}
    if name.casefold() not in present:
        raise InputError(
            f"A rule names the column '{name}', but one side has values only in {', '.join(present.values())}. "
            "If the sides name it differently, give both names as [left, right]."
        )
    return str(present[name.casefold()])


def _with_months_read(texts: Texts, birth: bool) -> Texts:
    """Normalise dates with a month's name, such as "3 marz 1980", unless most values of that form are codes."""
    worded = np.flatnonzero(pc.match_substring_regex(arrow(texts.values), WORD_AND_YEAR))
    sample = texts.values[worded[:: len(worded) // SAMPLED + 1]]
    if not len(sample) or 2 * sum(bool(read_date(text)) for text in sample) < len(sample):
        return texts
    values = texts.values.copy()
    values[worded] = [text if has_time(text) else read_date(text, birth=birth) or text for text in values[worded]]
    return Texts.of(values, texts.codes)


class BoundRules:
    """The `resolved` rules, applied to two sides that may be the same. Two lists agree if they share a value."""

    def __init__(self, rules: Rules, left: EntitySet, right: EntitySet) -> None:
        self._within = left is right
        self._sides = [comparable(left, right), comparable(right, left)] if rules != Rules() else []
        self.barring = [
            (self._values(columns), strict)
            for group, strict in ((rules.must_agree, True), (rules.must_not_differ, False))
            for columns in group
        ]
        self._joining = [self._values(columns, as_identifiers=True) for columns in rules.must_match]

    def _values(self, columns: str | tuple[str, str], as_identifiers: bool = False) -> Values:
        cells = [
            normal_cells(side.attributes[side.attributes["column"] == name])
            for side, name in zip(self._sides, columns, strict=True)
        ]
        texts = Texts.of(np.concatenate([each["text"].to_numpy(object) for each in cells]))
        texts = _with_months_read(texts, birth=bool(re.search(BIRTH, " ".join(columns), re.IGNORECASE)))
        if as_identifiers:
            texts = texts.replaced(r"[^\pL\pN]").replaced(PLACEHOLDER)
        left, right = (
            incidence(own["entity"].to_numpy()[codes >= 0], codes[codes >= 0], (len(side), len(texts.values)))
            for side, own, codes in zip(self._sides, cells, np.split(texts.codes, [len(cells[0])]), strict=True)
        )
        return Values(left, right, texts.values)

    def barred(self, pairs: pd.DataFrame) -> np.ndarray:
        """Return which pairs break must_agree or must_not_differ."""
        broken = np.zeros(len(pairs), bool)
        for values, strict in self.barring:
            broken |= values.differ(pairs, strict)
        return broken

    def decided(self, pairs: pd.DataFrame) -> np.ndarray:
        """Return the rules' decision on each pair: 0 if one bars it, else 1 if one joins it, else NaN."""
        joined = np.any([np.zeros(len(pairs), bool), *(values.shared(pairs) for values in self._joining)], axis=0)
        return np.select([self.barred(pairs), joined], [0, 1], np.nan)

    def joined_pairs(self) -> pd.DataFrame:
        """Return the pairs that must_match joins. Within one side, just enough to connect each value's records."""
        found = [(np.zeros(0, int), np.zeros(0, int))]
        for values in self._joining:
            if self._within:
                postings = values.left.T.tocsr().sorted_indices()
                following = np.flatnonzero(np.diff(row_of_entry(postings)) == 0)
                found.append((postings.indices[following], postings.indices[following + 1]))
                continue
            for at in np.flatnonzero(column_frequencies(values.left) * column_frequencies(values.right) > MOST_JOINED)[
                :1
            ]:
                raise InputError(
                    f"must_match would join over {MOST_JOINED:,} pairs on the value '{values.texts[at]}'. "
                    "Blank that value, or name a column that identifies a record."
                )
            found.append((values.left @ values.right.T).nonzero())
        pairs = union(*found)
        return pairs[~self.barred(pairs)].reset_index(drop=True)
