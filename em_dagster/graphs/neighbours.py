"""Structural evidence for a pair of graph entities, from the anchors: the pairs that are believed to match so far."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.blocking.search import nearest, pair_indices, union
from em_dagster.core.matrices import incidence, paired_dot, row_of_entry, strongest, unit_rows, weighted
from em_dagster.reading.entities import EntitySet

TRANSLATIONS = 3  # relations on the other side that one relation may stand for
RELATION_SMOOTHING = 3  # added to a relation's count, so that one coincidence aligns nothing
PARALLEL = 4  # relations between the same two entities that count towards the alignment
BRIDGE_DEGREE = 20  # two-hop paths run only through entities with at most this many neighbours
FAR_NEIGHBOURS = 60  # two-hop neighbours kept for each entity, the most specific first
BY_NEIGHBOURS = 5  # candidates for each entity from each view
NO_NEIGHBOURS = (  # the measures that are 0 for an entity with no edges
    *("neighbours", "neighbours shared", "neighbours contained", "neighbours only left", "neighbours only right"),
    *(
        "neighbours in conflict",
        "facts",
        "facts shared",
        "two hops",
        "relations",
        "degree gap",
        "degree",
        "translation",
        "links in conflict",
    ),
)
ANCHORED = (*NO_NEIGHBOURS, "difference", "types in conflict")  # all the measures that need anchors


def adjacency(entities: EntitySet) -> sparse.csr_array:
    """Return the entity-by-entity matrix with 1 where an edge joins two different entities, in either direction."""
    edges = entities.edges[entities.edges["head"] != entities.edges["tail"]]
    directed = incidence(edges["head"].to_numpy(), edges["tail"].to_numpy(), (len(entities), len(entities)))
    return (directed + directed.T).sign()


@dataclass(frozen=True)
class Graph:
    """One side's edges, in both directions. Relation 2k is `relations[k]`, and 2k + 1 is its inverse."""

    relations: np.ndarray
    facts: pd.DataFrame  # entity, relation, other
    near: sparse.csr_array  # entity by entity, 1 if joined
    far: sparse.csr_array  # entity by entity, two hops apart
    profile: sparse.csr_array  # entity by relation

    @classmethod
    def of(cls, entities: EntitySet) -> Graph:
        # A self-loop would let an anchor be evidence for itself.
        edges = entities.edges[entities.edges["head"] != entities.edges["tail"]]
        head, tail = edges["head"].to_numpy(), edges["tail"].to_numpy()
        code = 2 * edges["relation"].cat.codes.to_numpy().astype(np.int32)
        entity, other, relation = np.r_[head, tail], np.r_[tail, head], np.r_[code, code + 1]
        names, size = edges["relation"].cat.categories.to_numpy(), len(entities)
        near = adjacency(entities)
        degree = np.diff(near.indptr)
        bridges = strongest(weighted(near, (degree <= BRIDGE_DEGREE) / np.maximum(degree, 1)), BRIDGE_DEGREE)
        far = bridges @ near
        far.data[row_of_entry(far) == far.indices] = 0
        facts = pd.DataFrame({"entity": entity, "relation": relation, "other": other})
        profile = incidence(entity, relation, (size, 2 * len(names))).log1p()
        return cls(names, facts, near, strongest(far, FAR_NEIGHBOURS), profile)


def align_relations(left: Graph, right: Graph, anchors: pd.DataFrame) -> pd.DataFrame:
    """Return how often a left and a right relation join the same anchors: left, right, support and strength."""
    a, b = (_between_anchors(graph, anchors[side]) for graph, side in ((left, "left"), (right, "right")))
    joined = a.merge(b, on=["entity", "other"], suffixes=("_left", "_right"))
    table = joined.groupby(["relation_left", "relation_right"]).size().rename("support").reset_index()
    table.columns = pd.Index(["left", "right", "support"])
    uses = [facts["relation"].value_counts()[table[side]].to_numpy() for facts, side in ((a, "left"), (b, "right"))]
    shares = [table["support"] / (count + RELATION_SMOOTHING) for count in uses]
    return table.assign(strength=(shares[0] + shares[1]) / 2)


