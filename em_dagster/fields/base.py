"""What every field type has: levels of agreement, a normal form, blocking keys and a prior."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from em_dagster.config.matching import Role
from em_dagster.core.hashing import hashes
from em_dagster.core.strings import arrow, column_of
from em_dagster.fields.values import Cells, Texts

MISSING = -1  # the level of a pair in which a record has no value
FEW_RECORDS = 20  # added to a table's size, so that three equal values in six rows do not make a value common
STRICT, LENIENT = 0.02, 0.15  # the caps that a role puts on a type's own limits: see `FieldType.limits`
Verdict = Literal["agrees", "near", "conflicts"]
Compared = tuple[np.ndarray, np.ndarray]  # each pair's level, and the idf of what it agrees on


@dataclass(frozen=True)
class Level:
    """One level of agreement between two values, with its Fellegi-Sunter priors.

    `m` is the level's probability for two copies of one value. `u` is its probability for two unrelated records or, if
    the level is weighed `by_frequency`, a multiple of the value's frequency. `likely` is the probability of a match if
    this field is the only evidence. `most` caps the share of one table's duplicates whose names are at this level.
    """

    words: str
    verdict: Verdict
    m: float
    u: float
    by_frequency: bool = False
    likely: float = 0.0
    most: float = 1.0


DIFFERENT = Level("different", "conflicts", 0, 1)


@dataclass(frozen=True)
class Field:
    """One attribute that records are compared on. `left` and `right` give each side's columns for each of its parts.

    An `assumed` field is taken to be evidence. Any other weighs nothing until the data show that it is. `offset` is how
    far the right side's dates or amounts lie from the left's. `options` are the words that tell a title's variants
    apart.
    """

    name: str
    type: str
    role: Role
    left: dict[str, list[str]]
    right: dict[str, list[str]]
    assumed: bool = True
    steered: bool = False  # whether the job set its role
    offset: float = 0.0
    options: Sequence[str] = ()


@dataclass(frozen=True)
class Frequencies:
    """The number of `records` that had each value or token. Those that at most two had are left out."""

    records: int
    counts: pd.DataFrame  # value and count

    @classmethod
    def of(cls, values: pa.Array, counts: np.ndarray, records: int) -> Frequencies:
        return cls(records, pd.DataFrame({"value": column_of(values.filter(counts > 2)), "count": counts[counts > 2]}))

    @classmethod
    def none(cls) -> Frequencies:
        return cls.of(arrow([]), np.zeros(0, int), 0)

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The values' hashes in rising order, and their counts. Both end in an entry that no value has."""
        order = np.argsort(hashed := hashes(self.counts["value"]))
        return np.append(hashed[order], ~np.uint64(0)), np.append(self.counts["count"].to_numpy()[order], 2)

    def count(self, values: pa.Array) -> np.ndarray:
        """Return how many records had each value, taking 2 for one that is not listed."""
        (known, counts), hashed = self._sorted, hashes(values)
        at = np.searchsorted(known, hashed)
        return np.where(known[at] == hashed, counts[at], 2)


