"""A job's assets: its steps, with the checks and the MLflow logging of each."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import dagster as dg
import pandas as pd

from em_dagster.assets import checks
from em_dagster.assets.registering import register_checkpoint, register_model
from em_dagster.assets.stage import Check, Log, as_asset
from em_dagster.config.cluster import COORDINATOR, CPU, GPU
from em_dagster.config.job import Job
from em_dagster.core.errors import InputError
from em_dagster.evaluation.metrics import Metrics, flat_numbers
from em_dagster.reporting.database import write_tables
from em_dagster.reporting.folder import check_free
from em_dagster.resolving.clusters import Clusters, write_ledger
from em_dagster.resources.artifacts import code_version
from em_dagster.resources.registry import Registry
from em_dagster.resources.tracking import TrackedRun
from em_dagster.stages.deduplication import dedupe_steps
from em_dagster.stages.matching import match_steps
from em_dagster.stages.steps import Context, Step, nearest_upstream
from em_dagster.storage.home import Home

AT_HOME = ("records", "originals", "labels", "ledger", "earlier", "files", "model")  # shapes of steps


def job_assets(job: Job, home: Home, upstream: Mapping[str, dg.AssetKey]) -> list[dg.AssetsDefinition]:
    """`upstream` has the user's own asset behind any of the sources, the labels or the truth."""
    registry = Registry(home, job.tracking_uri)
    model = partial(registry.locate, job.model) if job.model else partial(registry.champion, job.name)
    shards = job.cluster.shards if job.cluster else 1
    context = Context(home, registry.locate, model, bool(job.model), job.retrain, code_version(), home.ledger, shards)
    if job.left and job.right:
        *steps, result = match_steps(job, context, job.left, job.right, job.labels, job.truth)
    else:
        *steps, result = dedupe_steps(job, context, job.inputs, job.labels, job.truth)
    steps.append(_report(job, home, result))
    # Outputs that could not be written must not leave a champion behind.
    steps = [replace(step, after=("report",)) if step.name == "model" else step for step in steps]

    readers = dict(zip(job.inputs, (step.name for step in steps if step.shape == "records"), strict=True))
    checked: dict[str, list[Check]] = {
        "matches": [checks.cardinality],
        "scorer": [checks.candidate_recall] if job.labels else [],
    }
    for source, name in readers.items():
        guards = [] if job.allow_shrinking else [checks.enough_rows(home.ledger, source, list(job.inputs))]
        checked[name] = [checks.unique_ids, *guards]
    readers |= {"labels": "labels", "truth": "truth"}
    if unknown := upstream.keys() - readers.keys():
        raise InputError(f"The job {job.name} has no input '{min(unknown)}'. It has {', '.join(readers)}.")
    outside = {readers[source]: key for source, key in upstream.items()}

    shapes, logs = {step.name: step.shape for step in steps}, _logs(job, context, registry)
    keys = {step.name: dg.AssetKey([job.name, step.name]) for step in steps}
    takers = {key: [keys[step.name] for step in steps if name in step.inputs] for name, key in keys.items()}
    waits = nearest_upstream(steps)
    embeds = any(step.gpu and step.shape == "embeddings" for step in steps)
    lent = {"verdicts": ["judge"] if job.judge and job.judge.endpoint else []}
    return [
        as_asset(
            job.name,
            step,
            shapes,
            takers,
            checked.get(step.name, []),
            logs.get(step.name),
            lent.get(step.name, []),
            [*map(keys.__getitem__, waits[step.name]), *filter(None, [outside.get(step.name)])],
            _queue(job, step, bool(lent.get(step.name)), embeds) if job.cluster else None,
        )
        for step in steps
    ]


def _queue(job: Job, step: Step, judged: bool, embeds: bool) -> str:
    """A step stays on the coordinator if it needs the user's files, databases or keys, or the home's cluster ids."""
    if step.shape in AT_HOME or judged or (step.shape == "embeddings" and job.left_vectors):
        return COORDINATOR
    return GPU if step.gpu or (embeds and step.shape == "meanings") else CPU


def _report(job: Job, home: Home, result: Step) -> Step:
    def write(clusters: Clusters, *inputs: Any) -> pd.DataFrame:
        made = result.compute(clusters, *inputs)
        check_free(job.out, [f"{name}.csv" for name in made.tables])
        write_ledger(clusters.ledger, draft := home.ledger.with_suffix(".new"))
        tables = write_tables(made.tables, job.write_to, job.name) if job.write_to else []
        paths = made.write(job.out, {draft: home.ledger})  # together, so that a run that failed has changed no id
        return pd.DataFrame({"written": [*map(str, paths), *tables]})

    # It always runs: the folder is the user's, and may have been emptied since.
    description = "The files in the output folder, and the tables in the database."
    return replace(result, name="report", description=description, shape="files", compute=write, settings=time.time_ns)


def _logs(job: Job, context: Context, registry: Registry) -> dict[str, Log]:
    def figures(run: TrackedRun, metrics: Metrics, _: object) -> None:
        chosen = {f"chosen.{key}": value for key, value in metrics.items() if isinstance(value, str)}
        run.log_settings(job.model_dump(mode="json") | chosen)
        run.log_metrics(flat_numbers(metrics))

    def checkpoint(suffix: str, **settings: Any) -> Log:
        return lambda run, value, _: register_checkpoint(registry, f"{job.name}_{suffix}", settings, run, value)

    logs: dict[str, Log] = {
        "metric_table": figures,
        "model": partial(register_model, registry, job, context),
        "encoder_checkpoint": checkpoint("encoder", kind="encoder"),
    }
    if job.judge and (cross := job.judge.cross_encoder):
        opening = {"kind": "cross-encoder", "pairwise": cross.scheme == "pairwise", "max_tokens": cross.max_tokens}
        logs["cross_encoder_checkpoint"] = checkpoint("cross_encoder", **opening)
    return logs
