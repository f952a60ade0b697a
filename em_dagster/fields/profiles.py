"""A summary of one column's values, from which its type is inferred."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from em_dagster.fields.amounts import as_number, has_decimal_comma, read_amount
from em_dagster.fields.headers import header_words, hints_of
from em_dagster.fields.values import ITEMS, Texts
from em_dagster.text.tokens import tokens

MOST, MANY, SOME = 0.8, 0.55, 0.3  # shares of a column's values. A header's hint lowers the share that is needed
SAMPLE = 400  # cells sampled: enough to estimate a share within a few hundredths
SENTENCES = r"(?s)(?=.*[.!?]$).*[^\W\d]{3}[.!?]\s\w+ .*"
WIDE_SAMPLE = 5000  # cells sampled to compare a column's words with another's


@dataclass(frozen=True, eq=False)
class Profile:
    """Statistics of one column's values, most of them from a sample."""

    name: str
    texts: Texts

    @cached_property
    def hints(self) -> frozenset[str]:
        return hints_of(self.name)

    @cached_property
    def header(self) -> str:
        return header_words(self.name)

    @cached_property
    def count(self) -> int:
        return int(self.texts.filled.sum())

    @property
    def fill(self) -> float:
        """The share of the records that have a value."""
        return self.count / max(len(self.texts.codes), 1)

    @property
    def distinct(self) -> int:
        return self.texts.distinct

    @property
    def uniqueness(self) -> float:
        """The number of distinct values, as a share of the filled cells."""
        return self.distinct / max(self.count, 1)

    @cached_property
    def _first_codes(self) -> np.ndarray:
        return self.texts.codes[self.texts.filled][:WIDE_SAMPLE].copy()

    def cells(self, most: int) -> list[str]:
        """Return up to `most` filled cells. Records are ordered by a hash, so the first ones are a fair sample."""
        return self.texts.at(self._first_codes[:most]).to_pylist()

    @cached_property
    def sample(self) -> list[str]:
        return [cell.partition(ITEMS)[0] for cell in self.cells(SAMPLE)]

    def share(self, test: str | Callable[[str], object]) -> float:
        """Return the share of the sampled values that pass a test, or that a pattern matches in full."""
        passes = re.compile(test).fullmatch if isinstance(test, str) else test
        return sum(bool(passes(value)) for value in self.sample) / max(len(self.sample), 1)

    @cached_property
    def words(self) -> float:
        """The mean number of words in a cell."""
        return sum(len(tokens(cell)) for cell in self.cells(SAMPLE)) / max(len(self.sample), 1)

    @cached_property
    def numbers(self) -> np.ndarray:
        """The sample's values that are numbers, in rising order."""
        comma = has_decimal_comma(self.sample)
        numbers = np.array([as_number(read_amount(value, comma)) for value in self.sample])
        return np.sort(numbers[np.isfinite(numbers)])

    def between(self, low: float, high: float) -> float:
        """Return the share of the sampled values that are numbers from `low` to `high`."""
        return float(((self.numbers >= low) & (self.numbers <= high)).sum()) / max(len(self.sample), 1)

    @cached_property
    def vocabulary(self) -> Counter[str]:
        """The count of each word in a sample. A number or a code is one word however it is spaced."""
        cells = self.cells(WIDE_SAMPLE)
        if self.share(r"[a-z]{0,4}[\d\W]+[a-z]{0,3}") > 0.8:
            return Counter(re.sub(r"\.0+$|\W", "", cell).lstrip("0")[-9:] for cell in cells)
        return Counter(word for cell in cells for word in tokens(cell))

    @cached_property
    def name_like(self) -> float:
        """How like names the values are, from 0 to 1: filled, varied, short, and not prose, tags or numbers."""
        score = self.fill * self.uniqueness**0.3 * min(1, 20 / max(self.words, 1)) ** 0.7
        score *= 0.5 if self.words > 8 and self.share(SENTENCES) > SOME else 1
        score *= 0.5 if self.share(r".*[^\W\d]{3}.*|.*[^\x00-\x7f].*") < MANY else 1
        return float(score * min(1, 5 * len(self.vocabulary) / max(len(set(self.cells(WIDE_SAMPLE))), 1)) ** 0.3)

    def likeness(self, other: Profile) -> float:
        """Return the Bhattacharyya coefficient of the two columns' word counts, from 0 to 1."""
        counts, other_counts = self.vocabulary, other.vocabulary
        shared = sum((counts[word] * other_counts[word]) ** 0.5 for word in counts.keys() & other_counts.keys())
        return float(shared / max(counts.total() * other_counts.total(), 1) ** 0.5)

    def found_in(self, other: Profile) -> float:
        """Return the share of this column's words that the other has too."""
        return sum(count for word, count in self.vocabulary.items() if word in other.vocabulary) / max(
            self.vocabulary.total(), 1
        )

    def contradicts(self, other: Profile) -> bool:
        """Whether two columns of one table have no word in common in most of the records that have both."""
        rows = np.flatnonzero(self.texts.filled & other.texts.filled)[:SAMPLE]
        values, other_values = (column.texts.at(column.texts.codes[rows]).to_pylist() for column in (self, other))
        return 2 * sum(set(tokens(a)).isdisjoint(tokens(b)) for a, b in zip(values, other_values, strict=True)) > len(
            rows
        )
