"""Collective rounds: gather the evidence for the candidates, learn from it, and find the next candidates."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.blocking.search import nearest, pair_indices, pair_keys, union
from em_dagster.comparing.columns import SAMPLE, align_columns
from em_dagster.comparing.conflicts import with_reliability
from em_dagster.comparing.tokens import in_parts
from em_dagster.comparing.wording import text_evidence
from em_dagster.config.settings import Cardinality
from em_dagster.core.arrays import positions_in
from em_dagster.core.progress import progress
from em_dagster.graphs.anchors import GraphPair, Structure
from em_dagster.graphs.conflicts import TypeConflicts, qualified
from em_dagster.graphs.differences import difference_evidence
from em_dagster.graphs.neighbours import BY_NEIGHBOURS, View, align_relations, named_relations
from em_dagster.graphs.translation import translations
from em_dagster.reading.entities import EntitySet
from em_dagster.scoring.competition import among_best
from em_dagster.scoring.linear import BIAS, CONFLICTS, GRAPH_PRIOR, PRIOR, TERM_NAMES, TEXT_START, Linear
from em_dagster.scoring.pairs import SETTLED, Round, confident, labels_of, of_one_kind
from em_dagster.scoring.self_training import self_train
from em_dagster.scoring.weights import FieldEvidence
from em_dagster.text.terms import Terms

SINGLE_ITERATIONS, ROUND_ITERATIONS = 8, 3  # of self-training. It levels off by eight, and rounds repeat it
TYPED_TRUST = 0.3  # the starting coefficient of a typed field's weight: a graph's values are also among its words
CARRIED, CARRIED_PROBABILITY = 3, 0.001  # a pair stays a candidate if it is among an entity's best, or this likely
CONVERGED = 0.004  # rounds end when fewer than this share of the confident pairs change
RELEARNED = 0.05  # the translation table is learned again once this share of its anchors has changed
SPREAD = 4  # prior log-odds for each neighbour cosine while spreading, when few entities have two anchored neighbours
WORDS_SLOPE, EVEN_WORDS = 14, 0.5  # prior log-odds from all of a graph entity's values, for when names are opaque
COSINE_SLOPE, EVEN_COSINE = 25, 0.75  # and from the encoder's cosine, for when scripts differ
SIDES = ["left", "right"]


def _differ(before: pd.DataFrame, after: pd.DataFrame, share: float) -> bool:
    """Return whether the pairs that came or went are more than this share of those `after`."""
    a, b = (pair_keys(*pair_indices(each)) for each in (before, after))
    return len(np.setxor1d(a, b, assume_unique=True)) > share * len(after)


class Anchored(NamedTuple):
    """Both graphs as the anchors describe them: by neighbours, and by names translated in either direction."""

    structure: Structure
    forward: View
    backward: View

    def evidence(self, pairs: pd.DataFrame) -> pd.DataFrame:
        translation = (self.forward.dot(pairs) + self.backward.dot(pairs)) / 2
        return self.structure.evidence(pairs).assign(translation=translation)


@dataclass(frozen=True)
class GraphMatcher:
    """Runs the collective rounds on two graphs, and holds all that stays the same from round to round."""

    left: EntitySet
    right: EntitySet
    terms: Terms
    dense_neighbours: DenseNeighbours | None
    typed: FieldEvidence
    bulk_cardinality: Cardinality
    spreading: bool = False  # from a few seeds, when reaching the rest of the graph matters more than caution

    @property
    def collective(self) -> bool:
        """Whether both sides have edges, so that one pair can be evidence for another."""
        return bool(len(self.left.edges) and len(self.right.edges))

    @property
    def of_terms(self) -> bool:
        """Whether both sides are ontologies or thesauri. Their names are reworded, where proper names are not."""
        return self.left.of_terms and self.right.of_terms

    @property
    def _names_prior(self) -> dict[str, float]:
        return CONFLICTS | (TERM_NAMES if self.of_terms else {})

    @cached_property
    def pair(self) -> GraphPair:
        return GraphPair(self.left, self.right)

    def rounds(self, ranked: pd.DataFrame, labels: pd.DataFrame, most: int) -> Round:
        """Rescore the pairs until the confident ones stop changing, for `most` rounds at most; one without edges."""
        likely, result = confident(ranked), None
        learned_from, translated = likely, None
        for _ in progress(range(most if self.collective else 1), "  rounds"):
            anchors = confident(ranked)
            if self.collective and (translated is None or _differ(learned_from, anchors, RELEARNED)):
                learned_from, translated = anchors, translations(self.terms, anchors)
            result = self._round(ranked, labels, translated, result)
            before, likely = likely, confident(result.ranked)
            if not _differ(before, likely, CONVERGED):
                break
            ranked = result.ranked if self.dense_neighbours or self.spreading else self._hedged(result, labels)
        assert result
        return result

    def relations(self, ranked: pd.DataFrame) -> pd.DataFrame:
        """Return the pairs of relations that the confident pairs align, by name."""
        return named_relations(*self.pair.graphs, align_relations(*self.pair.graphs, confident(ranked)))

    def _hedged(self, result: Round, labels: pd.DataFrame) -> pd.DataFrame:
        """Average the probabilities with those at half the log-odds, so that early rounds do not commit too soon."""
        ranked, log_odds = result.ranked, result.log_odds
        softer = result.model.probability(ranked, log_odds / 2, labels_of(ranked, labels), self.bulk_cardinality)
        return ranked.assign(probability=(ranked["probability"] + softer) / 2)

    def _round(
        self, ranked: pd.DataFrame, labels: pd.DataFrame, translated: tuple[View, View] | None, last: Round | None
    ) -> Round:
        anchors, anchored = confident(ranked), self.anchored(ranked, translated)
        pairs = self.next_candidates(ranked, anchored, labels)
        columns = with_reliability(
            self.terms, align_columns(self.terms, anchors), anchors.iloc[:: len(anchors) // SAMPLE + 1]
        )
        evidence = self.evidence(ranked, anchored, pairs, columns, last)

        known = labels_of(pairs, labels)
        iterations = ROUND_ITERATIONS if self.collective else SINGLE_ITERATIONS
        sizes = len(self.left), len(self.right)
        model = self_train(
            pairs,
            evidence,
            PRIOR | self._names_prior | self.typed.prior(TYPED_TRUST),
            self.prior(evidence),
            known,
            sizes,
            self.bulk_cardinality,
            iterations,
        )
        return Round.of(pairs, evidence, model, columns, known)

    def evidence(
        self,
        ranked: pd.DataFrame,
        anchored: Anchored | None,
        pairs: pd.DataFrame,
        columns: pd.DataFrame,
        last: Round | None = None,
    ) -> pd.DataFrame:
        """Return all the evidence of the pairs, given the probabilities in `ranked`, which is sorted."""
        parts = self._values_evidence(pairs, columns, last), self.anchored_evidence(ranked, anchored, pairs)
        return qualified(pd.concat(parts, axis=1, copy=False), columns, self.left if self.left is self.right else None)

    def anchored_evidence(self, ranked: pd.DataFrame, anchored: Anchored | None, pairs: pd.DataFrame) -> pd.DataFrame:
        """Return the evidence that changes with the anchors."""
        evidence = anchored.evidence(pairs) if anchored else pd.DataFrame(index=range(len(pairs)))
        if self.of_terms:
            evidence["difference"] = difference_evidence(self.terms, ranked, pairs)
        evidence["types in conflict"] = TypeConflicts.of(self.left, self.right, confident(ranked))(pairs)
        return evidence

    def _values_evidence(self, pairs: pd.DataFrame, columns: pd.DataFrame, last: Round | None) -> pd.DataFrame:
        """Return the evidence that no anchor changes. The `last` round's is kept, if it aligned the same columns."""

        def measured(some: pd.DataFrame) -> pd.DataFrame:
            wording = text_evidence(self.terms, some, columns, self.dense_neighbours)
            return pd.concat([wording, self.typed(some)], axis=1)

        if last is None or not len(last.ranked) or not last.columns[SIDES].equals(columns[SIDES]):
            return in_parts(measured, pairs)
        at = positions_in(pair_keys(*pair_indices(last.ranked)), pair_keys(*pair_indices(pairs)))
        new = in_parts(measured, pairs[at < 0])
        values = last.evidence.to_numpy(np.float32).T[: new.shape[1]].take(at, 1)
        values[:, at < 0] = new.to_numpy(np.float32).T
        return pd.DataFrame(values.T, columns=new.columns, copy=False)

    def prior(self, evidence: pd.DataFrame) -> np.ndarray:
        """Return log-odds to start from. Any one agreement is enough: text, neighbours, values or embeddings."""
        structure = Linear(GRAPH_PRIOR | self._names_prior).log_odds(evidence)
        if self.spreading and "facts" in evidence:
            structure += SPREAD * (evidence["facts"] + evidence["neighbours"]).to_numpy()
        options = [Linear(TEXT_START).log_odds(evidence)]
        if "facts" in evidence:
            options.append(np.full(len(evidence), PRIOR[BIAS]))
        if self.left.is_graph and self.right.is_graph:
            options.append(WORDS_SLOPE * (evidence["words"].to_numpy() - EVEN_WORDS))
        if "meaning" in evidence and self.dense_neighbours and self.dense_neighbours.embeddings.across_scripts:
            options.append(COSINE_SLOPE * (evidence["meaning"].to_numpy() - EVEN_COSINE))
        return structure + np.fmax.reduce(options)

    def anchored(self, ranked: pd.DataFrame, translated: tuple[View, View] | None = None) -> Anchored | None:
        """Describe both graphs, if they have edges, by the likely pairs. Those translate the names, unless given."""
        if not self.collective:
            return None
        return Anchored(self.pair.structure(ranked), *(translated or translations(self.terms, confident(ranked))))

    def next_candidates(self, ranked: pd.DataFrame, anchored: Anchored | None, labels: pd.DataFrame) -> pd.DataFrame:
        """Return the pairs that are worth keeping, and those that the anchors find."""
        if not anchored:
            return union(pair_indices(ranked), pair_indices(labels))
        probability, (structure, forward, backward), shared = (
            ranked["probability"].to_numpy(),
            anchored,
            self.pair.shared,
        )
        settled = ranked[probability > SETTLED]
        left = np.setdiff1d(np.arange(len(self.left)), settled["left"])
        right = np.setdiff1d(np.arange(len(self.right)), settled["right"])
        a, b = nearest(forward.left[left], forward.right[right], BY_NEIGHBOURS)
        d, c = nearest(backward.right[right], backward.left[left], BY_NEIGHBOURS)
        found = [
            (left[a], right[b]),
            (left[c], right[d]),
            pair_indices(structure.neighbourhoods.candidates(left, right)),
        ]
        if self.dense_neighbours:
            close = self.dense_neighbours.pairs
            found.append(pair_indices(close[close["left"].isin(left) | close["right"].isin(right)]))
        carried = ranked[among_best(ranked, probability, CARRIED) | (probability > CARRIED_PROBABILITY)]
        pairs = of_one_kind(union(pair_indices(carried), *found), self.left, self.right)
        pairs = pairs[~pairs["left"].isin(shared["left"]) & ~pairs["right"].isin(shared["right"])]
        pairs = pairs[pairs["left"] != pairs["right"]] if self.left is self.right else pairs
        return union(pair_indices(pairs), pair_indices(labels))
