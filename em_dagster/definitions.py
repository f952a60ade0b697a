"""What `dagster dev` loads, and the call that adds a job to a Dagster project of your own."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import dagster as dg

from em_dagster.assets.definitions import IN_PROCESS, definitions_for, study_definitions
from em_dagster.errors import InputError
from em_dagster.home import Home
from em_dagster.job import load_job, saved_jobs
from em_dagster.studies.catalogue import CATALOGUE
from em_dagster.studies.index import STUDIES, study
from em_dagster.studies.parts import Plan
from em_dagster.studies.profile import BUILT_IN, load_profile


def job_definitions(path: str | PathLike[str], upstream: Mapping[str, Any] | None = None) -> dg.Definitions:
    """A job file's assets, checks, job, schedule, sensor and resources, for `dagster.Definitions.merge`.

    `upstream` maps left, right, a source's name, labels or truth to the asset, or asset key, that writes it.
    """
    keys = {name: dg.AssetDep(asset).asset_key for name, asset in (upstream or {}).items()}
    return definitions_for(load_job(Path(path)), Home.find(), keys)


@dg.definitions
def defs() -> dg.Definitions:
    """Every job saved in the home folder, and the studies. A broken file is left out."""
    home, loaded = Home.find(), []
    jobs, faults = saved_jobs(home)
    for job in jobs:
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
    parts = [*map(plans[0].raw, CATALOGUE), *(study(name, plan) for plan in plans for name in STUDIES)]
    return dg.Definitions.merge(IN_PROCESS, study_definitions(parts, home), *loaded)
