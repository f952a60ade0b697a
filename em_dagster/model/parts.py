"""Reading a saved model lazily, part by part, and comparing a few records under it."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours, Indexes, build_indexes, search_indexes
from em_dagster.config.matching import Rules
from em_dagster.model.contents import Index, Model, Run, Serving
from em_dagster.reading.entities import EntitySet, stacked_records
from em_dagster.scoring.rules import BoundRules
from em_dagster.scoring.tables import table_evidence
from em_dagster.scoring.weights import FieldEvidence
from em_dagster.storage import formats
from em_dagster.text.cells import comparable


class LazyModel:
    """A model whose fields are read from `folder` on first use. Those given as `known` are not read."""

    def __init__(self, folder: Path | None, **known: Any) -> None:
        self.folder, self._known = folder, known

    def part(self, name: str) -> Any:
        """Return the field of `Model` with this name."""
        if name not in self._known and self.folder:
            self._known[name] = formats.load(get_type_hints(Model)[name], self.folder / name)
        return self._known[name]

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
        return self.run.right is None

    @cached_property
    def sides(self) -> tuple[EntitySet, EntitySet]:
        """The left and the right records, each with the cells that the other could have too."""
        left, right = self.run.left, self.run.right
        return (left, left) if right is None else (comparable(left, right), comparable(right, left))

    @cached_property
    def dense(self) -> tuple[DenseNeighbours, Indexes]:
        indexes = build_indexes(self.part("embeddings"))
        return search_indexes(self.part("embeddings"), indexes), indexes


class Compared:
    """The evidence of one record against a few others, from the same functions and statistics as the job's pairs."""

    def __init__(self, parts: LazyModel, record: EntitySet, others: EntitySet) -> None:
        model, count = parts.serving, len(others)
        sides = [stacked_records(record, others)] if parts.within else [record, others]
        self.pairs = pd.DataFrame({"left": np.zeros(count, int), "right": np.arange(count) + parts.within})
        self.typed = FieldEvidence(model.fields.comparer(*sides), model.scorer.weights, not model.fields.graphs)
        left, *right = (model.fields.respelled(side, at) for at, side in enumerate(sides))
        self.terms = model.vocabulary.terms(left, right[0] if right else None)
        self.rules = BoundRules(Rules.model_validate(model.rules), sides[0], sides[-1])
        wording = self.terms if "words" in model.evidence else None
        self.evidence = table_evidence(self.typed, wording, model.aligned, None, self.pairs)
