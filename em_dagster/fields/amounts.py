"""Amounts and other quantities, by how far apart they are in proportion."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from em_dagster.fields.base import Compared, FieldType, Level
from em_dagster.fields.dates import conflicting_after, gap_level, gap_levels, usual_gap
from em_dagster.fields.values import number_key
from em_dagster.text.normal_forms import COMMA_NUMBER, EXPONENT, POINT_NUMBER, plain_number

# A currency or a unit before or after the number, and the brackets or trailing minus of a ledger.
WRAPPED = re.compile(
    r"\(?(?:[a-z]{2,3} |[a-z]?\$|eur|gbp|usd|ps)? ?(-?[\d.,' ]*\d(?:e[+-]\d+)?) ?(?:[a-z]{1,3}|[$%])?\)?-?"
)
EDGES = (1e-9, 0.002, 0.01, 0.025, 0.05, 0.1, 0.25, 0.6)  # the levels' upper bounds on the log of the ratio
ROUNDING = 3e-4  # a log ratio below this is put down to rounding
SHARES = (0.6, 0.07, 0.07, 0.07, 0.06, 0.06, 0.05, 0.02)  # the prior share of matches at each level


def has_decimal_comma(values: Iterable[str]) -> bool:
    """Whether a column's numbers are written with a decimal comma, which decides what 1.234 means."""
    numbers = [found[1] for value in values if (found := WRAPPED.fullmatch(value))]
    return sum(bool(COMMA_NUMBER.fullmatch(text)) - bool(POINT_NUMBER.fullmatch(text)) for text in numbers) > 0


def read_amount(text: str, decimal_comma: bool) -> str:
    """Return the amount in a text as Python writes numbers, or "" if it has none."""
    found = WRAPPED.fullmatch(text)
    spelling = COMMA_NUMBER if decimal_comma else POINT_NUMBER
    if not found or not (spelling.fullmatch(found[1]) or EXPONENT.fullmatch(found[1])):
        return ""
    return plain_number(found[1], decimal_comma)


def as_number(text: str) -> float:
    """Return the number that a text starts with, or NaN."""
    try:
        return float(text.partition(" ")[0])
    except ValueError:
        return np.nan


class Amount(FieldType):
    """An amount, compared by ratio. Signs are ignored, as one ledger's debit is another's credit. 0 means unknown."""

    levels = gap_levels(
        Level("the same", "agrees", SHARES[0], 1, True),
        (
            (f"up to {np.expm1(edge):.{int(edge < 0.03)}%} {{}}", share, (edge - before) / 2)
            for before, edge, share in zip(EDGES, EDGES[1:], SHARES[1:], strict=False)
        ),
        ("more", "less"),
    )
    changes, lookalikes_share, levels_are_distances = 0.03, 0.5, True
    usual_frequency = 0.01

    def read(self) -> None:
        self.texts = self.cells.part().replaced("^-")
        sizes = self.texts.numbers(as_number)
        self.positions = np.log(np.where(sizes > 0, sizes, np.nan)) - self.field.offset * self.cells.is_right

    def prepare(self) -> None:
        self._idf = self.value_idf(self.texts)

    def filled(self) -> np.ndarray:
        return np.isfinite(self.positions)

    def keys(self) -> list[np.ndarray]:
        steps = np.where(self.filled(), self.positions, np.nan) / 0.12
        return [number_key(np.round(steps * 1e5)), number_key(steps // 1), number_key((steps + 0.5) // 1)]

    def offset(self, a: np.ndarray, b: np.ndarray) -> float:
        return usual_gap(self.gaps(a, b))

    def gaps(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the log of the ratio of each pair's amounts."""
        return self.positions[b] - self.positions[a]

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        codes = self.texts.codes
        gaps = self.gaps(a, b)
        if self.field.offset:  # amounts at a rate of tax or exchange are rounded, and so never quite the same
            gaps = np.where(np.abs(gaps) < ROUNDING, 0, gaps)
        level = gap_level(gaps, EDGES, len(self.cells.sides) > 1)
        return level, np.minimum(self._idf[codes[a]], self._idf[codes[b]])


class EventAmount(Amount):
    """The amount of an event in a dedupe job, where two copies of a payment differ by no more than rounding."""

    levels = conflicting_after(Amount.levels, 2)
