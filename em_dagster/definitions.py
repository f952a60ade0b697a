"""What `dagster dev` loads: every job saved in the home folder, and the studies."""

from __future__ import annotations

import dagster as dg

from em_dagster.assets.definitions import definitions_for
from em_dagster.assets.studies import study_assets
from em_dagster.errors import InputError
from em_dagster.home import Home
from em_dagster.job import Job, load_job
from em_dagster.studies.catalogue import CATALOGUE
from em_dagster.studies.index import STUDIES, study
from em_dagster.studies.parts import Plan
from em_dagster.studies.profile import BUILT_IN, load_profile


@dg.definitions
def defs() -> dg.Definitions:
    home = Home.find()
    jobs: dict[str, Job] = {}
    for path in sorted(home.folder("jobs").glob("*.yaml")):
        try:
            job = load_job(path)
            if jobs.setdefault(job.name, job) is not job:
                raise InputError(f"{path}: another job is named {job.name} too. Rename one.")
        except InputError as error:
            dg.get_dagster_logger().warning("A job was left out. %s", error)
    profiles = {name: load_profile(name) for name in BUILT_IN}
    for path in sorted(home.folder("studies").glob("*.yaml")):
        try:
            profiles[path.stem] = load_profile(str(path))
        except InputError as error:
            dg.get_dagster_logger().warning("A study profile was left out. %s", error)
    plans = [Plan(profile, home) for profile in profiles.values()]
    parts = [*map(plans[0].raw, CATALOGUE), *(study(name, plan) for plan in plans for name in STUDIES)]
    return definitions_for(jobs.values(), home, study_assets(parts, home))
