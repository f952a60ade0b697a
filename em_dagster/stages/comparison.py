"""A job's records with its fitted features, as the candidates, scored_pairs and matches stages all use them."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.comparing.fitted import Fields
from em_dagster.comparing.levels import Comparer
from em_dagster.config.settings import Settings
from em_dagster.graphs.rounds import GraphMatcher
from em_dagster.model.reuse import PreviousModel
from em_dagster.resolving.constraints import Constraints
from em_dagster.scoring.pairs import SETTLED
from em_dagster.scoring.rules import BoundRules, resolved
from em_dagster.scoring.scorer import FirstPass, Matcher
from em_dagster.scoring.tables import TableMatcher, table_evidence
from em_dagster.scoring.weights import FieldEvidence, FieldWeights, prior_weights
from em_dagster.stages.fields import Features
from em_dagster.stages.records import Records
from em_dagster.text.terms import Terms

LARGE = 30_000  # records in a table, past which fewer of each one's candidates are compared and get token evidence


@dataclass(frozen=True)
class Comparison:
    job: Settings
    records: Records
    previous: PreviousModel
    features: Features

    @property
    def fields(self) -> Fields:
        return self.features.fields

    @property
    def comparer(self) -> Comparer:
        return self.fields.comparer(*self.records.sides)

    @property
    def large(self) -> bool:
        """Whether the job is of tables, and one of them is large."""
        return not self.fields.graphs and max(map(len, self.records.sides)) > LARGE

    @property
    def rules(self) -> BoundRules:
        left, right = self.records.left, self.records.right
        return BoundRules(resolved(self.job.rules, left, right), left, right)

    @property
    def constraints(self) -> Constraints:
        """What a dedupe job's clusters must keep to."""
        return Constraints(self.records.left, self.records.labels.pairs, self.rules, self.job.one_per_source)

    @property
    def wording(self) -> Terms | None:
        """The terms, if token evidence is added to the fields' weights."""
        return self.features.terms if self.fields.weighs_wording else None

    def field_evidence(self, weights: FieldWeights | None = None) -> FieldEvidence:
        """With no fitted `weights`, the types' priors stand in."""
        return FieldEvidence(self.comparer, weights or prior_weights(self.comparer), not self.fields.graphs)

    def evidence(
        self, weights: FieldWeights, dense: DenseNeighbours | None, pairs: pd.DataFrame, columns: pd.DataFrame
    ) -> pd.DataFrame:
        """A row of evidence for each pair of table records. `columns` are the aligned columns."""
        return table_evidence(self.field_evidence(weights), self.wording, columns, dense, pairs)

    def graph_matcher(self, first: FirstPass | None = None, dense: DenseNeighbours | None = None) -> GraphMatcher:
        typed = self.field_evidence(first.weights if first else None)
        cardinality = first.bulk_cardinality if first else "one-to-one"
        return GraphMatcher(self.records.left, self.records.right, self.features.terms, dense, typed, cardinality)

    def matcher(self, first: FirstPass, dense: DenseNeighbours) -> Matcher:
        """What runs the rounds of self-training for two sides."""
        if self.fields.graphs:
            return self.graph_matcher(first, dense)
        return TableMatcher(self.field_evidence(first.weights), self.wording, dense, first.bulk_cardinality)


def informative(dense: DenseNeighbours, first: FirstPass) -> DenseNeighbours:
    """The dense neighbours, or none if the encoder misses the pairs that the first pass has settled."""
    return dense.if_informative(first.ranked[first.ranked["probability"] > SETTLED])
