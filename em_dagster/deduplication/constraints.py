"""What every cluster must keep to: the labels, the job's rules, and perhaps one record from each source."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from em_dagster.candidates.search import ends, pair_keys
from em_dagster.deduplication.linkage import Forbidden
from em_dagster.entities import EntitySet
from em_dagster.errors import InputError
from em_dagster.matrices import incidence
from em_dagster.scoring.rules import Rule, barred
from em_dagster.text.terms import Terms


def components(pairs: pd.DataFrame, size: int) -> np.ndarray:
    return np.asarray(connected_components(incidence(*ends(pairs), (size, size)), directed=False)[1], np.int64)


def check_consistent(labels: pd.DataFrame, records: EntitySet) -> None:
    matches, others = labels[labels["label"] == 1], labels[labels["label"] == 0]
    group = components(matches, len(records))
    for a, b in others.loc[group[others["left"]] == group[others["right"]], ["left", "right"]].to_numpy()[:1]:
        import networkx

        path = networkx.shortest_path(networkx.Graph(matches[["left", "right"]].to_numpy().tolist()), a, b)
        names = records.shown_ids[path]
        raise InputError(
            f"The labels contradict each other: {' = '.join(names)}, but {names[0]} and {names[-1]} are labelled 0. "
            "Remove one of those labels."
        )


@dataclass(frozen=True)
class Constraints:
    records: EntitySet
    terms: Terms
    labels: pd.DataFrame
    rules: list[Rule]
    one_per_source: bool

    def start(self) -> np.ndarray:
        """Labelled matches are together, and so are identical records where nothing speaks against it."""
        matches, others = (self.labels[self.labels["label"] == label] for label in (1, 0))
        unbound = np.bincount(self.terms.left.cells["entity"], minlength=len(self.records)) > 0
        unbound[np.concatenate(ends(others))] = False
        free = np.flatnonzero(unbound & (not self.one_per_source))
        first = pd.Series(free).groupby(self.records.digests[free]).transform("first")
        copies = pd.DataFrame({"left": first, "right": free}, dtype=np.int64)
        copies = copies[(copies["left"] != copies["right"]) & ~self.barred(copies)]
        return components(pd.concat([matches[["left", "right"]], copies]), len(self.records))

    def barred(self, pairs: pd.DataFrame) -> np.ndarray:
        broken = barred(self.rules, self.terms, pairs)
        if self.one_per_source:
            source = pd.factorize(self.records.records["source"])[0]
            broken |= source[pairs["left"]] == source[pairs["right"]]
        return broken

    @property
    def forbidden(self) -> Forbidden | None:
        return self._forbidden if self.rules or self.one_per_source or (self.labels["label"] == 0).any() else None

    def _forbidden(self, cluster: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        x, y = (cluster[end] for end in ends(self.labels[self.labels["label"] == 0]))
        broken = np.isin(pair_keys(a, b), pair_keys(np.minimum(x, y), np.maximum(x, y)))
        for name, _, strict in self.rules:
            # A record that has the column speaks for its cluster, so that a blank one cannot bridge two values.
            speaker, filled = (
                np.full(cluster.max() + 1, -1),
                np.flatnonzero(np.diff(self.terms.left.column(name).starts)),
            )
            speaker[cluster] = np.arange(len(cluster))
            speaker[cluster[filled]] = filled
            broken |= barred(
                [(name, name, strict)], self.terms, pd.DataFrame({"left": speaker[a], "right": speaker[b]})
            )
        if self.one_per_source:
            source, names = pd.factorize(self.records.records["source"])
            has = incidence(cluster, source, (cluster.max() + 1, len(names)))
            broken |= has[a].multiply(has[b]).sum(axis=1) > 0
        return broken
