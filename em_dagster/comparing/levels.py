"""Comparing pairs of records field by field. Each comparison gives an outcome: one small integer."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from em_dagster.blocking.search import pair_indices, pair_keys
from em_dagster.core.arrays import positions_in
from em_dagster.core.compiled import in_threads, parts
from em_dagster.fields.base import MISSING, Field, FieldType, Frequencies
from em_dagster.fields.catalogue import TYPES
from em_dagster.fields.values import Cells, Table

# An outcome packs a level of agreement and the idf of the agreeing value: level * IDF_STEPS + idf / IDF_STEP. It is
# MISSING if either record has no value.
IDF_STEP, IDF_STEPS = 0.25, 100


def level_of(outcomes: np.ndarray) -> np.ndarray:
    return outcomes // IDF_STEPS


def idf_of(outcomes: np.ndarray) -> np.ndarray:
    return outcomes % IDF_STEPS * IDF_STEP


def read_fields(
    fields: Sequence[Field], tables: Sequence[Table], known: Sequence[Frequencies] | None = None
) -> list[FieldType]:
    """Return each field's values in normal form. They give blocking keys, but are not prepared for comparing."""
    sharing = defaultdict(list)  # the parts of a name are several fields with the same cells
    for at, field in enumerate(fields):
        sharing[repr((field.left, field.right))].append(at)

    def read(group: list[int]) -> dict[int, FieldType]:
        cells = Cells(list(zip(tables, (fields[group[0]].left, fields[group[0]].right), strict=False)))
        return {at: TYPES[fields[at].type](fields[at], cells, known[at] if known else None) for at in group}

    made = ChainMap(*in_threads(read, sharing.values()))
    return [made[at] for at in range(len(fields))]


class Comparer:
    """Compares records field by field. It holds the normalised values of one table, or of a left and a right one."""

    def __init__(
        self, fields: Sequence[Field], tables: Sequence[Table], known: Sequence[Frequencies] | None = None
    ) -> None:
        self.sizes = [table.size for table in tables]
        self.right_start = sum(self.sizes[:-1])
        self.values = read_fields(fields, tables, known)
        in_threads(lambda values: values.prepare(), self.values)
        self._filled = [values.filled() for values in self.values]
        self._keys: dict[int, list[np.ndarray]] = {}
        self._remembered = np.zeros(0, np.int64), np.zeros((0, len(fields)), np.int16)

    def keys(self, fields: Collection[int]) -> dict[int, list[np.ndarray]]:
        """Return the blocking keys of the fields with these numbers."""
        new = [at for at in fields if at not in self._keys]
        self._keys.update(zip(new, in_threads(lambda at: self.values[at].keys(), new), strict=True))
        return {at: self._keys[at] for at in fields}

    @property
    def fields(self) -> list[Field]:
        return [values.field for values in self.values]

    @property
    def frequencies(self) -> list[Frequencies]:
        return [values.frequencies or Frequencies.none() for values in self.values]

    def __call__(self, pairs: pd.DataFrame) -> np.ndarray:
        """Return a pair-by-field array of outcomes."""
        (left, right), (keys, known) = pair_indices(pairs), self._remembered
        at = positions_in(keys, pair_keys(left, right))
        new = np.flatnonzero(at < 0)
        outcomes = known.take(at, 0) if len(keys) else np.empty((len(at), len(self.values)), np.int16)
        if len(new):
            outcomes[new] = self.between(left[new], right[new] + self.right_start)
        return outcomes

    def remember(self, pairs: pd.DataFrame, outcomes: np.ndarray) -> None:
        """Keep the outcomes of sorted pairs. Scoring, clustering and the reasons all ask for the candidates again."""
        self._remembered = pair_keys(*pair_indices(pairs)), outcomes

    def between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the outcomes of any two records `a` and `b`, with the right records numbered after the left ones."""
        outcomes = np.full((len(a), len(self.values)), MISSING, np.int16)

        def compare(part: slice) -> None:
            left, right = a[part].astype(np.intp), b[part].astype(np.intp)
            for at, (values, filled) in enumerate(zip(self.values, self._filled, strict=True)):
                both = np.flatnonzero(filled[left] & filled[right])
                if len(both):
                    level, idf = values.compare(left[both], right[both])
                    weighed = np.array([each.by_frequency for each in values.levels])[level]
                    steps = np.clip(np.round(idf / IDF_STEP), 0, IDF_STEPS - 1).astype(np.int16) * weighed
                    outcomes[part][both, at] = np.maximum(
                        level.astype(np.int16) * IDF_STEPS + steps * (level >= 0), MISSING
                    )

        in_threads(compare, parts(len(a)))
        return outcomes
