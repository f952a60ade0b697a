"""What `dagster dev` loads, and the call that adds a job to a Dagster project of your own."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dagster as dg

from em_dagster.assets.definitions import IN_PROCESS, definitions_for
from em_dagster.assets.in_project import project_definitions
from em_dagster.assets.studies import study_definitions
from em_dagster.config.job import load_job
from em_dagster.core.errors import InputError
from em_dagster.resources.coordinator import running_jobs
from em_dagster.resources.instance import instance_folder
from em_dagster.resources.worker import in_worker
from em_dagster.storage.home import Home
from em_dagster.storage.saved_jobs import saved_jobs, under_earlier_name
from em_dagster.studies.plan import Plan
from em_dagster.studies.profile import BUILT_IN, load_profile


def job_definitions(path: str | os.PathLike[str], upstream: Mapping[str, Any] | None = None) -> dg.Definitions:
    """A job file's assets, checks, job, schedule, sensor and resources, for `dagster.Definitions.merge`.

    `upstream` maps left, right, a source's name, labels or truth to the asset, or asset key, that writes it.
    """
    keys = {name: dg.AssetDep(asset).asset_key for name, asset in (upstream or {}).items()}
    return project_definitions(under_earlier_name(load_job(Path(path)), Home.find()), Home.find(), keys)


@dg.definitions
def defs() -> dg.Definitions:
    """The saved jobs of this instance, the home's or a cluster's, and the studies. A broken file is left out."""
    home, loaded = Home.find(), []
    if broker := in_worker():
        return dg.Definitions.merge(
            IN_PROCESS, *(definitions_for(job, home, release) for job, release in running_jobs(broker))
        )
    jobs, faults = saved_jobs(home)
    shown = Path(os.environ.get("DAGSTER_HOME", "")).resolve()
    shown = shown if shown.parent == home.folder("clusters") else instance_folder(home)
    for job in (job for job in jobs if instance_folder(home, job.cluster) == shown):
        try:
            loaded.append(definitions_for(job, home))
        except InputError as error:
            faults.append(error)
    profiles = {name: load_profile(name) for name in BUILT_IN}
    for path in sorted(home.folder("studies").glob("*.yaml")):
        try:
            profiles[path.stem] = load_profile(str(path))
        except InputError as error:
            faults.append(error)
    for fault in faults:
        dg.get_dagster_logger().warning("A file was left out. %s", fault)
    plans = [Plan(profile, home) for profile in profiles.values()]
    return dg.Definitions.merge(IN_PROCESS, study_definitions(home, plans), *loaded)
