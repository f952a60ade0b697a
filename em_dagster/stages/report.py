"""The metric_table and report stages: a job's figures, and all that it yields."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cache, partial

import pandas as pd

from em_dagster.evaluation.audit import Sample
from em_dagster.evaluation.clusters import measure_clusters
from em_dagster.evaluation.metrics import Metrics, measure
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels, labels_from
from em_dagster.reporting.exports import joined_clusters, joined_matches, merged
from em_dagster.reporting.fields import field_figures, field_table, warnings
from em_dagster.reporting.links import with_iris
from em_dagster.reporting.result import Result
from em_dagster.reporting.review import Review, review
from em_dagster.resolving.clusters import Clusters
from em_dagster.resolving.matches import Resolution, ranking
from em_dagster.stages.answers import located_answers
from em_dagster.stages.records import Records, read_pairs
from em_dagster.stages.run import StageOutputs


def measure_job(outputs: StageOutputs, truth: Labels | None, seconds: Mapping[str, float]) -> Metrics:
    """Counts, seconds, and estimated and measured quality: the content of metrics.json."""
    comparison, records, final = outputs.comparison, outputs.comparison.records, outputs.final
    truth = truth or read_pairs(comparison.job, None, records.left, records.other)
    measured = (
        partial(measure_clusters, records.left) if records.within else partial(measure, records.left, records.right)
    )
    hard = outputs.segments.hard_cases
    metrics = measured(records.labels, truth, outputs.embeddings, final.training, final.pairs, outputs.resolution, hard)
    if outputs.checkpoint:
        metrics["fine_tune"] = outputs.checkpoint.figures()
    metrics |= {"model": comparison.previous.figures(), "segmenter": outputs.segments.segmentation.figures()}
    if outputs.judged:
        metrics["judge"] = outputs.judged.verdicts.figures()
    metrics |= field_figures(comparison.fields, _field_table(outputs))
    return metrics | {"warnings": warnings(metrics), "seconds": dict(seconds)}


def audit_figures(records: Records, resolution: Resolution, answers: pd.DataFrame, seed: int) -> Metrics:
    """The part of the metrics that comes from the `answers` of the job's audit, if any is on this result."""
    if not len(answers):
        return {}
    left, other = records.left, records.other
    given = labels_from(left, located_answers(answers, left, other)).pairs
    audit = Sample.of(left, other, resolution.pairs, resolution.groups, seed).measured(given, records.labels.pairs)
    return {"audit": asdict(audit)} if audit else {}


def gather_result(
    outputs: StageOutputs, clusters: Clusters, metrics: Callable[[], Metrics], originals: Mapping[str, EntitySet]
) -> Result:
    """Return all that the job yields. `originals` has each source with all its columns, for joined.csv."""
    comparison, resolution = outputs.comparison, outputs.resolution
    training, pairs = outputs.final.training, outputs.final.pairs
    records, left, right = comparison.records, comparison.records.left, comparison.records.right
    tables = {"matches": resolution.matches, "clusters": clusters.table, "changes": clusters.changes}
    tables["fields"] = _field_table(outputs)
    if left.is_graph or right.is_graph:
        tables["relations"] = training.relations
    if originals and records.within:
        tables["joined"] = joined_clusters(clusters.table, dict(originals))
    elif originals:
        tables["joined"] = joined_matches(resolution.matches, originals["left"], originals["right"])
    if comparison.job.merged:
        tables["merged"] = merged(clusters.table, left, comparison.fields.schema.fields)

    def doubtful() -> Review:
        return review(left, right, comparison.comparer, records.labels, training, pairs, resolution)

    sources = list(dict.fromkeys([left.source, right.source]))
    ranked = cache(partial(ranking, left, right, training, pairs))
    sampled = partial(Sample.of, left, records.other, resolution.pairs, resolution.groups)
    of_graph = any(side.from_graph for side in records.sides)
    linked = partial(with_iris, resolution.matches, left, right) if of_graph else None
    return Result(
        tables, training.columns, cache(metrics), ranked, cache(doubtful), sampled, records.labels, sources, linked
    )


def _field_table(outputs: StageOutputs) -> pd.DataFrame:
    return field_table(outputs.comparison.fields, outputs.final.training.scorer, *outputs.comparison.records.sides)
