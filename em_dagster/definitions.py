"""What `dagster dev` loads: every job saved in the home folder."""

from __future__ import annotations

import dagster as dg

from em_dagster.assets.jobs import definitions_for
from em_dagster.errors import InputError
from em_dagster.home import Home
from em_dagster.job import Job, load_job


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
    return definitions_for(jobs.values(), home)
