"""What the assets that hold a model do in MLflow."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from em_dagster.config.job import Job
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.model.champion import is_worse
from em_dagster.model.contents import Model, Origin, digest
from em_dagster.model.reuse import TUNED
from em_dagster.resources.models import query_columns
from em_dagster.resources.registry import Registry
from em_dagster.resources.tracking import TrackedRun
from em_dagster.stages.refitting import refitted
from em_dagster.stages.steps import Context
from em_dagster.storage import formats
from em_dagster.storage.saved_jobs import saved_jobs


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
    registry: Registry, job: Job, context: Context, run: TrackedRun, model: Model, folder: Path
) -> dict[str, Any]:
    """Lookups follow the champion, so it always has today's records and settings. Only its scorer may be older."""
    champion = registry.champion(job.name)
    served = number = register_version(registry, job, run.id, model, folder)
    if not model.origin.basis and not job.works_on_the_whole and is_worse(model, champion):
        successor = refitted(model.run, replace(context, model=lambda: champion, pinned=True, retrain=False))
        # With the scorer it keeps what that was trained on, so that the next run sees the same reason to train.
        before = formats.load(Origin, Path(champion, "origin"))
        origin = replace(successor.origin, labels=before.labels, release=before.release, basis=before.basis)
        served = register_version(registry, job, run.id, replace(successor, origin=origin))
    registry.promote(job.name, served)
    in_use = {name for each in [job, *saved_jobs(context.home)[0]] for name in each.models}
    for name in registry.names(job.name):
        registry.prune(job.name, name, job.keep_versions, {*in_use, f"models:/{job.name}/{number}"})
    return {"registered": f"models:/{job.name}/{number}", "champion": served == number}


def register_version(registry: Registry, job: Job, run: str, model: Model, folder: Path | None = None) -> str:
    """`folder` has the model's files, if it is stored. It takes in an encoder from the home, which it may outlive."""
    tuned = model.checkpoint.folder if model.checkpoint else ""
    encoder = Path(tuned or model.embeddings.model)
    inside = {TUNED: encoder} if encoder.is_dir() and (tuned or encoder.is_relative_to(registry.home.root)) else {}
    key = digest(model.origin.key, job.segmenter, job.judge, model.index.records["cluster_id"].tolist(), bool(folder))
    with tempfile.TemporaryDirectory(prefix=".", dir=registry.home.own("cache")) as scratch:
        if not folder:
            formats.save(model, folder := Path(scratch, "model"))
        settings = {"kind": "matcher", "columns": query_columns(model)}
        return registry.register(run, job.name, key, {"": folder, **inside}, settings)
