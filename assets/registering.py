"""What the assets that hold a model do in MLflow."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg
import pandas as pd

from em_dagster.assets.job_run import JobRun
from em_dagster.config.job import Job
from em_dagster.core.hashing import hashes
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.model.champion import is_worse
from em_dagster.model.contents import Model, Origin, digest
from em_dagster.model.reuse import TUNED
from em_dagster.resolving.clusters import Clusters
from em_dagster.resources.models import query_columns
from em_dagster.resources.registry import ALIAS, Registry
from em_dagster.resources.tracked_run import TrackedRun, page_url
from em_dagster.stages.context import Context
from em_dagster.stages.model import build_model
from em_dagster.stages.refitting import refitted
from em_dagster.stages.run import StageOutputs
from em_dagster.storage import formats
from em_dagster.storage.saved_jobs import saved_jobs


@dataclass(frozen=True)
class RegisteredModel:
    """`champion` is false if its scorer is worse than the one that lookups go on using."""

    name: str
    version: str
    uri: str
    champion: bool


def checkpoint_logger(
    registry: Registry, name: str, settings: dict[str, Any]
) -> Callable[[TrackedRun, Checkpoint], None]:
    return partial(register_checkpoint, registry, name, settings)


def register_checkpoint(
    registry: Registry, name: str, settings: dict[str, Any], run: TrackedRun, checkpoint: Checkpoint
) -> None:
    """Log the curves. A checkpoint that won on validation is registered and, when it is new, becomes the champion."""
    for objective, losses in checkpoint.losses.items():
        run.log_curve(f"{name}.{objective}.loss", losses)
        run.log_curve(f"{name}.{objective}.validation_mrr", checkpoint.scores[objective])
    folder, before = Path(checkpoint.folder), len(registry.versions(name))
    if checkpoint.folder and folder.name != TUNED:  # else it came with a reused model
        number = registry.register(run.id, name, folder.parent.name, {"": folder}, settings | {"base": checkpoint.base})
        if len(registry.versions(name)) > before:
            registry.promote(name, number)


def register_model(
    registry: Registry, job: Job, context: Context, run: JobRun, outputs: StageOutputs, clusters: Clusters
) -> RegisteredModel:
    """Register the run's model, unless the champion is that model already, and prune the old versions."""
    key = _key(job, outputs.comparison.previous.origin, clusters.ledger, "run")
    served = number = registry.find(job.name, job.name, key)
    if not number or number != registry.aliases(job.name).get(ALIAS):
        model = build_model(outputs, clusters)
        number = register_version(registry, job, run.tracked.id, model, "run", run.stored)
        served = _with_better_scorer(registry, job, context, run.tracked, model) or number
        registry.promote(job.name, served)
    uri = f"models:/{job.name}/{number}"
    in_use = {name for each in [job, *saved_jobs(context.home)[0]] for name in each.models}
    for name in registry.names(job.name):
        registry.prune(job.name, name, job.keep_versions, {*in_use, uri})
    return RegisteredModel(job.name, number, uri, served == number)


def model_links(run: TrackedRun, model: RegisteredModel) -> dict[str, Any]:
    page = dg.MetadataValue.url(page_url(run.server, f"models/{model.name}/versions/{model.version}"))
    return {"version in MLflow": page, "registered": model.uri, "champion": model.champion}


def register_version(
    registry: Registry,
    job: Job,
    run: str,
    model: Model,
    made_by: str = "refit",
    stored: formats.StoredParts | None = None,
) -> str:
    """Return the version that holds the model. It takes in an encoder from the home, which it may outlive."""
    tuned = model.checkpoint.folder if model.checkpoint else ""
    encoder = Path(tuned or model.dense.embeddings.model)
    inside = {TUNED: encoder} if encoder.is_dir() and (tuned or encoder.is_relative_to(registry.home.root)) else {}
    key = _key(job, model.origin, model.run.clusters, made_by)
    with tempfile.TemporaryDirectory(prefix=".", dir=registry.home.own("cache")) as scratch:
        formats.save(model, folder := Path(scratch, "model"), stored)
        settings = {"kind": "matcher", "columns": query_columns(model)}
        return registry.register(run, job.name, key, {"": folder, **inside}, settings)


def _key(job: Job, origin: Origin, ledger: pd.DataFrame, made_by: str) -> str:
    """Equal for two models that would answer every lookup alike."""
    cluster_ids = hashes(ledger["cluster_id"])[ledger["present"].to_numpy()]
    return digest(origin.key, job.segmenter, job.judge, cluster_ids, made_by)


def _with_better_scorer(registry: Registry, job: Job, context: Context, run: TrackedRun, model: Model) -> str | None:
    """If the champion's scorer beats a newly trained one, register it with today's records, and return that version."""
    champion = registry.champion(job.name)
    if model.origin.basis or job.needs_all_records or not is_worse(model, champion):
        return None
    successor = refitted(model.run, replace(context, model=lambda: champion, pinned=True, retrain=False))
    # With the scorer it keeps what that was trained on, so that the next run sees the same reason to train.
    before = formats.load(Origin, Path(champion, "origin"))
    origin = replace(successor.origin, labels=before.labels, release=before.release, basis=before.basis)
    return register_version(registry, job, run.id, replace(successor, origin=origin))