class FieldType(ABC):
    """Base class of field types. An instance holds one field's normalised values, left records before right."""

    levels: ClassVar[tuple[Level, ...]]
    # The prior share of matches whose two values are unrelated, and the cap on the share of matches that conflict
    # in an identity field.
    changes: ClassVar[float] = 0.15
    max_conflict_rate: ClassVar[float] = 0.03
    max_near_rate: ClassVar[float] = 1.0  # the cap on the share of matches with near values, in an identity field
    lookalikes_share: ClassVar[float] = 1.0  # the cap on the share of look-alikes that agree, in an identity field
    varies_alone: ClassVar[bool] = True  # whether two things can differ in this field and no other
    max_variants: ClassVar[float] = np.inf  # the most pairs, for each record, that differ only so
    decisive: ClassVar[bool] = False  # whether equal values make two things the same, however they are named
    of_a_place: ClassVar[bool] = False  # whether each branch of a business has a value of its own
    levels_are_distances: ClassVar[bool] = False  # whether its levels are distances, whose scale only the data can tell
    # The assumed frequency of a value that only one pair has. It is `usual_frequency` in a tiny table, and tends to
    # `unseen` divided by the number of records in a large one.
    usual_frequency: ClassVar[float] = 0.005
    unseen: ClassVar[float] = 0.5

    def __init__(self, field: Field, cells: Cells, known: Frequencies | None) -> None:
        """Frequencies are counted here, unless they are `known` from the records that a model was fitted on."""
        self.field, self.cells, self.frequencies = field, cells, known
        self.read()

    @classmethod
    def limits(cls, field: Field) -> tuple[float, float]:
        """Return the caps on the share of matches that conflict in the field, and of look-alikes that agree in it."""
        if field.steered and field.role == "identity":
            return min(cls.max_conflict_rate, STRICT), cls.lookalikes_share
        if field.role == "identifier":
            return min(cls.max_conflict_rate, LENIENT), min(cls.lookalikes_share, STRICT)
        return cls.max_conflict_rate, cls.lookalikes_share

    @abstractmethod
    def read(self) -> None:
        """Put the cells in normal form, as far as `keys` needs."""

    def prepare(self) -> None:
        """Work out what only comparing needs, such as the values' idf. Some types need nothing."""
        return

    @abstractmethod
    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        """Return the level of each pair (a[i], b[i]), and the idf of what it shares. Both records have a value."""

    @abstractmethod
    def filled(self) -> np.ndarray:
        """Return a mask of the records that have a value."""

    def keys(self) -> list[np.ndarray]:
        """Return blocking keys: arrays with a hash for each record that its duplicates likely share, or 0 for none."""
        return []

    def offset(self, a: np.ndarray, b: np.ndarray) -> float:
        """Return how far the right values of these likely matches lie from the left ones, if the type has a scale."""
        return 0.0

    def idf(self, values: pa.Array, counts: np.ndarray, records: int) -> np.ndarray:
        """Return each value's idf: minus the log of the chance that an unrelated record has it."""
        if self.frequencies is None:
            self.frequencies = Frequencies.of(values, counts, records)
        else:
            counts = self.frequencies.count(values)
        others, size = np.maximum(counts - 2.0, 0), self.frequencies.records
        # The first few other records with a value are more likely the pair's own duplicates than non-matches.
        seen = others**2 / (others + 3) / (size + FEW_RECORDS)
        return -np.log(np.minimum(seen + np.exp(-self.max_idf), 1))

    @property
    def max_idf(self) -> float:
        """The idf of a value that only one pair has, which is the highest there is."""
        size = self.frequencies.records if self.frequencies else 0
        return float(np.log(size / self.unseen + 1 / self.usual_frequency))

    def value_idf(self, texts: Texts) -> np.ndarray:
        """Return the idf of each of the distinct values in `texts`."""
        return self.idf(texts.strings, texts.counts, int(texts.filled.sum()))


def first_true(conditions: Iterable[np.ndarray]) -> np.ndarray:
    """Return for each pair the index of the first condition that holds, or the number of conditions if none does."""
    listed = list(conditions)
    level, undecided = np.zeros(len(listed[0]), np.int8), np.ones(len(listed[0]), bool)
    for condition in listed:
        undecided &= ~condition
        level += undecided
    return level


def once_per_distinct(x: np.ndarray, y: np.ndarray, compare: Callable[[np.ndarray, np.ndarray], Any]) -> Any:
    """Run `compare` once on each distinct pair of codes, and return its arrays expanded to all the pairs."""
    at, distinct = pd.factorize(x.astype(np.int64) << 32 | y)
    return tuple(each[at] for each in compare(distinct >> 32, distinct & 0xFFFFFFFF))
