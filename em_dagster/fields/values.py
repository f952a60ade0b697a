"""Columns of text, each as codes into its distinct values, so that a value is parsed only once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow.compute as pc
from rapidfuzz import process

from em_dagster.core.strings import arrow, dictionary_encoded, hashes, joined_with, objects

ITEMS = " | "  # between the values of a list, or of several columns


@dataclass(frozen=True)
class Texts:
    """A dictionary-encoded column of text. Record r has `values[codes[r]]`, or nothing if its code is -1."""

    codes: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, texts: Any, codes: np.ndarray | None = None) -> Texts:
        """Encode texts that may repeat or be empty. There is one for each record, unless `codes` index into them."""
        places, distinct = dictionary_encoded(texts)
        kept = np.asarray(pc.binary_length(distinct)) > 0
        places = np.append(np.where(kept, np.cumsum(kept) - 1, -1)[places], -1).astype(np.int32)
        return cls(places[:-1] if codes is None else places[codes], objects(distinct)[kept])

    @classmethod
    def blank(cls, size: int) -> Texts:
        return cls(np.full(size, -1, np.int32), np.zeros(0, object))

    @classmethod
    def stacked(cls, parts: Sequence[Texts]) -> Texts:
        """Concatenate columns, one below the other."""
        starts = np.cumsum([0, *(len(part.values) for part in parts)])
        codes = [np.where(part.filled, part.codes + start, -1) for part, start in zip(parts, starts, strict=False)]
        return cls.of(np.concatenate([part.values for part in parts]), np.concatenate(codes))

    @classmethod
    def joined(cls, parts: Sequence[Texts], separator: str = ITEMS) -> Texts:
        """Join each record's values in several columns into one value."""
        whole = parts[0]
        for part in parts[1:]:
            keys, codes = np.unique((whole.codes + 1).astype(np.int64) << 32 | (part.codes + 1), return_inverse=True)
            x, y = (keys >> 32) - 1, (keys & 0xFFFFFFFF) - 1
            between = np.where((x >= 0) & (y >= 0), separator, "").astype(object)
            whole = cls.of(joined_with("", whole.padded[x], between, part.padded[y]), codes)
        return whole

    @property
    def filled(self) -> np.ndarray:
        return self.codes >= 0

    @property
    def padded(self) -> np.ndarray:
        """The values, with an empty one at -1."""
        return np.append(self.values, "")

    def mapped(self, normal: Callable[[str], str]) -> Texts:
        """Apply a function to each distinct value."""
        return Texts.of([*map(normal, self.values)], self.codes)

    def split(self, parse: Callable[[str], tuple[str, ...]], parts: int) -> list[Texts]:
        """Parse each distinct value into `parts` texts, and return a column for each part."""
        parsed = [*zip(*map(parse, self.values), strict=True)] or [()] * parts
        return [Texts.of(list(part), self.codes) for part in parsed]

    def replaced(self, pattern: str, replacement: str = "") -> Texts:
        """Replace each match of `pattern`, a regular expression for RE2, in the values."""
        return Texts.of(pc.replace_substring_regex(arrow(self.values), pattern, replacement), self.codes)

    def or_else(self, other: Texts) -> Texts:
        """Return each record's value, or its value in `other` where it has none."""
        codes = np.where(self.filled | ~other.filled, self.codes, other.codes + len(self.values))
        return Texts.of(np.concatenate([self.values, other.values]), codes)

    def numbers(self, parse: Callable[[str], float]) -> np.ndarray:
        """Return each record's value parsed as a number, or NaN where it has none."""
        return np.array([*map(parse, self.values), np.nan])[self.codes]

    def key(self) -> np.ndarray:
        """Return a blocking key: a hash of each record's value, or 0 where it has none."""
        return np.append(hashes(self.values), np.uint64(0))[self.codes]

    def distances(self, x: np.ndarray, y: np.ndarray, scorer: Any) -> np.ndarray:
        """Return a RapidFuzz `scorer`'s score for the values of each pair of codes."""
        return process.cpdist(self.values[x].tolist(), self.values[y].tolist(), scorer=scorer)


@dataclass(frozen=True)
class Table:
    """One side's columns, folded to lower-case ASCII, with dates and amounts in one spelling."""

    size: int
    columns: dict[str, Texts]

    def column(self, name: str) -> Texts:
        return self.columns.get(name) or Texts.blank(self.size)


@dataclass(frozen=True)
class Cells:
    """A field's columns on each side: one side in a dedupe job, and two in a match job."""

    sides: list[tuple[Table, Mapping[str, Sequence[str]]]]
    parsed: dict[str, Texts] = field(default_factory=dict)  # parsed parts, cached for other fields on these cells

    @property
    def is_right(self) -> np.ndarray:
        """A mask of the right side's records, among those of all sides."""
        return np.repeat(np.arange(len(self.sides)) > 0, [table.size for table, _ in self.sides])

    def part(self, name: str = "value", separator: str = ITEMS) -> Texts:
        """Return one part's values for the records of all sides. A part's several columns are joined by `separator`."""
        return Texts.stacked(
            [Texts.joined([*map(table.column, parts.get(name) or [""])], separator) for table, parts in self.sides]
        )


def number_key(*buckets: np.ndarray) -> np.ndarray:
    """Return a blocking key that hashes the arrays of whole numbers together, or 0 where one of them is NaN."""
    key = np.ones(len(buckets[0]), np.uint64)
    for bucket in buckets:
        key = mixed(key, np.nan_to_num(bucket).astype(np.int64).view(np.uint64))
    return np.where(np.isnan(buckets).any(axis=0), np.uint64(0), key)


def mixed(a: np.ndarray, b: np.ndarray | np.uint64) -> np.ndarray:
    """Return a hash of two hashes, which depends on their order."""
    key = (a * np.uint64(0x9E3779B97F4A7C15) + b) * np.uint64(0xBF58476D1CE4E5B9)
    return key ^ (key >> np.uint64(31))
