"""Constraints on a dedupe job's clusters: the labels, the job's rules, and perhaps one record from each source."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from em_dagster.blocking.search import pair_indices, pair_keys
from em_dagster.comparing.levels import Comparer
from em_dagster.core.errors import InputError
from em_dagster.core.matrices import incidence
from em_dagster.fields.base import MISSING
from em_dagster.reading.entities import EntitySet
from em_dagster.resolving.linkage import Forbidden
from em_dagster.scoring.rules import BoundRules


def components(pairs: pd.DataFrame, size: int) -> np.ndarray:
    """Return the connected component of each of `size` records, with the pairs as edges."""
    return np.asarray(connected_components(incidence(*pair_indices(pairs), (size, size)), directed=False)[1], np.int64)


def check_consistent(labels: pd.DataFrame, records: EntitySet) -> None:
    """Raise InputError if a chain of labelled matches joins two records that are labelled a non-match."""
    matches, others = labels[labels["label"] == 1], labels[labels["label"] == 0]
    group = components(matches, len(records))
    for a, b in others.loc[group[others["left"]] == group[others["right"]], ["left", "right"]].to_numpy()[:1]:
        import networkx

        path = networkx.shortest_path(networkx.Graph(matches[["left", "right"]].to_numpy().tolist()), a, b)
        names = records.shown_ids.take(path).to_pylist()
        raise InputError(
            f"The labels contradict each other: {' = '.join(names)}, but {names[0]} and {names[-1]} are labelled 0. "
            "Remove one of those labels."
        )


@dataclass(frozen=True)
class Constraints:
    """The must-link and cannot-link constraints on one set of records."""

    records: EntitySet
    labels: pd.DataFrame
    rules: BoundRules
    one_per_source: bool

    def start(self, comparer: Comparer, with_matches: bool = False) -> np.ndarray:
        """Return the initial clusters, which join identical records that nothing keeps apart.

        Identical records that lack what names the thing stay apart: two Smiths at one address may be two people.
        Of two copies that are labelled different, the one with more such labels leaves the rest. If the clusters will
        be joined `with_matches`, all records with such a label do, or a chain could lead round it.
        """
        others = self.labels[self.labels["label"] == 0]
        unbound = np.zeros(len(self.records), bool)
        unbound[self.records.attributes["entity"].to_numpy()] = not (self.one_per_source or self.records.is_graph)
        digests, ends = self.records.digests, others[["left", "right"]].to_numpy()
        parted = np.bincount(ends.ravel())[ends]
        leaving = (digests[ends] == digests[ends[:, ::-1]]) & (parted >= parted[:, ::-1])
        unbound[ends[leaving | with_matches]] = False
        ordered = np.sort(digests)
        free = np.flatnonzero(unbound & pd.Index(digests).isin(ordered[1:][ordered[1:] == ordered[:-1]]))
        first = pd.Series(free).groupby(digests[free]).transform("first")
        copies = pd.DataFrame({"left": first, "right": free}, dtype=np.int64)
        copies = copies[(copies["left"] != copies["right"]) & ~self.barred(copies)]
        known = comparer(copies) != MISSING
        naming = [at for at, field in enumerate(comparer.fields) if field.role == "identity"][:1]
        naming += [at for at, field in enumerate(comparer.fields) if field.role == "identifier" and naming]
        named = known[:, naming].any(axis=1) if naming else known.any(axis=1)
        return components(copies[named], len(self.records))

    def barred(self, pairs: pd.DataFrame) -> np.ndarray:
        """Return which pairs a rule, or one_per_source, keeps apart."""
        broken = self.rules.barred(pairs)
        if self.one_per_source:
            source = pd.factorize(self.records.records["source"])[0]
            broken |= source[pairs["left"]] == source[pairs["right"]]
        return broken

    @property
    def forbidden(self) -> Forbidden | None:
        """The function that says which merges of clusters would break a constraint, or None if none can."""
        bound = self.rules.barring or self.one_per_source or (self.labels["label"] == 0).any()
        return self._forbidden if bound else None

    def _forbidden(self, cluster: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        x, y = (cluster[end] for end in pair_indices(self.labels[self.labels["label"] == 0]))
        broken = np.isin(pair_keys(a, b), pair_keys(np.minimum(x, y), np.maximum(x, y)))
        for values, strict in self.rules.barring:
            # A record that has the column represents its cluster, so that a blank one cannot bridge two values.
            representative, filled = np.full(cluster.max() + 1, -1), np.flatnonzero(np.diff(values.left.indptr))
            representative[cluster] = np.arange(len(cluster))
            representative[cluster[filled]] = filled
            broken |= values.differ(pd.DataFrame({"left": representative[a], "right": representative[b]}), strict)
        if self.one_per_source:
            source, names = pd.factorize(self.records.records["source"])
            has = incidence(cluster, source, (cluster.max() + 1, len(names)))
            broken |= has[a].multiply(has[b]).sum(axis=1) > 0
        return broken
