"""Dagster definitions. Each job and each study profile has an asset group, and resources under its own name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

import dagster as dg

from em_dagster.assets.cluster import executor_for
from em_dagster.assets.jobs import job_assets
from em_dagster.assets.studies import study_assets
from em_dagster.assets.triggers import schedules, sensors
from em_dagster.config.cluster import Cluster
from em_dagster.config.job import Job
from em_dagster.resources.artifacts import ArtifactStore
from em_dagster.resources.instance import JobLock
from em_dagster.resources.llm import ChatEndpoint
from em_dagster.resources.tracking import Tracking
from em_dagster.storage.home import Home
from em_dagster.studies.parts import Part

IN_PROCESS = dg.Definitions(executor=dg.in_process_executor)  # a process for each step would cost more than most do


def definitions_for(
    job: Job, home: Home, upstream: Mapping[str, dg.AssetKey] | None = None, one_step: bool = False
) -> dg.Definitions:
    """`one_step` is for the process that runs a step on a cluster, whose coordinator holds the lock."""
    executor = executor_for(job, job.cluster, home) if job.cluster else dg.in_process_executor
    assets = job_assets(job, replace(home, job=job.name), upstream or {})
    named = dg.define_asset_job(job.name, assets, executor_def=executor)
    resources = _resources(job.name, home, job.tracking_uri, job.cluster, one_step)
    if job.judge and job.judge.endpoint:
        resources[f"{job.name}_judge"] = ChatEndpoint.of(job.judge)
    return dg.Definitions(assets, schedules(job, named), sensors(job, named), [named], resources)


def study_definitions(parts: Iterable[Part | None], home: Home) -> dg.Definitions:
    assets = study_assets(parts, home)
    groups = {asset.key.path[0] for asset in assets}
    return dg.Definitions(assets, resources={k: v for group in groups for k, v in _resources(group, home).items()})


def _resources(
    group: str, home: Home, uri: str | None = None, cluster: Cluster | None = None, one_step: bool = False
) -> dict[str, object]:
    return {
        f"{group}_artifacts": ArtifactStore.of(home, cluster),
        f"{group}_tracking": Tracking(folder=str(home.folder("mlflow")), experiment=group, uri=uri, one_step=one_step),
        f"{group}_lock": dg.ResourceDefinition.none_resource()
        if one_step
        else JobLock(home=str(home.root), name=group),
    }
