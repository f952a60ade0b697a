"""Starting a run of a job from Python: in this process, or with its steps on a cluster."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import dagster as dg

from em_dagster.assets.definitions import definitions_for
from em_dagster.config.job import Job
from em_dagster.resources.code_versions import release
from em_dagster.resources.failures import NO_CONSOLE_LOG, RunResult
from em_dagster.resources.worker import in_worker
from em_dagster.storage.choices import with_choices
from em_dagster.storage.home import Home


def launch(
    job: Job, home: Home, instance: dg.DagsterInstance, selection: Sequence[dg.AssetKey] | None, tags: dict[str, str]
) -> RunResult:
    """Materialize the selected assets, or all of them. A failure is in the result, and is not raised."""
    options: dict[str, Any] = {"run_config": NO_CONSOLE_LOG, "tags": tags, "asset_selection": selection}
    if job.cluster:  # the job travels with each step, so that a worker needs no file of the coordinator's
        given = {
            "spec": with_choices(job, home).model_dump_json(exclude_defaults=True),
            "coordinator_release": release(),
        }
        travelling = dg.build_reconstructable_job(__name__, rebuild.__name__, None, given)
        return dg.execute_job(travelling, instance, raise_on_error=False, **options)
    definition = definitions_for(job, home).resolve_job_def(job.name)
    return definition.execute_in_process(instance=instance, raise_on_error=False, **options)


def rebuild(spec: str, coordinator_release: str) -> dg.JobDefinition:
    """The job as each process makes it again, in its own home."""
    job = Job.checked(json.loads(spec), "The job")
    return definitions_for(job, Home.find(), coordinator_release if in_worker() else None).resolve_job_def(job.name)
