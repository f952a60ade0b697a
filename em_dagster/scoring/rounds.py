"""One round of scoring: gather the evidence for the candidates, and learn from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from em_dagster.candidates.dense import Meanings
from em_dagster.candidates.search import ends, nearest, pair_keys, union
from em_dagster.entities import EntitySet
from em_dagster.job import Cardinality
from em_dagster.progress import progress
from em_dagster.scoring.columns import align_columns, column_evidence
from em_dagster.scoring.evidence import in_parts, record_evidence
from em_dagster.scoring.linear import BIAS, GRAPH_PRIOR, PRIOR, TEXT_START, Linear
from em_dagster.scoring.neighbours import BY_NEIGHBOURS, Graph, Neighbourhoods, align_relations
from em_dagster.scoring.rivals import among_best
from em_dagster.scoring.self_training import SelfTrained, self_train
from em_dagster.scoring.translation import translations
from em_dagster.text.terms import Terms

TABLE_ITERATIONS, ROUND_ITERATIONS = 8, 3  # of self-training. It levels off by eight, and graphs repeat it each round
ANCHOR = 0.05  # pairs above this describe their neighbours, each as far as it is believed: hard anchors lock errors in
CONFIDENT, SETTLED = 0.5, 0.99
CARRIED, CARRIED_PROBABILITY = 3, 0.001  # a pair stays a candidate if it is among an entity's best, or this likely
STILL = 0.004  # rounds end when fewer than this share of the confident pairs change
SPREAD = 4  # prior log-odds for each neighbour cosine while spreading, when few entities have two anchored neighbours
WORDS_SLOPE, EVEN_WORDS = 14, 0.5  # prior log-odds from all of a graph entity's values, for when names are opaque
MEANING_SLOPE, EVEN_MEANING = 25, 0.75  # and from the encoder's cosine, for when scripts differ


@dataclass(frozen=True)
class Round:
    """`ranked` has left, right and probability, and `evidence` a row for each of its rows."""

    ranked: pd.DataFrame
    evidence: pd.DataFrame
    model: SelfTrained
    columns: pd.DataFrame


def told_about(pairs: pd.DataFrame, labels: pd.DataFrame) -> np.ndarray:
    """1, 0 or NaN for each pair."""
    if not len(labels):
        return np.full(len(pairs), np.nan)
    known = pd.Series(labels["label"].to_numpy(float), pair_keys(*ends(labels)))
    return known.reindex(pair_keys(*ends(pairs))).to_numpy()


def confident(ranked: pd.DataFrame) -> pd.DataFrame:
    """The likely pairs, one for each entity."""
    likely = ranked[ranked["probability"] > CONFIDENT].sort_values("probability", ascending=False, kind="stable")
    return likely.drop_duplicates("left").drop_duplicates("right").sort_index()


def text_evidence(
    terms: Terms, pairs: pd.DataFrame, columns: pd.DataFrame, meanings: Meanings | None = None
) -> pd.DataFrame:
    def measured(some: pd.DataFrame) -> pd.DataFrame:
        parts = record_evidence(terms, some), column_evidence(terms, some, columns)
        return pd.concat([*parts, meanings.evidence(some) if meanings else None], axis=1)

    return in_parts(measured, pairs)


@dataclass(frozen=True)
class Matcher:
    """All that stays the same from round to round."""

    left: EntitySet
    right: EntitySet
    terms: Terms
    meanings: Meanings | None
    shape: Cardinality
    spreading: bool = False  # from a few seeds, when reaching the rest of the graph matters more than caution

    @property
    def collective(self) -> bool:
        return bool(len(self.left.edges) and len(self.right.edges))

    @cached_property
    def graphs(self) -> tuple[Graph, Graph]:
        return Graph.of(self.left), Graph.of(self.right)

    def rounds(self, ranked: pd.DataFrame, labels: pd.DataFrame, most: int) -> Round:
        """Score again and again until the confident pairs stand still. Without edges, once is enough."""
        before = pair_keys(*ends(confident(ranked)))
        for _ in progress(range(most if self.collective else 1), "  rounds"):
            result = self._round(ranked, labels)
            after = pair_keys(*ends(confident(result.ranked)))
            if len(np.setxor1d(before, after)) <= STILL * len(after):
                break
            before, ranked = after, result.ranked if self.meanings or self.spreading else self._hedged(result, labels)
        return result

    def _hedged(self, result: Round, labels: pd.DataFrame) -> pd.DataFrame:
        """Halfway to the probabilities at half the log-odds, so that the early rounds do not commit too soon."""
        ranked, log_odds = result.ranked, result.model.linear.log_odds(result.evidence)
        softer = result.model.probability(ranked, log_odds / 2, told_about(ranked, labels), self.shape)
        return ranked.assign(probability=(ranked["probability"] + softer) / 2)

    def _round(self, ranked: pd.DataFrame, labels: pd.DataFrame) -> Round:
        anchors = confident(ranked)
        if self.collective:
            pairs, structure = self._with_neighbours(ranked, anchors, labels)
        else:
            pairs, structure = union(ends(ranked), ends(labels)), None
        columns = align_columns(self.terms, anchors)
        evidence = pd.concat([text_evidence(self.terms, pairs, columns, self.meanings), structure], axis=1, copy=False)

        told = told_about(pairs, labels)
        iterations = ROUND_ITERATIONS if self.collective else TABLE_ITERATIONS
        sizes = len(self.left), len(self.right)
        model = self_train(pairs, evidence, self.prior(evidence), told, sizes, self.shape, iterations)
        probability = model.probability(pairs, model.linear.log_odds(evidence), told, self.shape)
        return Round(pairs.assign(probability=probability), evidence, model, columns)

    def prior(self, evidence: pd.DataFrame) -> np.ndarray:
        """Any one kind of agreement is enough to start from: text, neighbours, attribute values or meaning."""
        structure = Linear(GRAPH_PRIOR).log_odds(evidence)
        if self.spreading and "facts" in evidence:
            structure += SPREAD * (evidence["facts"] + evidence["neighbours"]).to_numpy()
        options = [Linear(TEXT_START).log_odds(evidence)]
        if "facts" in evidence:
            options.append(np.full(len(evidence), PRIOR[BIAS]))
        if self.left.is_graph and self.right.is_graph:
            options.append(WORDS_SLOPE * (evidence["words"].to_numpy() - EVEN_WORDS))
        if "meaning" in evidence and self.meanings and self.meanings.embeddings.across_scripts:
            options.append(MEANING_SLOPE * (evidence["meaning"].to_numpy() - EVEN_MEANING))
        return structure + np.fmax.reduce(options)

    def _with_neighbours(
        self, ranked: pd.DataFrame, anchors: pd.DataFrame, labels: pd.DataFrame
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The next candidates, with what the anchors say about each."""
        probability = ranked["probability"].to_numpy()
        relations = align_relations(*self.graphs, anchors)
        neighbourhoods = Neighbourhoods.of(*self.graphs, ranked[probability > ANCHOR], relations)
        forward, backward = translations(self.terms, anchors)

        settled = ranked[probability > SETTLED]
        left = np.setdiff1d(np.arange(len(self.left)), settled["left"])
        right = np.setdiff1d(np.arange(len(self.right)), settled["right"])
        a, b = nearest(forward.left[left], forward.right[right], BY_NEIGHBOURS)
        d, c = nearest(backward.right[right], backward.left[left], BY_NEIGHBOURS)
        found = [(left[a], right[b]), (left[c], right[d]), ends(neighbourhoods.candidates(left, right))]
        if self.meanings:
            close = self.meanings.pairs
            found.append(ends(close[close["left"].isin(left) | close["right"].isin(right)]))
        carried = ranked[among_best(ranked, probability, CARRIED) | (probability > CARRIED_PROBABILITY)]
        pairs = union(ends(of_one_kind(union(ends(carried), *found), self.left, self.right)), ends(labels))
        translation = (forward.dot(pairs) + backward.dot(pairs)) / 2
        return pairs, neighbourhoods.evidence(pairs).assign(translation=translation)


def of_one_kind(pairs: pd.DataFrame, left: EntitySet, right: EntitySet) -> pd.DataFrame:
    """Entities outside the job's type are aligned too, as neighbours, but only with each other."""
    return pairs[left.wanted[pairs["left"]] == right.wanted[pairs["right"]]].reset_index(drop=True)
