"""Dates: a birth date by its typos, and any other by nearness."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, timedelta
from typing import Literal

import numpy as np

from em_dagster.fields import lexicons
from em_dagster.fields.base import DIFFERENT, Compared, FieldType, Level, first_true
from em_dagster.fields.spelling import Spellings
from em_dagster.fields.text import Exact
from em_dagster.fields.values import ITEMS, Texts, number_key
from em_dagster.text.normal_forms import DAY_ZERO, full_year

Order = Literal["day first", "month first", "unknown"]
TIME = r"(?:(?:t|,? )(?P<time>\d\d?:\d\d)[-+:.\d apmzutc]*)?"
YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){TIME}")
COMPACT = re.compile(r"(1[6-9]\d\d|20\d\d)(\d\d)(\d\d)")
YEAR_LAST = re.compile(rf"(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}|\d\d){TIME}")
WEEKDAY, NTH = r"(?:[a-z]{2,}\.?,? )?", r"(\d\d?)(?:st|nd|rd|th|er|o|\.)?"
DAY_MONTH = re.compile(rf"{WEEKDAY}{NTH}[-/ ]?(?:de |of )?([a-z]+)\.?,?[-/ ]?(?:del? )?(\d{{4}}|\d\d){TIME}")
MONTH_DAY = re.compile(rf"{WEEKDAY}([a-z]+)\.?[- ]{NTH},?[- ](\d{{4}}|\d\d){TIME}")
FEWEST_GAPS = 10  # the fewest gaps from which an offset is learned, or a series recognised
# The records sampled to recognise a series, and its largest median gap as a share of that between other records.
SERIES_SAMPLE, SERIES_GAP = 5000, 0.3
DAY_EDGES = (0, 1, 3, 7, 14, 30, 60, 180)
DAY_SHARES = (0.3, 0.12, 0.08, 0.06, 0.04, 0.025, 0.012, 0.006)  # the prior of each gap's level, in either direction


def date_order(values: Iterable[str]) -> Order:
    """Return whether a column's dates have the day or the month first, which decides what 01/02/2001 means."""
    dates = [found for value in values if (found := YEAR_LAST.fullmatch(value))]
    day_first, month_first = (sum(int(found[at]) > 12 for found in dates) for at in (1, 2))
    # A few that go against the rest are typos.
    return "day first" if day_first > 20 * month_first else "month first" if month_first > 20 * day_first else "unknown"


def read_date(text: str, order: Order = "unknown", birth: bool = False, serial: bool = False) -> str:
    """Return a date as YYYYMMDD, both readings if ambiguous, or "". An impossible day is kept, as a likely typo."""
    days: list[tuple[str, int, int]] = []
    if found := YEAR_FIRST.fullmatch(text) or COMPACT.fullmatch(text):
        days = [(found[1], int(found[2]), int(found[3]))]
    elif found := YEAR_LAST.fullmatch(text):
        a, b = int(found[1]), int(found[2])
        day_first = b <= 12 and (a > 12 or order != "month first")
        days = [(found[3], b, a)] * day_first + [(found[3], a, b)] * (not day_first or (a <= 12 and order == "unknown"))
    elif (found := DAY_MONTH.fullmatch(text)) and found[2] in lexicons.months():
        days = [(found[3], lexicons.months()[found[2]], int(found[1]))]
    elif (found := MONTH_DAY.fullmatch(text)) and found[1] in lexicons.months():
        days = [(found[3], lexicons.months()[found[1]], int(found[2]))]
    elif serial and text.isdigit() and len(text) <= 5:
        return f"{DAY_ZERO + timedelta(int(text)):%Y%m%d}"
    return ITEMS.join(dict.fromkeys(f"{full_year(year, birth)}{month:02}{day:02}" for year, month, day in days))


def is_series(names: Texts, dates: Texts) -> bool:
    """Whether records with the same name fall on different days that are far closer than those of other records."""
    rows = np.flatnonzero(names.filled & dates.filled)
    rows = rows[np.argsort(names.codes[rows], kind="stable")][:SERIES_SAMPLE]
    order = date_order(values := dates.at(dates.codes[rows]).to_pylist())
    gaps = np.abs(np.diff([_day_number(read_date(value, order)[:8]) for value in values]))
    same_name, others = (gaps[(gaps > 0) & ((np.diff(names.codes[rows]) == 0) == same)] for same in (True, False))
    return min(len(same_name), len(others)) >= FEWEST_GAPS and bool(
        np.median(same_name) < SERIES_GAP * np.median(others)
    )


def has_time(text: str) -> bool:
    """Whether the text has a time of day other than midnight."""
    found = re.search(r"\d\d?:\d\d", text)
    return bool(found and found[0].strip("0:"))


