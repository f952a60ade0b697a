"""Columns of text, each as codes into its distinct values, so that a value is parsed only once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.core.arrays import starts_of
from em_dagster.core.compiled import lean_kernel
from em_dagster.core.hashing import hashes, mixed
from em_dagster.core.strings import (
    arrow,
    changed_where,
    dictionary_encoded,
    joined_runs,
    joined_with,
    matching,
    objects,
    utf8,
)

ITEMS = " | "  # between the values of a list, or of several columns
NO_TEXTS = arrow([])
ALPHANUMERIC = r"\pL\pN"  # in a class of RE2. Compiling it for all scripts takes 2 ms, and Arrow does so at each call


@dataclass(frozen=True, eq=False)
class Texts:
    """A dictionary-encoded column of text. Record r has `strings[codes[r]]`, or nothing if its code is -1."""

    codes: np.ndarray
    strings: pa.Array

    @classmethod
    def of(cls, texts: Any, codes: np.ndarray | None = None) -> Texts:
        """Encode texts that may repeat or be empty. There is one for each record, unless `codes` index into them."""
        places, distinct = dictionary_encoded(texts)
        kept = np.asarray(pc.binary_length(distinct)) > 0
        if not (count := np.count_nonzero(kept)):
            return cls.blank(len(places if codes is None else codes))
        if count < len(kept):
            places, distinct = np.where(kept, np.cumsum(kept) - 1, -1)[places], distinct.filter(kept)
        places = np.concatenate([places, [-1]], dtype=np.int32)
        return cls(places[:-1] if codes is None else places[codes], distinct)

    @classmethod
    def blank(cls, size: int) -> Texts:
        return cls(np.full(size, -1, np.int32), NO_TEXTS)

    @classmethod
    def stacked(cls, parts: Sequence[Texts]) -> Texts:
        """Concatenate columns, one below the other."""
        if len(parts) == 1:
            return parts[0]
        if sum(part.distinct > 0 for part in parts) < 2:
            return cls(np.concatenate([part.codes for part in parts]), max((part.strings for part in parts), key=len))
        starts = starts_of(np.array([part.distinct for part in parts])).tolist()
        codes = [np.where(part.filled, part.codes + start, -1) for part, start in zip(parts, starts, strict=False)]
        return cls.of(pa.concat_arrays([part.strings for part in parts]), np.concatenate(codes))

    @classmethod
    def joined(cls, parts: Sequence[Texts], separator: str = ITEMS) -> Texts:
        """Join each record's values in several columns into one value."""
        whole, *others = [part for part in parts if part.distinct] or parts[:1]
        for part in others:
            codes, keys = pd.factorize((whole.codes + 1).astype(np.int64) << 32 | (part.codes + 1))
            x, y = (keys >> 32) - 1, (keys & 0xFFFFFFFF) - 1
            between = arrow(["", separator]).take(((x >= 0) & (y >= 0)).view(np.int8))
            whole = cls.of(joined_with("", whole.at(x), between, part.at(y)), codes)
        return whole

    @cached_property
    def filled(self) -> np.ndarray:
        return self.codes >= 0

    @property
    def distinct(self) -> int:
        return len(self.strings)

    @cached_property
    def values(self) -> np.ndarray:
        """The distinct values as Python objects."""
        return objects(self.strings)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of characters in each distinct value."""
        return np.asarray(pc.utf8_length(self.strings), np.int32)

    @cached_property
    def characters(self) -> np.ndarray:
        """For each distinct value, 64 bits that sketch its characters: one for its first e, one for its second, ..."""
        sketches = np.zeros(self.distinct, np.int64)
        _sketch(*utf8(self.strings), np.zeros(256, np.int64), sketches)
        return sketches.view(np.uint64)

    @property
    def counts(self) -> np.ndarray:
        """The number of records that have each distinct value."""
        return np.bincount(self.codes + 1, minlength=self.distinct + 1)[1:]

    def at(self, codes: np.ndarray) -> pa.Array:
        """Return the values with these codes, and an empty one for -1."""
        return self.strings.take(pa.array(codes, mask=codes < 0)).fill_null("")

    def becoming(self, strings: pa.Array) -> Texts:
        """Return the column with each distinct value replaced by its entry in `strings`."""
        return self if strings.equals(self.strings) else Texts.of(strings, self.codes)

    def only(self, records: np.ndarray) -> Texts:
        """Return the column with values only for the records in the mask."""
        codes, rows = np.full_like(self.codes, -1), np.flatnonzero(records & self.filled)
        if not len(rows):
            return Texts.blank(len(codes))
        codes[rows], used = pd.factorize(self.codes[rows])
        return Texts(codes, self.strings.take(used))

    def has(self, pattern: str) -> np.ndarray:
        """Return which records' values hold a match of `pattern`, a regular expression for RE2."""
        return np.append(matching(self.strings, pattern), False)[self.codes]

    def mapped(self, normal: Callable[[str], str], where: str = "") -> Texts:
        """Apply a function to each distinct value, or to those that hold a match of the RE2 pattern `where`."""
        if not self.distinct:
            return self
        chosen = matching(self.strings, where) if where else np.ones(self.distinct, bool)
        return self.becoming(changed_where(self.strings, chosen, normal))

    def word_by_word(self, normal: Callable[[str], str]) -> Texts:
        """Apply a function to each distinct word. A column has far fewer words than values."""
        if not self.distinct:
            return self
        lists = pc.ascii_split_whitespace(self.strings)
        words = Texts.of(lists.values).mapped(normal)
        starts = starts_of(words.filled)[np.asarray(lists.offsets)]
        return self.becoming(joined_runs(" ", words.strings.take(words.codes[words.filled]), starts))

    def split(self, parse: Callable[[str], tuple[str, ...]], parts: int) -> list[Texts]:
        """Parse each distinct value into `parts` texts, and return a column for each part."""
        parsed = [*zip(*map(parse, self.values), strict=True)] or [()] * parts
        return [Texts.of(list(part), self.codes) for part in parsed]

    def replaced(self, pattern: str, replacement: str = "") -> Texts:
        """Replace each match of `pattern`, a regular expression for RE2, in the values."""
        return self.rewritten((pattern, replacement))

    def rewritten(self, *steps: str | tuple[str, str]) -> Texts:
        """Make several replacements in turn. Each is a pattern with its replacement, or a pattern to remove."""
        strings = self.strings
        for step in steps if self.distinct else ():
            pattern, replacement = (step, "") if isinstance(step, str) else step
            if ALPHANUMERIC in pattern and pc.all(pc.string_is_ascii(strings)).as_py():
                pattern = pattern.replace(ALPHANUMERIC, "[:alnum:]")
            strings = pc.replace_substring_regex(strings, pattern, replacement)
        return self.becoming(strings)

    def or_else(self, other: Texts) -> Texts:
        """Return each record's value, or its value in `other` where it has none."""
        if not self.distinct or not other.distinct:
            return self if self.distinct else other
        codes = np.where(self.filled | ~other.filled, self.codes, other.codes + self.distinct)
        return Texts.of(pa.concat_arrays([self.strings, other.strings]), codes)

    def numbers(self, parse: Callable[[str], float]) -> np.ndarray:
        """Return each record's value parsed as a number, or NaN where it has none."""
        return np.array([*map(parse, self.values), np.nan])[self.codes]

    def key(self) -> np.ndarray:
        """Return a blocking key: a hash of each record's value, or 0 where it has none."""
        return np.append(hashes(self.strings), np.uint64(0))[self.codes]


@lean_kernel
def _sketch(starts: np.ndarray, data: np.ndarray, seen: np.ndarray, sketches: np.ndarray) -> None:
    for text in range(len(sketches)):
        bits = 0
        for byte in data[starts[text] : starts[text + 1]]:
            bits |= (byte >> 6 != 2) << ((byte + 26 * seen[byte]) & 63)  # a character is known by its first byte
            seen[byte] += 1
        for byte in data[starts[text] : starts[text + 1]]:
            seen[byte] = 0
        sketches[text] = bits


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
