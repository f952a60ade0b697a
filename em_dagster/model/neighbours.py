"""The neighbours that a looked-up row gives, as evidence."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.blocking.search import Found, pair_indices
from em_dagster.core.strings import found_in
from em_dagster.graphs.anchors import GraphPair, Structure
from em_dagster.model.parts import LazyModel
from em_dagster.reading.cells import flattened


class GivenNeighbours:
    """Rows that are linked to entities of the left graph, and are described as if they were in it."""

    def __init__(self, structure: Structure, linked: np.ndarray, first: int) -> None:
        self._structure, self._linked, self._first = structure, linked, first

    def candidates(self) -> Found:
        row, record = pair_indices(self._structure.neighbourhoods.nearest_right(self._first + self._linked))
        return row - self._first, record

    def evidence(self, row: np.ndarray, record: np.ndarray) -> pd.DataFrame:
        """Return the measures of these pairs, which are 0 for a row that gives no neighbour."""
        found = self._structure.evidence(pd.DataFrame({"left": row + self._first, "right": record}))
        return found.mul(np.isin(row, self._linked), axis=0)


class NeighbourReader:
    """Reads a row's neighbours: under a relation of the left graph, an entity's IRI or a name that only one has."""

    def __init__(self, parts: LazyModel) -> None:
        self._parts = parts

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> GivenNeighbours | None:
        left, relations = self._pair.left, self._relations
        cells = (
            (at, header.casefold(), value) for at, row in enumerate(rows) for header, value in flattened(row, "the row")
        )
        given = pd.DataFrame([(at, relations[name], value) for at, name, value in cells if value and name in relations])
        if not len(given):
            return None
        by_id = left.positions(given[2].to_numpy())
        tail = np.where(by_id >= 0, by_id, found_in(given[2].str.casefold().to_numpy(), self._unique_names))
        edges = pd.DataFrame({"head": given[0], "relation": given[1], "tail": tail})[tail >= 0].drop_duplicates()
        if not len(edges):
            return None
        structure = self._pair.with_queries(self._parts.part("run/scored"), edges, len(rows))
        return GivenNeighbours(structure, edges["head"].unique(), len(left))

    @cached_property
    def _pair(self) -> GraphPair:
        return GraphPair(*self._parts.graphs)

    @cached_property
    def _relations(self) -> dict[str, str]:
        return {name.casefold(): name for name in self._pair.left.edges["relation"].cat.categories}

    @cached_property
    def _unique_names(self) -> np.ndarray:
        names = pd.Series(self._pair.left.names).str.casefold()
        return names.mask(names.duplicated(keep=False), "").to_numpy()
