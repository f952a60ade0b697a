"""Dagster definitions for job specs: an asset group and a named job for each."""

from __future__ import annotations

from collections.abc import Iterable

import dagster as dg

from em_dagster.assets.matching import stages
from em_dagster.assets.stage import as_asset
from em_dagster.home import Home
from em_dagster.job import Job
from em_dagster.resources.artifacts import ArtifactStore
from em_dagster.resources.tracking import Tracking


def definitions_for(jobs: Iterable[Job], home: Home) -> dg.Definitions:
    assets, named = [], []
    for job in jobs:
        own = stages(job, home)
        assets += [as_asset(job.name, stage, {each.name: each.shape for each in own}) for stage in own]
        named.append(dg.define_asset_job(job.name, dg.AssetSelection.groups(job.name)))
    return dg.Definitions(
        assets=assets,
        jobs=named,
        resources={
            "artifacts": ArtifactStore(folder=str(home.folder("artifacts"))),
            "tracking": Tracking(folder=str(home.folder("mlflow"))),
        },
        executor=dg.in_process_executor,  # a process for each step would cost more than most steps do
    )
