"""Two graphs as their likely pairs describe them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from em_dagster.core.strings import found_in
from em_dagster.graphs.conflicts import LinkConflicts
from em_dagster.graphs.neighbours import Graph, Neighbourhoods, align_relations
from em_dagster.reading.entities import EntitySet
from em_dagster.scoring.pairs import both_ways, confident

ANCHOR = 0.05  # pairs above this are anchors, weighted by their probability: hard anchors lock errors in
# A conflict counts only if the two share less than about one specific neighbour: in a rich graph, any fact may be off.
FEW_SHARED = 0.4


@dataclass(frozen=True)
class Structure:
    neighbourhoods: Neighbourhoods
    conflicts: LinkConflicts

    def evidence(self, pairs: pd.DataFrame) -> pd.DataFrame:
        evidence = self.neighbourhoods.evidence(pairs)
        strangers = evidence["neighbours shared"] < FEW_SHARED
        return evidence.assign(**{"links in conflict": self.conflicts(pairs) * strangers})


@dataclass(frozen=True)
class GraphPair:
    left: EntitySet
    right: EntitySet

    @cached_property
    def graphs(self) -> tuple[Graph, Graph]:
        return (left := Graph.of(self.left)), left if self.right is self.left else Graph.of(self.right)

    @cached_property
    def shared(self) -> pd.DataFrame:
        """The IRIs that both sides mention and neither names, as a vocabulary's. They are anchors, and no matches."""
        a, b = (np.flatnonzero(side.records["mentioned"] & (side.names == "")) for side in (self.left, self.right))
        found = found_in(self.left.ids[a], self.right.ids[b])
        return pd.DataFrame({"left": a[found >= 0], "right": b[found[found >= 0]], "probability": 1.0})

    @cached_property
    def _selves(self) -> pd.DataFrame:
        """Within one graph, each entity is the same as itself, and so is an IRI that several sources mention."""
        own = pd.DataFrame({"left": range(len(self.left)), "right": range(len(self.left)), "probability": 1.0})
        return pd.concat([own, both_ways(self.shared)]).drop_duplicates()

    def structure(self, ranked: pd.DataFrame, graphs: tuple[Graph, Graph] | None = None) -> Structure:
        """Describe both sides, or these `graphs` in their place, by the likely pairs in `ranked`."""
        graphs, anchors = graphs or self.graphs, confident(ranked)
        given = self._selves if self.left is self.right else self.shared
        likely, known = (pd.concat([each, given]) for each in (ranked[ranked["probability"] > ANCHOR], anchors))
        relations = align_relations(*graphs, given if self.left is self.right else known)
        return Structure(
            Neighbourhoods.of(*graphs, likely, relations), LinkConflicts(*graphs, likely, anchors, relations)
        )

    def with_queries(self, ranked: pd.DataFrame, edges: pd.DataFrame, count: int) -> Structure:
        """Return the structure with `count` entities added after the left ones. Their `edges` number them from 0."""
        size, own = len(self.left), self.left.edges
        added = edges.assign(head=edges["head"] + size).astype(dict(own.dtypes))
        records = self.left.records.iloc[np.r_[:size, np.zeros(count, int)]]
        longer = replace(self.left, records=records, edges=pd.concat([own, added], ignore_index=True))
        return self.structure(ranked, (Graph.of(longer), self.graphs[1]))
