"""Evidence against a pair of graph entities, where the anchors show that matches hardly ever differ so."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.blocking.search import pair_indices
from em_dagster.comparing.conflicts import SMOOTHING, net_conflict
from em_dagster.core.matrices import incidence, paired_dot
from em_dagster.graphs.neighbours import Graph
from em_dagster.reading.entities import NAME, SYNONYM, EntitySet
from em_dagster.text.tokens import KINDS

RELATIONS = 8  # aligned relations, those with the most support, that are checked
MOST_TYPES = 300  # of a side, the commonest, that are told apart
SPECIFIC_NAME = np.log1p(1.4)  # shared words, worth this many unique ones, that outweigh a fact that is off
# Specific neighbours that make two names more than siblings, and the worth in them of a rare value.
ENOUGH_SHARED, VALUE_WORTH = 2.5, 2.0
OTHER_WORDS, OTHER_SPELLING = ["only left", "only right"], ["mistyped", "cut short"]
FEWEST_ANCHORS, SELDOM = 3, 0.05  # that must have each of two types, and the share of them that may have both


@dataclass(frozen=True)
class TypeConflicts:
    """Each side's entities by type, and which left and right types the anchors show, or leave free, to go together."""

    left: sparse.csr_array
    right: sparse.csr_array
    possible: sparse.csr_array

    @classmethod
    def of(cls, left: EntitySet, right: EntitySet, anchors: pd.DataFrame) -> TypeConflicts:
        (x, x_names), (y, y_names), (a, b) = _by_type(left), _by_type(right), pair_indices(anchors)
        together, fewer = (x[a].T @ y[b]).toarray(), np.minimum.outer(x[a].sum(axis=0), y[b].sum(axis=0))
        # One anchor is taken off, or a pair would vouch for itself.
        possible = (together - 1 > SELDOM * fewer) | np.equal.outer(x_names, y_names)
        if left is not right:  # within one graph, two types are two kinds of thing until the anchors show otherwise
            possible |= fewer - together < FEWEST_ANCHORS
        return cls(x, y, sparse.csr_array(possible.astype(np.float32)))

    def __call__(self, pairs: pd.DataFrame) -> np.ndarray:
        a, b = pair_indices(pairs)
        typed = np.diff(self.left.indptr)[a] * np.diff(self.right.indptr)[b] > 0
        return (typed & (paired_dot(self.left @ self.possible, self.right, a, b) == 0)).astype(np.float32)


def _by_type(entities: EntitySet) -> tuple[sparse.csr_array, np.ndarray]:
    cells = entities.attributes[entities.attributes["column"] == "type"]
    counts = cells["value"].astype(object).value_counts()
    names = counts.index[counts >= FEWEST_ANCHORS][:MOST_TYPES]
    code = names.get_indexer(cells["value"].astype(object))
    shape = len(entities), len(names) + 1
    # The rarer types share the last column.
    return incidence(cells["entity"].to_numpy(), code % shape[1], shape), np.append(names, "")


class LinkConflicts:
    """Finds the aligned relations in which both of a pair have neighbours, and none in common: no author, say."""

    def __init__(
        self, left: Graph, right: Graph, likely: pd.DataFrame, anchors: pd.DataFrame, relations: pd.DataFrame
    ) -> None:
        """Neighbours are in common if they are a `likely` pair. The `anchors` show how often they are, for matches."""
        aligned = (
            relations.sort_values("support", ascending=False, kind="stable")
            .drop_duplicates("left")
            .drop_duplicates("right")
        )
        self._views = [
            (_through(left, own, likely["left"]), _through(right, other, likely["right"]))
            for own, other in aligned[["left", "right"]].to_numpy()[:RELATIONS]
        ]
        both, agreeing = self._compared(anchors)
        self._reliability = agreeing.sum(axis=1) / (both.sum(axis=1) + SMOOTHING)

    def __call__(self, pairs: pd.DataFrame) -> np.ndarray:
        return net_conflict(*self._compared(pairs), self._reliability)

    def _compared(self, pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        (a, b), (both, agreeing) = pair_indices(pairs), np.zeros((2, len(self._views), len(pairs)), bool)
        for at, ((x, x_has), (y, y_has)) in enumerate(self._views):
            both[at] = x_has[a] & y_has[b]
            agreeing[at, both[at]] = paired_dot(x, y, a[both[at]], b[both[at]]) > 0
        return both, agreeing


def _through(graph: Graph, relation: int, anchored: pd.Series) -> tuple[sparse.csr_array, np.ndarray]:
    """Return each entity's anchored neighbours by this relation, and whether it has any neighbour by it."""
    facts = graph.facts[graph.facts["relation"] == relation]
    near = incidence(facts["entity"].to_numpy(), facts["other"].to_numpy(), graph.near.shape)
    return near[:, anchored.to_numpy()], np.diff(near.indptr) > 0


def qualified(evidence: pd.DataFrame, columns: pd.DataFrame, within: EntitySet | None) -> pd.DataFrame:
    """Return the evidence with conflicts only where the name says little, as Preface does.

    For pairs `within` one graph, it also marks the siblings.
    """
    for name in evidence.columns.intersection(["values in conflict", "links in conflict"]):
        evidence[name] *= evidence["shared"] < SPECIFIC_NAME
    if within is None:
        return evidence
    return evidence.assign(siblings=_siblings(evidence, columns, within.of_terms).astype(np.float32))


def _siblings(evidence: pd.DataFrame, columns: pd.DataFrame, of_terms: bool) -> pd.Series:
    """Return which pairs differ in name, and share little more than a parent.

    Terms are spelled with care and share much, so any difference is enough: afferent is not efferent.
    """

    def differing(ways: list[str]) -> pd.Series:
        return evidence[[f"{kind}s {way}" for kind in KINDS for way in ways]].sum(axis=1) > 0

    if of_terms:
        return differing(OTHER_WORDS + OTHER_SPELLING)
    own = columns[~columns[["left", "right"]].isin([NAME, SYNONYM]).any(axis=1)]
    equal = evidence[[f"{a} ~ {b}: equal" for a, b in zip(own["left"], own["right"], strict=True)]].sum(axis=1)
    return differing(OTHER_WORDS) & (np.expm1(evidence["neighbours shared"]) + equal * VALUE_WORTH < ENOUGH_SHARED)
