"""Dagster definitions: an asset group and a named job for each job spec, and an asset group for each study profile."""

from __future__ import annotations

from collections.abc import Iterable

import dagster as dg

from em_dagster.assets.jobs import job_assets, job_resources
from em_dagster.home import Home
from em_dagster.job import Job
from em_dagster.resources.artifacts import ArtifactStore
from em_dagster.resources.tracking import Tracking


def definitions_for(jobs: Iterable[Job], home: Home, studies: Iterable[dg.AssetsDefinition] = ()) -> dg.Definitions:
    assets, named = list(studies), []
    judges: dict[str, object] = {}
    for job in jobs:
        own = job_assets(job, home)
        assets += own
        judges |= job_resources(job)
        named.append(dg.define_asset_job(job.name, own))
    return dg.Definitions(
        assets=assets,
        jobs=named,
        resources={
            **judges,
            "artifacts": ArtifactStore(folder=str(home.folder("artifacts"))),
            "tracking": Tracking(folder=str(home.folder("mlflow"))),
        },
        executor=dg.in_process_executor,  # a process for each step would cost more than most steps do
    )
