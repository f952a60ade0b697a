"""A job's assets: its steps, with the checks and the MLflow logging of each."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import partial
from typing import Any

import dagster as dg
import pandas as pd

from em_dagster.assets import checks
from em_dagster.assets.stage import Check, Log, as_asset
from em_dagster.evaluation.metrics import Metrics, flat_numbers
from em_dagster.home import Home
from em_dagster.job import Job
from em_dagster.pipeline.matching import matching_steps
from em_dagster.pipeline.sources import source_steps
from em_dagster.pipeline.steps import Step
from em_dagster.resources.llm import ChatEndpoint
from em_dagster.resources.registry import local_model, log_checkpoint
from em_dagster.resources.tracking import TrackedRun


def job_assets(job: Job, home: Home) -> list[dg.AssetsDefinition]:
    *steps, result = [
        *source_steps(job, job.left, job.right, job.labels, job.truth),
        *matching_steps(job, home, partial(local_model, store=home.folder("mlflow"))),
    ]
    steps.append(_report(job, result))
    checked: dict[str, Check] = {"records": checks.unique_ids, "matches": checks.cardinality}
    checked |= {"scorer": checks.candidate_recall} if job.labels else {}
    logged: dict[str, Log] = {
        "encoder_checkpoint": partial(log_checkpoint, name=f"{job.name}_encoder", settings={"kind": "encoder"}),
        "scorer": lambda run, training: run.log_value("scorer", training.scorer),
        "metric_table": partial(_log_run, job),
    }
    if job.judge and (cross := job.judge.cross_encoder):
        opening = {"kind": "cross-encoder", "pairwise": cross.scheme == "pairwise", "max_tokens": cross.max_tokens}
        logged["cross_encoder_checkpoint"] = partial(log_checkpoint, name=f"{job.name}_cross_encoder", settings=opening)
    lent = {"verdicts": next(iter(job_resources(job)), None)}
    shapes = {step.name: step.shape for step in steps}
    return [
        as_asset(job.name, step, shapes, checked.get(step.shape), logged.get(step.name), lent.get(step.name))
        for step in steps
    ]


def job_resources(job: Job) -> dict[str, ChatEndpoint]:
    return {f"judge_of_{job.name}": ChatEndpoint.of(job.judge)} if job.judge and job.judge.endpoint else {}


def _report(job: Job, result: Step) -> Step:
    def write(*inputs: Any) -> pd.DataFrame:
        paths = result.compute(*inputs).write(job.out)
        return pd.DataFrame([(str(path), path.stat().st_size) for path in paths], columns=["file", "bytes"])

    # It always runs: the folder is the user's, and may have been emptied since.
    description = "The files in the output folder."
    return replace(result, name="report", description=description, shape="files", compute=write, settings=time.time_ns)


def _log_run(job: Job, run: TrackedRun, metrics: Metrics) -> None:
    chosen = {f"chosen.{key}": value for key, value in metrics.items() if isinstance(value, str)}
    run.log_settings(job.model_dump(mode="json") | chosen)
    run.log_metrics(flat_numbers(metrics))