def _between_anchors(graph: Graph, anchored: pd.Series) -> pd.DataFrame:
    """Return the facts that join two anchored entities, with each entity replaced by its anchor's number."""
    number = _anchor_numbers(graph, anchored)
    facts = graph.facts.assign(entity=number[graph.facts["entity"]], other=number[graph.facts["other"]])
    return facts[(facts["entity"] >= 0) & (facts["other"] >= 0)].groupby(["entity", "other"]).head(PARALLEL)


def _anchor_numbers(graph: Graph, anchored: pd.Series) -> np.ndarray:
    number = np.full(graph.near.shape[0], -1)
    number[anchored.to_numpy()] = np.arange(len(anchored))
    return number


@dataclass(frozen=True)
class View:
    """Both sides' entities as vectors over shared dimensions."""

    left: sparse.csr_array
    right: sparse.csr_array

    def idf(self) -> np.ndarray:
        frequency = [np.bincount(m.indices, minlength=m.shape[1]) for m in (self.left, self.right)]
        return np.log((max(self.left.shape[0], self.right.shape[0]) + 10) / np.maximum(np.maximum(*frequency), 1))

    @cached_property
    def unit(self) -> View:
        """The view as unit-length TF-IDF vectors, whose dot products are cosines."""
        idf = self.idf()
        return View(unit_rows(self.left, idf), unit_rows(self.right, idf))

    def dot(self, pairs: pd.DataFrame) -> np.ndarray:
        return paired_dot(self.left, self.right, *pair_indices(pairs))


