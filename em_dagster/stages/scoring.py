"""The steps of a match job from its candidates to their probabilities, for tables and for graphs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.blocking.search import pair_indices, union
from em_dagster.comparing.columns import align_columns
from em_dagster.comparing.fitted import Fields
from em_dagster.config.settings import Cardinality, Settings
from em_dagster.graphs import passes
from em_dagster.graphs.rounds import GraphMatcher
from em_dagster.model.reuse import PreviousModel
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.resolving.matches import Resolution, resolve
from em_dagster.resolving.reasons import field_reasons, graph_reasons
from em_dagster.scoring import tables
from em_dagster.scoring.cardinality import check_labels_fit, found_in_labels
from em_dagster.scoring.competition import looser
from em_dagster.scoring.pairs import SETTLED, confident, of_one_kind, with_pairs
from em_dagster.scoring.rules import BoundRules, resolved
from em_dagster.scoring.scorer import FirstPass, Matcher, Scorer, Training, revised, score, train
from em_dagster.scoring.weights import FieldEvidence, FieldWeights, prior_weights, with_outcomes
from em_dagster.stages.steps import on_first_inputs
from em_dagster.text.terms import Terms, terms_of

ALIGNING = 300  # matches that are enough to see which columns correspond
SIDES_READ = ("left_records", "right_records", "fields", "terms", "labels")  # what `Scoring` is made of


@dataclass(frozen=True)
class Scoring:
    job: Settings
    left: EntitySet
    right: EntitySet
    fields: Fields
    terms: Terms
    labels: Labels

    @property
    def _rules(self) -> BoundRules:
        return BoundRules(resolved(self.job.rules, self.left, self.right), self.left, self.right)

    def _typed(self, weights: FieldWeights | None = None) -> FieldEvidence:
        comparer = self.fields.comparer(self.left, self.right)
        return FieldEvidence(comparer, weights or prior_weights(comparer), not self.fields.graphs)

    def _graph_matcher(
        self, first: FirstPass | None = None, dense_neighbours: DenseNeighbours | None = None
    ) -> GraphMatcher:
        typed = self._typed(first.weights if first else None)
        return GraphMatcher(
            self.left,
            self.right,
            self.terms,
            dense_neighbours,
            typed,
            first.bulk_cardinality if first else "one-to-one",
        )

    def _matcher(self, first: FirstPass, dense_neighbours: DenseNeighbours) -> Matcher:
        if self.fields.graphs:
            return self._graph_matcher(first, dense_neighbours)
        return tables.TableMatcher(self._typed(first.weights), self._wording, dense_neighbours, first.bulk_cardinality)

    @property
    def _wording(self) -> Terms | None:
        return self.terms if self.fields.weighs_wording else None

    def evidence(self, candidates: pd.DataFrame, shard: slice) -> pd.DataFrame:
        training = self.labels.pairs[~self.labels.pairs["held_out"]]
        found = pair_indices(of_one_kind(candidates, self.left, self.right)), pair_indices(training)
        pairs = union(*found)[shard].reset_index(drop=True)
        if self.fields.graphs:
            return passes.first_evidence(self._graph_matcher(), pairs)
        return with_outcomes(self.fields.comparer(self.left, self.right), pairs)

    def first_pass(self, compared: pd.DataFrame, seeds: pd.DataFrame, previous: PreviousModel) -> FirstPass:
        asked, joined = self.job.cardinality, self._rules.joined_pairs()
        if asked != "auto":
            check_labels_fit(self.labels.matches, asked, (self.left.ids, self.right.ids))
            check_labels_fit(joined, asked, (self.left.ids, self.right.ids), "The rule must_match gives")
        if previous.folder:
            first = self._as_before(compared[["left", "right"]], previous)
        elif self.fields.graphs:
            first = passes.first_pass(self._graph_matcher(), compared, seeds, self.labels, asked)
        else:
            first = tables.first_pass(
                self.fields.comparer(self.left, self.right), self.terms, compared, self.labels, asked
            )
        bound: Cardinality = found_in_labels(
            pd.concat([self.labels.matches[["left", "right"]], joined]).drop_duplicates()
        )
        return replace(first, cardinality=looser(first.cardinality, bound) if asked == "auto" else asked)

    def _as_before(self, pairs: pd.DataFrame, previous: PreviousModel) -> FirstPass:
        scorer: Scorer = previous.stored(Scorer, "training/scorer")
        evidence = self._compared(scorer.weights, None, pairs, previous.stored(pd.DataFrame, "training/columns"))
        base = scorer.base
        probability = base.probability(
            pairs, base.linear.log_odds(evidence), np.full(len(pairs), np.nan), base.bulk_cardinality
        )
        ranked = pairs.assign(probability=probability, unlabelled=probability)
        return FirstPass(ranked, scorer.weights, base.bulk_cardinality, scorer.cardinality, False)

    def _compared(
        self,
        weights: FieldWeights,
        dense_neighbours: DenseNeighbours | None,
        pairs: pd.DataFrame,
        columns: pd.DataFrame,
    ) -> pd.DataFrame:
        return tables.table_evidence(self._typed(weights), self._wording, columns, dense_neighbours, pairs)

    def scorer(self, first: FirstPass, dense_neighbours: DenseNeighbours, previous: PreviousModel) -> Training:
        joined = self._rules.joined_pairs()
        if not previous.folder:
            dense_neighbours = _unless_blind(dense_neighbours, first)
            ranked = with_pairs(first.ranked, of_one_kind(dense_neighbours.pairs, self.left, self.right))
            training = train(self._matcher(first, dense_neighbours), first, with_pairs(ranked, joined), self.labels)
            return training if self._wording else replace(training, columns=self._aligned(first.ranked))
        dense = of_one_kind(previous.touching_fresh(dense_neighbours.pairs), self.left, self.right)
        found = pd.concat([first.ranked, dense, self.labels.pairs, joined], join="inner")
        training = previous.extended(found, partial(self._compared, first.weights, dense_neighbours))
        return replace(training, scorer=replace(training.scorer, cardinality=first.cardinality))

    def _aligned(self, ranked: pd.DataFrame) -> pd.DataFrame:
        """The columns that correspond, to show records side by side where no token evidence has aligned them."""
        sure = confident(ranked)
        a, b = pair_indices(sure.iloc[:: len(sure) // ALIGNING + 1])
        left, right = self.fields.worded(self.left.take(a)), self.fields.worded(self.right.take(b), 1)
        return align_columns(terms_of(left, right), pd.DataFrame({"left": range(len(a)), "right": range(len(b))}))

    def revised(
        self, first: FirstPass, dense_neighbours: DenseNeighbours, training: Training, ranked: pd.DataFrame
    ) -> Training:
        return revised(
            self._matcher(first, _unless_blind(dense_neighbours, first)), first, ranked, self.labels, training
        )

    def scored(self, training: Training) -> pd.DataFrame:
        open_ended = self.job.cardinality == "auto" and not self.fields.graphs
        return score(training, self.labels, self._rules, self._typed(training.scorer.weights) if open_ended else None)

    def matches(self, previous: PreviousModel, training: Training, scored: pd.DataFrame) -> Resolution:
        reasons = partial(field_reasons, self._typed(training.scorer.weights), self.terms)
        if self.fields.graphs:
            reasons = partial(graph_reasons, self.left, self.right, self.terms, training.columns, scored)
        cardinality = training.scorer.cardinality
        return resolve(previous.cut(), self.job.threshold, self.left, self.right, cardinality, scored, reasons)


def _unless_blind(dense_neighbours: DenseNeighbours, first: FirstPass) -> DenseNeighbours:
    return dense_neighbours.unless_blind(first.ranked[first.ranked["probability"] > SETTLED])


def on_sides(job: Settings, method: Callable[..., Any]) -> Callable[..., Any]:
    """A step's function from a method of `Scoring`. The step's first inputs are SIDES_READ."""
    return on_first_inputs(partial(Scoring, job), len(SIDES_READ), method)
