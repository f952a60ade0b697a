"""Comparing pairs of records field by field. Each comparison gives an outcome: one small integer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from em_dagster.blocking.search import pair_indices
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


class Comparer:
    """Compares records field by field. It holds the normalised values of one table, or of a left and a right one."""

    def __init__(
        self, fields: Sequence[Field], tables: Sequence[Table], known: Sequence[Frequencies] | None = None
    ) -> None:
        self.sizes = [table.size for table in tables]
        self.right_start = sum(self.sizes[:-1])
        shared: dict[str, Cells] = {}  # the parts of a name are several fields with the same cells
        self.values: list[FieldType] = []
        for at, field in enumerate(fields):
            cells = Cells(list(zip(tables, (field.left, field.right), strict=False)))
            cells = shared.setdefault(repr((field.left, field.right)), cells)
            self.values.append(TYPES[field.type](field, cells, known[at] if known else None))
        self._filled = [values.filled() for values in self.values]

    @property
    def fields(self) -> list[Field]:
        return [values.field for values in self.values]

    @property
    def frequencies(self) -> list[Frequencies]:
        return [values.frequencies or Frequencies.none() for values in self.values]

    def __call__(self, pairs: pd.DataFrame) -> np.ndarray:
        """Return a pair-by-field array of outcomes."""
        left, right = pair_indices(pairs)
        return self.between(left, right + self.right_start)

    def between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the outcomes of any two records `a` and `b`, with the right records numbered after the left ones."""
        outcomes = np.full((len(a), len(self.values)), MISSING, np.int16)

        def compare(part: slice) -> None:
            for at, (values, filled) in enumerate(zip(self.values, self._filled, strict=True)):
                both = np.flatnonzero(filled[a[part]] & filled[b[part]])
                if len(both):
                    level, idf = values.compare(a[part][both], b[part][both])
                    weighed = np.array([each.by_frequency for each in values.levels])[level]
                    steps = np.clip(np.round(idf / IDF_STEP), 0, IDF_STEPS - 1) * weighed
                    outcomes[part][both, at] = np.where(level < 0, MISSING, level.astype(int) * IDF_STEPS + steps)

        in_threads(compare, parts(len(a)))
        return outcomes