@dataclass(frozen=True)
class Neighbourhoods:
    """Four views that describe each entity by its anchored neighbours and its relations."""

    graphs: tuple[Graph, Graph]
    near: View
    facts: View
    far: View
    profile: View

    @classmethod
    def of(cls, left: Graph, right: Graph, anchors: pd.DataFrame, relations: pd.DataFrame) -> Neighbourhoods:
        """Build the views. `anchors` has left, right and probability, and `relations` is from `align_relations`."""
        trust = np.sqrt(anchors["probability"].to_numpy())
        left_anchors, right_anchors = pair_indices(anchors)
        places = relations["left"].to_numpy(np.int32), relations["right"].to_numpy(np.int32)
        shape = left.profile.shape[1], right.profile.shape[1]
        translation = strongest(
            sparse.csr_array((relations["strength"].to_numpy(np.float32), places), shape=shape), TRANSLATIONS
        )
        return cls(
            (left, right),
            near=View(weighted(left.near[:, left_anchors], trust), weighted(right.near[:, right_anchors], trust)),
            facts=_fact_view(left, right, anchors, translation),
            far=View(
                weighted(left.far[:, left_anchors].sqrt(), trust), weighted(right.far[:, right_anchors].sqrt(), trust)
            ),
            profile=View(left.profile @ translation, right.profile),
        )

    def candidates(self, left_open: np.ndarray, right_open: np.ndarray) -> pd.DataFrame:
        """Return the likeliest partners of the still unmatched entities, among all and among the other unmatched."""
        found = []
        for view in (self.near.unit, self.facts.unit):
            for queries, documents in ((left_open, right_open), (left_open, np.arange(view.right.shape[0]))):
                a, b = nearest(view.left[queries], view.right[documents], BY_NEIGHBOURS)
                found.append((queries[a], documents[b]))
            for queries, documents in ((right_open, left_open), (right_open, np.arange(view.left.shape[0]))):
                b, a = nearest(view.right[queries], view.left[documents], BY_NEIGHBOURS)
                found.append((documents[a], queries[b]))
        return union(*found)

    def nearest_right(self, queries: np.ndarray) -> pd.DataFrame:
        """Return the likeliest partners of these left entities."""
        found = (nearest(view.left[queries], view.right, BY_NEIGHBOURS) for view in (self.near.unit, self.facts.unit))
        return union(*((queries[a], b) for a, b in found))

    def evidence(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Return each pair's structural features: shared neighbours and facts, relation profiles and degrees."""
        left, right = pair_indices(pairs)
        near = self.near
        idf = near.idf() / np.log(near.left.shape[0] + near.right.shape[0] + 10)
        shared = View(weighted(near.left, idf), near.right).dot(pairs)
        left_mass, right_mass = (near.left.power(2) @ idf)[left], (near.right.power(2) @ idf)[right]
        degrees = [
            np.log1p(np.diff(graph.near.indptr))[at] for graph, at in zip(self.graphs, (left, right), strict=True)
        ]
        evidence = {
            "neighbours": near.unit.dot(pairs),
            "neighbours shared": np.log1p(shared),
            "neighbours contained": shared / (np.minimum(left_mass, right_mass) + 0.1),
            "neighbours only left": np.log1p(np.maximum(left_mass - shared, 0)),
            "neighbours only right": np.log1p(np.maximum(right_mass - shared, 0)),
            "neighbours in conflict": np.log1p(np.maximum(np.minimum(left_mass, right_mass) - shared, 0)),
            "facts": self.facts.unit.dot(pairs),
            "facts shared": np.log1p(self._specific_facts().dot(pairs)),
            "two hops": self.far.unit.dot(pairs),
            "relations": self.profile.unit.dot(pairs),
            "degree gap": np.abs(degrees[0] - degrees[1]),
            "degree": np.minimum(*degrees),
        }
        return pd.DataFrame(evidence, dtype=np.float32)

    def _specific_facts(self) -> View:
        """Return the fact view, scaled so that a fact that k entities on each side share gives each pair 1/k."""
        left, right = (
            weighted(
                m, 1 / np.sqrt(np.maximum(m.power(2).sum(axis=0) / np.maximum(m.max(axis=0).toarray() ** 2, 1e-9), 1))
            )
            for m in (self.facts.left, self.facts.right)
        )
        return View(left, right)


def _fact_view(left: Graph, right: Graph, anchors: pd.DataFrame, translation: sparse.csr_array) -> View:
    """Return the view whose dimensions are (a relation of the right graph, an anchor)."""
    trust = np.sqrt(anchors["probability"].to_numpy(np.float32))
    sides = []
    for graph, side, to_right in (
        (left, "left", translation),
        (right, "right", sparse.eye_array(translation.shape[1], format="csr")),
    ):
        facts = graph.facts.merge(pd.DataFrame({"other": anchors[side].to_numpy(), "anchor": range(len(anchors))}))
        anchor = facts["anchor"].to_numpy()
        translated = to_right[facts["relation"].to_numpy()]
        fact = row_of_entry(translated)
        keys = translated.indices.astype(np.int64) * len(anchors) + anchor[fact]
        sides.append(
            (facts["entity"].to_numpy()[fact], keys, translated.data * trust[anchor[fact]], graph.near.shape[0])
        )
    dimension, dimensions = pd.factorize(np.concatenate([keys for _, keys, _, _ in sides]), sort=True)
    a, b = (
        sparse.csr_array(
            (weights.astype(np.float32), (rows, columns.astype(np.int32))), shape=(size, len(dimensions) + 1)
        )
        for (rows, _, weights, size), columns in zip(sides, np.split(dimension, [len(sides[0][1])]), strict=True)
    )
    return View(a, b)


def named_relations(left: Graph, right: Graph, aligned: pd.DataFrame) -> pd.DataFrame:
    """Return the relation alignment by name, for the report: each pair once, and whether it is an inverse."""
    forward = aligned[(aligned["left"] % 2 == 0) & (aligned["support"] > 1)]
    table = pd.DataFrame(
        {
            "left_relation": left.relations[forward["left"] // 2],
            "right_relation": right.relations[forward["right"] // 2],
            "inverse": (forward["right"] % 2 == 1).to_numpy(),
            "support": forward["support"].to_numpy(),
            "strength": forward["strength"].to_numpy(),
        }
    )
    return table.sort_values("strength", ascending=False, kind="stable", ignore_index=True)
