"""What the assets that hold a model do in MLflow."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.job import Job
from em_dagster.model.contents import Model, digest
from em_dagster.model.reuse import TUNED, no_worse
from em_dagster.resources.registry import Registry
from em_dagster.resources.tracking import TrackedRun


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
    registry: Registry, job: Job, in_use: Collection[str], run: TrackedRun, model: Model, folder: Path
) -> dict[str, Any]:
    """A reused scorer with today's records is the champion's successor. A newly trained one has to earn the alias."""
    tuned = {TUNED: Path(model.checkpoint.folder)} if model.checkpoint and model.checkpoint.folder else {}
    key = digest(model.origin.key, job.segmenter, job.judge, model.index.records["cluster_id"].tolist())
    champion = registry.champion(job.name)
    number = registry.register(run.id, job.name, key, {"": folder, **tuned}, {"kind": "matcher"})
    promoted = bool(not champion or model.origin.basis or no_worse(model, champion))
    if promoted:
        registry.promote(job.name, number)
    for name in (job.name, f"{job.name}_encoder", f"{job.name}_cross_encoder"):
        registry.prune(name, job.keep_versions, in_use)
    return {"registered": f"models:/{job.name}/{number}", "champion": promoted}
