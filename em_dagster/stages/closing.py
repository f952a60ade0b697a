"""The steps that match and dedupe jobs share: what they remember of earlier runs, and what they yield."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from em_dagster.comparing.fitted import Fields
from em_dagster.config.settings import Settings
from em_dagster.evaluation.metrics import Metrics
from em_dagster.model.building import build_model
from em_dagster.model.contents import Origin, digest
from em_dagster.model.reuse import PreviousModel, load_previous_model
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.reporting.fields import field_figures, field_table, warnings
from em_dagster.reporting.result import Result
from em_dagster.reporting.review import review
from em_dagster.resolving.clusters import Clusters, listed, name_clusters, read_ledger
from em_dagster.resolving.matches import Resolution, ranking
from em_dagster.scoring.scorer import Training
from em_dagster.stages.steps import SECONDS, Context, Step

AFTER_SCORING = {"joined", "merged", "judge", "segmenter"}  # settings that leave the scorer and the clusters alone
DECISIONS = {"cut", "precision", "rules", "one_per_source"}  # that leave the scorer as it is


def earlier_step(job: Settings, context: Context, sides: tuple[str, str]) -> Step:
    def remembered(left: EntitySet, right: EntitySet, labels: Labels) -> PreviousModel:
        settings = job.model_dump(mode="json", include=set(Settings.model_fields) - AFTER_SCORING - DECISIONS)
        columns = [sorted(side.attributes["column"].unique()) for side in (left, right)]
        given = digest(settings, len(set(sides)), columns), digest(job.model_dump(mode="json", include=DECISIONS))
        sizes, records = [len(left), len(right)], (left.fingerprints, right.fingerprints)
        origin = Origin(*given, context.release, labels.digest, "", sizes, [0, 0], *records)
        obstacle = "it was asked to" if context.retrain else ""
        if job.works_on_the_whole:
            obstacle = "sdea, vectors from files and scheme auto work on the whole"
        return load_previous_model(context.model(), context.pinned, obstacle, origin, left, right)

    description = "The registered model that this run reuses, or why it trains anew."
    return Step(
        "earlier_model",
        description,
        "earlier",
        (*sides, "labels"),
        remembered,
        digest=lambda found: (found.origin.basis, found.origin.given),
    )


def closing_steps(
    job: Settings,
    context: Context,
    sides: tuple[str, str],
    final: tuple[str, str],
    measure: Callable[..., Metrics],
    reported: Mapping[str, str],
    exports: Sequence[Step],
) -> list[Step]:
    """`final` names the last scorer and scored pairs. The figures of each step in `reported` go under its key."""
    own = tuple(dict.fromkeys(sides))
    tuned = [name for name in reported if name == "encoder_checkpoint"]
    return [
        Step(
            "earlier_clusters",
            "The cluster ids that the last run gave.",
            "ledger",
            (),
            partial(read_ledger, context.ledger),
            digest=lambda ledger: digest(pd.util.hash_pandas_object(ledger).to_numpy()),
        ),
        Step(
            "clusters",
            "Every record once, with its cluster, and what changed since the last run.",
            "clusters",
            ("matches", "earlier_clusters", *own),
            lambda resolution, ledger, *sets: name_clusters(listed(*sets), resolution.groups, ledger),
        ),
        Step(
            "field_table",
            "What each column was taken for, and what it weighs.",
            "table",
            ("fields", final[0], *own),
            lambda fields, training, *sets: field_table(fields, training.scorer, *sets),
        ),
        Step(
            "metric_table",
            "Counts, seconds, and estimated and measured quality.",
            "metrics",
            (
                "fields",
                "field_table",
                *reported,
                *own,
                "labels",
                "truth",
                "embeddings",
                *final,
                "matches",
                "hard_cases",
                SECONDS,
            ),
            partial(_metrics, measure, list(reported.values())),
        ),
        Step(
            "model",
            "All that a later run reuses and a lookup needs, as it is registered in MLflow.",
            "model",
            (
                *sides,
                "fields",
                "terms",
                "labels",
                "earlier_model",
                "embeddings",
                "scorer",
                "scored_pairs",
                "segmenter",
                "matches",
                "clusters",
                *tuned,
            ),
            partial(build_model, job),
        ),
        *exports,
        Step(
            "result",
            "All that the job yields.",
            "result",
            (
                "clusters",
                *sides,
                "fields",
                "field_table",
                "labels",
                *final,
                "matches",
                "hard_cases",
                "metric_table",
                *(step.name for step in exports),
            ),
            partial(_result, [step.name for step in exports]),
        ),
    ]


def _metrics(
    measure: Callable[..., Metrics], keys: list[str], fields: Fields, table: pd.DataFrame, *inputs: Any
) -> Metrics:
    """Takes a value with figures of its own for each key, the arguments of `measure`, and the seconds."""
    own = {key: value.figures() for key, value in zip(keys, inputs, strict=False)}
    metrics = measure(*inputs[len(keys) : -1]) | own | field_figures(fields, table)
    return metrics | {"warnings": warnings(metrics), "seconds": dict(inputs[-1])}


def _result(
    names: list[str],
    clusters: Clusters,
    left: EntitySet,
    right: EntitySet,
    fields: Fields,
    columns: pd.DataFrame,
    labels: Labels,
    training: Training,
    scored: pd.DataFrame,
    resolution: Resolution,
    hard: pd.DataFrame,
    metrics: Metrics,
    *exports: pd.DataFrame,
) -> Result:
    tables = {"matches": resolution.matches, "clusters": clusters.table, "changes": clusters.changes, "fields": columns}
    tables |= {"relations": training.relations} if left.is_graph or right.is_graph else {}
    return Result(
        tables | dict(zip(names, exports, strict=True)),
        ranking(left, right, training, scored),
        metrics,
        training.columns,
        review(left, right, fields, labels, training, scored, resolution, hard),
        list(dict.fromkeys([left.source, right.source])),
    )