class BirthDate(FieldType):
    """A date of birth, compared by the typos and swaps that would turn one into the other."""

    levels = (
        Level("the same", "agrees", 0.88, 1, True),
        Level("day and month swapped", "agrees", 0.02, 1, True),
        Level("the same year, which is all that one has", "near", 0.01, 0.015),
        Level("one typo apart", "near", 0.07, 0.0015),
        Level("two of day, month and year the same", "conflicts", 0.015, 0.004),
        Level("two typos apart", "conflicts", 0.005, 0.02),
        DIFFERENT,
    )
    changes, max_conflict_rate, lookalikes_share, varies_alone = 0.02, 0.3, 0.15, False
    usual_frequency, unseen = 0.00005, 1.0

    def read(self) -> None:
        year = self.cells.part("year").mapped(lambda text: full_year(text, birth=True))
        month = self.cells.part("month").mapped(lambda text: f"{lexicons.months().get(text.strip('.'), text):0>2}")
        day = self.cells.part("day").mapped(lambda text: f"{text:0>2}")
        whole = self.cells.part().or_else(Texts.joined([year, month, day], ""))
        self.texts = whole.replaced(r" \| .*").replaced(r"^(\d{4})\d\d$", r"\1")

    def prepare(self) -> None:
        self._idf = self.value_idf(self.texts)
        self._numbers = np.array(
            [int(text) if text.isdigit() and len(text) <= 8 else -1 for text in self.texts.values], np.int32
        )

    def filled(self) -> np.ndarray:
        return self.texts.filled

    def keys(self) -> list[np.ndarray]:
        return [self.texts.key()]

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        x, y = self.texts.codes[a], self.texts.codes[b]
        numbers = self._numbers[np.array([x, y])]
        only_year = numbers < 10_000
        year, month, day = np.where(only_year, numbers, numbers // 10_000), numbers // 100 % 100, numbers % 100
        same = [part[0] == part[1] for part in (year, month, day)]
        whole, typos = ~only_year.any(axis=0), Spellings(self.texts, x, y).typos(2)
        conditions = [
            (x == y) & whole,
            whole & same[0] & (month[0] == day[1]) & (month[1] == day[0]),
            ~whole & same[0] & (year[0] > 0),
            whole & (typos == 1),
            whole & (np.sum(same, axis=0) == 2),
            whole & (typos == 2),
        ]
        return first_true(conditions), np.minimum(self._idf[x], self._idf[y])


def gap_levels(same: Level, gaps: Iterable[tuple[str, float, float]], signs: tuple[str, str]) -> tuple[Level, ...]:
    """Return the levels of a distance: no gap, then one for each size and direction of gap, then different."""
    near = [Level(words.format(sign), "near", m / 2, u / 2) for words, m, u in gaps for sign in signs]
    return (same, *near, DIFFERENT)


def conflicting_after(levels: tuple[Level, ...], gaps: int) -> tuple[Level, ...]:
    """Return `gap_levels` in which all but the `gaps` smallest sizes of gap are conflicts."""
    near = 2 * gaps + 1
    return (*levels[:near], *(replace(level, verdict="conflicts", m=level.m / 20) for level in levels[near:]))


def gap_level(gap: np.ndarray, edges: Iterable[float], signed: bool) -> np.ndarray:
    """Return each gap's index in `gap_levels`. Records of one table have no order, so their gaps are not `signed`."""
    listed = np.array(list(edges))
    size = np.searchsorted(listed, np.abs(gap))
    return np.where(size == 0, 0, 2 * size - 1 + (signed & (gap < 0) & (size < len(listed)))).astype(np.int8)


def usual_gap(gaps: np.ndarray) -> float:
    """Return the median gap if the gaps cluster round it and away from zero, and else 0."""
    gaps = gaps[np.isfinite(gaps)]
    if len(gaps) < FEWEST_GAPS:
        return 0.0
    low, middle, high = np.quantile(gaps, [0.25, 0.5, 0.75])
    return float(middle) if abs(middle) > high - low else 0.0


class Date(FieldType):
    """A date, compared by the number of days between two."""

    levels = gap_levels(
        Level("the same day", "agrees", DAY_SHARES[0], 0.002),
        (
            (f"up to {edge} day{'s' * (edge > 1)} {{}}", 2 * share, (edge - before) / 300)
            for before, edge, share in zip(DAY_EDGES, DAY_EDGES[1:], DAY_SHARES[1:], strict=False)
        ),
        ("later", "earlier"),
    )
    changes, lookalikes_share, levels_are_distances = 0.03, 0.5, True

    def read(self) -> None:
        texts = self.cells.part()
        self.positions = np.array(
            [texts.numbers(lambda text: _day_number(text[:8])), texts.numbers(lambda text: _day_number(text[-8:]))]
        )
        self.positions -= self.field.offset * self.cells.is_right

    def filled(self) -> np.ndarray:
        return ~np.isnan(self.positions[0])

    def keys(self) -> list[np.ndarray]:
        return [number_key(self.positions[0] // 16), number_key((self.positions[0] + 8) // 16)]

    def offset(self, a: np.ndarray, b: np.ndarray) -> float:
        return float(round(usual_gap(self.gaps(a, b))))

    def gaps(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the days from each a to its b, taking the nearest readings of ambiguous dates."""
        gaps = np.nan_to_num((self.positions[:, None, b] - self.positions[None, :, a]).reshape(4, -1), nan=np.inf)
        return np.take_along_axis(gaps, np.abs(gaps).argmin(axis=0)[None], 0)[0]

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        return gap_level(self.gaps(a, b).round(), DAY_EDGES, len(self.cells.sides) > 1), np.zeros(len(a))


class EventDate(Date):
    """The date of an event in a dedupe job, where a payment a month later is the next of a series and no copy."""

    levels = conflicting_after(Date.levels, 2)


def _day_number(text: str) -> float:
    try:
        return date.fromisoformat(text).toordinal()
    except ValueError:
        return np.nan


class Year(Exact):
    levels = (Level("the same", "agrees", 0.97, 1, True), Level("a year apart", "near", 0.03, 0.1), DIFFERENT)
    max_near_rate = 0.03  # or next year's edition would pass for a match

    def normal(self) -> Texts:
        return self.cells.part().mapped(_year)

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        years = self.texts.values.astype(int)
        gap = np.abs(years[self.texts.codes[a]] - years[self.texts.codes[b]])
        return first_true([gap == 0, gap == 1]), self._idf[self.texts.codes[a]]


def _year(text: str) -> str:
    found = re.search(r"(?<!\d)(1[5-9]|20)\d\d(?=\d{4}$|\D|$)|^'?\d\d$", text)
    return full_year(found[0].lstrip("'"), birth=False) if found else ""
