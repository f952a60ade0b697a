"""A job's Dagster definitions: an asset group, a job, its triggers, and resources under its own name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import dagster as dg

from em_dagster.assets.deduplication import add_deduplication
from em_dagster.assets.features import add_features
from em_dagster.assets.matching import add_matching
from em_dagster.assets.results import add_results
from em_dagster.assets.sources import add_raw, add_records
from em_dagster.assets.stage import JobAssets, resource_key
from em_dagster.assets.triggers import schedules, sensors
from em_dagster.config.job import Job
from em_dagster.resources.artifacts import Artifacts
from em_dagster.resources.code_versions import training_version
from em_dagster.resources.coordinator import SameRelease, cluster_executor
from em_dagster.resources.instance import JobLock
from em_dagster.resources.llm import ChatEndpoint
from em_dagster.resources.registry import Registry
from em_dagster.resources.tracking import Tracking
from em_dagster.stages.context import Context
from em_dagster.storage.choices import with_choices
from em_dagster.storage.home import Home

IN_PROCESS = dg.Definitions(executor=dg.in_process_executor)  # a process for each step would cost more than most do


def job_assets(job: Job, home: Home, upstream: Mapping[str, dg.AssetKey]) -> JobAssets:
    """Return the job's assets. `upstream` has the user's own asset behind any source, the labels or the truth."""
    home = replace(home, job=job.name)
    registry = Registry(home, job.tracking_uri)
    model = partial(registry.locate, job.model) if job.model else partial(registry.champion, job.name)
    context = Context(home, registry.locate, model, bool(job.model), job.retrain, training_version())
    assets = JobAssets(job, context, registry)
    raw = add_raw(assets, upstream)
    add_records(assets, raw)
    add_features(assets)
    if job.sources:
        add_deduplication(assets)
    else:
        add_matching(assets, raw)
    add_results(assets)
    return assets


def definitions_for(job: Job, home: Home, coordinator_release: str | None = None) -> dg.Definitions:
    """Return the job's definitions. A worker gives its coordinator's release, and takes no lock of its own."""
    job = with_choices(job, home)
    assets = job_assets(job, home, {}).definitions
    executor = cluster_executor(job, job.cluster, home) if job.cluster else dg.in_process_executor
    named = dg.define_asset_job(job.name, dg.AssetSelection.groups(job.name), executor_def=executor)
    mlflow = str(home.folder("mlflow"))
    resources: dict[str, object] = {
        "artifacts": Artifacts.of(home, job.cluster),
        "tracking": Tracking(
            folder=mlflow, experiment=job.name, uri=job.tracking_uri, one_step=bool(coordinator_release)
        ),
        "guard": SameRelease(release=coordinator_release)
        if coordinator_release
        else JobLock(home=str(home.root), name=job.name),
    }
    if job.judge and job.judge.endpoint:
        resources["judge"] = ChatEndpoint.of(job.judge)
    own = {resource_key(job.name, kind): each for kind, each in resources.items()}
    return dg.Definitions(assets, schedules(job, named), sensors(job, named), [named], own)
