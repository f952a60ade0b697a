"""The steps of a dedupe job, from its sources to its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from em_dagster.blocking.candidates import unordered
from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.blocking.search import stacked
from em_dagster.comparing.fitted import Fields
from em_dagster.config.settings import Settings
from em_dagster.encoders.embeddings import Embeddings, embed_chosen
from em_dagster.encoders.loading import fingerprint
from em_dagster.evaluation.clusters import measure_clusters
from em_dagster.model.reuse import PreviousModel
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels, read_labels_within
from em_dagster.reading.sources import Source
from em_dagster.reporting.exports import joined_clusters, merged
from em_dagster.resolving.constraints import Constraints, check_consistent
from em_dagster.resolving.grouping import group
from em_dagster.resolving.matches import Resolution
from em_dagster.resolving.reasons import field_reasons
from em_dagster.scoring.deduplication import deduplication_training
from em_dagster.scoring.pooling import pooled
from em_dagster.scoring.rules import BoundRules, resolved
from em_dagster.scoring.scorer import Training, score
from em_dagster.scoring.tables import NO_COLUMNS, table_evidence
from em_dagster.scoring.weights import FieldEvidence, FieldWeights, fit_weights, with_outcomes
from em_dagster.serialization.corpus import serialize
from em_dagster.stages.blocking import blocking_steps, dense_steps
from em_dagster.stages.closing import closing_steps, earlier_step
from em_dagster.stages.judging import segmenting_steps
from em_dagster.stages.shards import merged_from_shards
from em_dagster.stages.sources import label_steps, record_steps
from em_dagster.stages.steps import Context, Step, on_first_inputs
from em_dagster.text.terms import Terms

SIDES = ("records", "records")
READ = ("records", "fields", "labels", "earlier_model")  # what `_Deduplication` is made of


def dedupe_steps(
    job: Settings, context: Context, sources: Mapping[str, Source], labels: Source | None, truth: Source | None
) -> list[Step]:
    numbered = {f"source_{at}": source for at, source in enumerate(sources.values(), 1)}
    exports = []
    if job.joined:
        inputs = ("clusters", *(f"{name}_originals" for name in numbered))
        exports.append(
            Step(
                "joined",
                "Every record with all its columns and its cluster.",
                "table",
                inputs,
                lambda clusters, *read: joined_clusters(clusters.table, dict(zip(sources, read, strict=True))),
            )
        )
    if job.merged:
        exports.append(
            Step(
                "merged",
                "One record for each cluster.",
                "table",
                ("clusters", "records"),
                lambda clusters, records: merged(clusters.table, records),
            )
        )
    return [
        *record_steps(job, numbered),
        Step(
            "records",
            "All the sources' records as one set.",
            "pooled",
            tuple(f"{name}_records" for name in numbered),
            partial(pooled, list(sources)),
            settings=lambda: list(sources),
        ),
        *label_steps(job, labels, truth, read_labels_within, ("records",)),
        *grouping_steps(job, context, exports),
    ]


def grouping_steps(job: Settings, context: Context, exports: Sequence[Step] = ()) -> list[Step]:
    """They follow the steps records, labels and truth, and end in `result`."""
    own, embeds = partial(on_first_inputs, partial(_Deduplication, job), len(READ)), job.encoder not in ("auto", "none")
    reported = {"earlier_model": "model", "segmenter": "segmenter"}

    def embeddings(records: EntitySet, fields: Fields, shard: slice) -> Embeddings:
        if not embeds:
            return Embeddings.none()
        corpus = serialize(fields.worded(records), job.scheme, job.walks)
        spec = job.embedding.but(encoder=context.locate(job.encoder))
        return embed_chosen(corpus, corpus, np.arange(2 * len(corpus)), spec, context.home.vectors, shard)

    return [
        earlier_step(job, context, SIDES),
        *blocking_steps(job, context, ("records",)),
        *merged_from_shards(
            Step(
                "embeddings",
                "A vector for every record, if the job names an encoder.",
                "embeddings",
                ("records", "fields"),
                embeddings,
                lambda: (job.embedding, job.scheme, job.walks, fingerprint(context.locate(job.encoder))),
                gpu=embeds,
            ),
            Embeddings.of_shards,
            context.shards,
        ),
        *dense_steps(),
        *merged_from_shards(
            Step(
                "evidence",
                "Each candidate's level of agreement in each field.",
                "pairs",
                (*READ, "lexical_candidates", "dense_candidates"),
                own(_Deduplication.evidence),
            ),
            stacked,
            context.shards,
        ),
        Step("weights", "The fields' match weights.", "weights", (*READ, "evidence"), own(_Deduplication.weights)),
        Step(
            "scorer",
            "The model, with the weights of the candidates that are worth keeping.",
            "scorer",
            (*READ, "evidence", "weights", "dense_candidates"),
            own(_Deduplication.scorer),
        ),
        Step(
            "scored_pairs",
            "The probability of each candidate.",
            "scored",
            (*READ, "scorer"),
            own(_Deduplication.scored),
            lambda: (job.rules, job.one_per_source),
        ),
        *segmenting_steps(job, "records"),
        Step(
            "matches",
            "The clusters, and the candidate pairs within them, each with its reason.",
            "matches",
            (*READ, "terms", "dense_candidates", "scorer", "scored_pairs"),
            own(_Deduplication.matches),
            lambda: job.threshold,
        ),
        *closing_steps(job, context, SIDES, ("scorer", "scored_pairs"), measure_clusters, reported, exports),
    ]


@dataclass(frozen=True)
class _Deduplication:
    job: Settings
    records: EntitySet
    fields: Fields
    labels: Labels
    previous: PreviousModel

    @property
    def _constraints(self) -> Constraints:
        rules = BoundRules(resolved(self.job.rules, self.records, self.records), self.records, self.records)
        return Constraints(self.records, self.labels.pairs, rules, self.job.one_per_source)

    def _typed(self, weights: FieldWeights) -> FieldEvidence:
        return FieldEvidence(self.fields.comparer(self.records), weights)

    def evidence(self, found: pd.DataFrame, dense_neighbours: DenseNeighbours, shard: slice) -> pd.DataFrame:
        check_consistent(self.labels.pairs, self.records)
        pairs = unordered(
            found,
            self.previous.touching_fresh(dense_neighbours.pairs),
            self.labels.pairs[~self.labels.pairs["held_out"]],
        )
        return with_outcomes(self.fields.comparer(self.records), pairs[shard])

    def weights(self, compared: pd.DataFrame) -> FieldWeights:
        if self.previous.folder:
            return self.previous.stored(FieldWeights, "training/scorer/weights")
        training = self.labels.pairs[~self.labels.pairs["held_out"]]
        return fit_weights(self.fields.comparer(self.records), compared, training, "many-to-many")

    def scorer(self, compared: pd.DataFrame, weights: FieldWeights, dense_neighbours: DenseNeighbours) -> Training:
        typed, joined = self._typed(weights), self._constraints.rules.joined_pairs()
        fresh = deduplication_training(typed, compared, dense_neighbours, self.labels, joined)
        if not self.previous.folder:
            return fresh
        training = self.previous.extended(
            fresh.pairs, lambda pairs, _: table_evidence(typed, None, NO_COLUMNS, dense_neighbours, pairs)
        )
        return replace(training, columns=fresh.columns)

    def scored(self, training: Training) -> pd.DataFrame:
        constraints = self._constraints
        scored = score(training, self.labels, constraints.rules)
        barred = constraints.barred(scored) & scored["label"].isna()
        return scored.assign(probability=scored["probability"].mask(barred, 0), rule=scored["rule"].mask(barred, 0))

    def matches(
        self, terms: Terms, dense_neighbours: DenseNeighbours, training: Training, scored: pd.DataFrame
    ) -> Resolution:
        typed = self._typed(training.scorer.weights)

        evidence, model = (
            partial(table_evidence, typed, None, NO_COLUMNS, dense_neighbours),
            training.scorer.base.linear,
        )
        cuts, reasons = (self.job.threshold, self.previous.cut()), partial(field_reasons, typed, terms)
        return group(typed, evidence, model, scored, self._constraints, self.previous.settled(), *cuts, reasons)
