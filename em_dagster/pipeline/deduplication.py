"""The steps of a dedupe job, from its sources to its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from em_dagster.candidates.dense import Meanings
from em_dagster.candidates.search import stacked
from em_dagster.deduplication.constraints import Constraints, check_consistent
from em_dagster.deduplication.grouping import group
from em_dagster.deduplication.learning import Comparer, Weights, compared_pairs, learn, trained, unordered
from em_dagster.deduplication.pooling import pooled
from em_dagster.encoders.embeddings import Embeddings, embed_chosen
from em_dagster.encoders.loading import fingerprint
from em_dagster.entities import EntitySet
from em_dagster.evaluation.clusters import measure_clusters
from em_dagster.job import Settings
from em_dagster.model.reuse import Earlier
from em_dagster.pipeline.closing import closing_steps, earlier_step
from em_dagster.pipeline.judging import segmenting_steps
from em_dagster.pipeline.matching import dense_steps, lexical_steps
from em_dagster.pipeline.shards import merged_from_shards, sharded
from em_dagster.pipeline.sources import label_steps, record_steps
from em_dagster.pipeline.steps import Context, Step
from em_dagster.reading.labels import Labels, read_labels_within
from em_dagster.reading.sources import Source, check_settings_apply
from em_dagster.reporting.exports import joined_clusters, merged
from em_dagster.resolution.matches import Resolution
from em_dagster.scoring.rules import resolved
from em_dagster.scoring.scorer import Scorer, Training, score
from em_dagster.serialization.corpus import serialize
from em_dagster.text.terms import Terms, terms_within

SIDES = ("records", "records")
CONSTRAINED = ("records", "terms", "labels")
SEARCHED = ("terms", "labels", "lexical_candidates", "dense_candidates", "earlier_model")


def dedupe_steps(
    job: Settings, context: Context, sources: Mapping[str, Source], labels: Source | None, truth: Source | None
) -> list[Step]:
    numbered, own = (
        {f"source_{at}": source for at, source in enumerate(sources.values(), 1)},
        _Deduplication(job, context),
    )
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
    reported = {"earlier_model": "model", "segmenter": "segmenter"}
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
        earlier_step(job, context, SIDES),
        Step(
            "terms",
            "The values in normal form, as words and character n-grams.",
            "terms",
            ("records",),
            own.terms,
            lambda: job.ignore,
        ),
        *lexical_steps(context),
        *merged_from_shards(
            Step(
                "embeddings",
                "A vector for every record, if the job names an encoder.",
                "embeddings",
                ("records",),
                own.embeddings,
                lambda: (job.embedding, job.scheme, job.walks, fingerprint(context.locate(job.encoder))),
                gpu=own.embeds,
            ),
            Embeddings.of_shards,
            context.shards,
        ),
        *dense_steps(),
        Step(
            "weights",
            "The model learned from the clusters that it makes of a sample.",
            "weights",
            ("records", *SEARCHED),
            own.weights,
        ),
        *sharded(
            Step("evidence", "The evidence for the candidates.", "pairs", (*SEARCHED, "weights"), own.evidence),
            Step(
                "scorer",
                "The model, with the evidence for the candidates.",
                "scorer",
                (*SEARCHED, "weights"),
                own.scorer,
            ),
            context.shards,
        ),
        Step(
            "scored_pairs",
            "The probability of each candidate.",
            "scored",
            (*CONSTRAINED, "scorer"),
            own.scored,
            lambda: (job.rules, job.one_per_source),
        ),
        *segmenting_steps(job, "records"),
        Step(
            "matches",
            "The clusters, and the candidate pairs within them, each with its reason.",
            "matches",
            (*CONSTRAINED, "dense_candidates", "scorer", "scored_pairs", "earlier_model"),
            own.matches,
            lambda: job.cutting,
        ),
        *closing_steps(job, context, SIDES, ("scorer", "scored_pairs"), measure_clusters, reported, exports),
    ]


@dataclass(frozen=True)
class _Deduplication:
    job: Settings
    context: Context

    @property
    def embeds(self) -> bool:
        return self.job.encoder not in ("auto", "none")

    def terms(self, records: EntitySet) -> Terms:
        check_settings_apply(records, records, self.job)
        return terms_within(records)

    def embeddings(self, records: EntitySet, shard: slice) -> Embeddings:
        if not self.embeds:
            return Embeddings.none()
        corpus, spec = serialize(records, self.job.scheme, self.job.walks), self.job.embedding
        spec = spec.but(encoder=self.context.locate(spec.encoder))
        return embed_chosen(corpus, corpus, np.arange(2 * len(corpus)), spec, self.context.home.vectors, shard)

    def _constraints(self, records: EntitySet, terms: Terms, labels: Labels) -> Constraints:
        check_consistent(labels.pairs, records)
        return Constraints(records, terms, labels.pairs, resolved(self.job.rules, terms), self.job.one_per_source)

    def weights(
        self,
        records: EntitySet,
        terms: Terms,
        labels: Labels,
        found: pd.DataFrame,
        meanings: Meanings,
        earlier: Earlier,
    ) -> Weights:
        constraints = self._constraints(records, terms, labels)
        if earlier.folder:
            return Weights(earlier.stored(Scorer, "training/scorer").base.linear, [0, 0])
        return learn(Comparer(terms, meanings), found, labels, constraints)

    def evidence(
        self,
        terms: Terms,
        labels: Labels,
        found: pd.DataFrame,
        meanings: Meanings,
        earlier: Earlier,
        weights: Weights,
        shard: slice,
    ) -> pd.DataFrame:
        if earlier.folder:  # its few new pairs are compared as they join the model's own
            return unordered(found, earlier.touching_fresh(meanings.pairs), labels.pairs)[shard]
        return compared_pairs(Comparer(terms, meanings), found, labels, weights, shard)

    def scorer(
        self,
        terms: Terms,
        labels: Labels,
        found: pd.DataFrame,
        meanings: Meanings,
        earlier: Earlier,
        weights: Weights,
        shards: Sequence[pd.DataFrame],
    ) -> Training:
        compare = Comparer(terms, meanings)
        if not earlier.folder:
            return trained(compare, found, labels, weights.linear, stacked(shards))
        return replace(earlier.extended(stacked(shards), lambda pairs, _: compare(pairs)), columns=compare.columns)

    def scored(self, records: EntitySet, terms: Terms, labels: Labels, training: Training) -> pd.DataFrame:
        scored = score(training, labels, terms, self.job.rules)
        barred = self._constraints(records, terms, labels).barred(scored) & scored["told"].isna()
        return scored.assign(probability=scored["probability"].mask(barred, 0))

    def matches(
        self,
        records: EntitySet,
        terms: Terms,
        labels: Labels,
        meanings: Meanings,
        training: Training,
        scored: pd.DataFrame,
        earlier: Earlier,
    ) -> Resolution:
        constraints = self._constraints(records, terms, labels)
        return group(Comparer(terms, meanings), training, scored, constraints, earlier.settled(), self.job.cutting)
