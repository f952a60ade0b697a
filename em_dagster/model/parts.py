"""Reading a saved model lazily, part by part, and comparing a few records under it."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.config.matching import Rules
from em_dagster.model.contents import Index, Model, Run, Serving
from em_dagster.reading.entities import EntitySet, stacked_records
from em_dagster.scoring.rules import BoundRules
from em_dagster.scoring.tables import table_evidence
from em_dagster.scoring.weights import FieldEvidence
from em_dagster.storage import formats
from em_dagster.text.cells import comparable
from em_dagster.text.terms import Terms


class LazyModel:
    """A model whose fields are read from `folder` on first use. Those given as `known` are not read."""

    def __init__(self, folder: Path | None, **known: Any) -> None:
        self.folder, self._known = folder, known
        self._wordless: tuple[np.ndarray, Terms] | None = None

    def part(self, path: str) -> Any:
        """Return a field of `Model`, such as run, or a field of that, such as run/left."""
        outer, _, inner = path.partition("/")
        if inner and outer in self._known:
            return getattr(self._known[outer], inner)
        if path not in self._known and self.folder:
            kind = get_type_hints(Model)[outer]
            self._known[path] = formats.load(get_type_hints(kind)[inner] if inner else kind, self.folder / path)
        return self._known[path]

    def whole(self) -> Model:
        """Read every part, and return the model."""
        return Model(**{name: self.part(name) for name in get_type_hints(Model)})

    @property
    def serving(self) -> Serving:
        return self.part("serving")

    @property
    def index(self) -> Index:
        return self.part("index")

    @property
    def run(self) -> Run:
        return self.part("run")

    @property
    def within(self) -> bool:
        """Whether the model is a dedupe job's."""
        return self.part("run/right") is None

    @property
    def graphs(self) -> tuple[EntitySet, EntitySet]:
        """Both sides as they were read, with any edges."""
        return self.part("run/left"), self.part("run/left" if self.within else "run/right")

    @cached_property
    def sides(self) -> tuple[EntitySet, EntitySet]:
        return comparable_sides(*self.graphs)

    @property
    def dense(self) -> DenseNeighbours:
        return self.part("dense")

    def terms(self, sides: list[EntitySet]) -> Terms:
        """Return the terms of one side or two. If the job uses no words, they are empty, and are made once."""
        fields, sizes = self.serving.fields, np.array([*map(len, sides)])
        if self._wordless and (sizes <= self._wordless[0]).all():
            return self._wordless[1]
        left, *right = (fields.respelled(side, at) for at, side in enumerate(sides))
        terms = self.serving.vocabulary.terms(left, right[0] if right else None)
        self._wordless = None if fields.uses_words else (sizes, terms)
        return terms


def comparable_sides(left: EntitySet, right: EntitySet) -> tuple[EntitySet, EntitySet]:
    """Return each side with the cells that the other could have too. Only a graph has edges and languages to adapt."""
    adapted = left is not right and (left.is_graph or right.is_graph)
    return (comparable(left, right), comparable(right, left)) if adapted else (left, right)


class Compared:
    """The evidence of some records against a few others, from the same functions and statistics as the job's pairs."""

    def __init__(self, parts: LazyModel, records: EntitySet, others: EntitySet, a: np.ndarray, b: np.ndarray) -> None:
        """Each pair has the record at a position in `a` and the other at that in `b`. The pairs are sorted."""
        model = parts.serving
        sides = [stacked_records(records, others)] if parts.within else [records, others]
        self.pairs = pd.DataFrame({"left": a, "right": b + parts.within * len(records)})
        comparer = model.fields.comparer(*sides)
        comparer.remember(self.pairs, comparer(self.pairs))
        self.typed = FieldEvidence(comparer, model.scorer.weights, not model.fields.graphs)
        self.terms = parts.terms(sides)
        self.rules = BoundRules(Rules.model_validate(model.rules), sides[0], sides[-1])
        wording = self.terms if "words" in model.evidence else None
        self.evidence = table_evidence(self.typed, wording, model.aligned, None, self.pairs)
