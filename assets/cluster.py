"""A job on a cluster. Its spec travels with each step, so that a worker needs no file of the coordinator's."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from em_dagster.config.cluster import Cluster
from em_dagster.config.job import Job
from em_dagster.core.errors import InputError
from em_dagster.resources.artifacts import code_version
from em_dagster.resources.instance import job_lock
from em_dagster.resources.tracking import tracked_run
from em_dagster.storage.home import Home


def executor_for(job: Job, cluster: Cluster, home: Home) -> dg.ExecutorDefinition:
    cluster.check_installed()
    from em_dagster.resources.executor import ClusterExecutor

    class Coordinator(ClusterExecutor):
        """It holds the job's lock and its MLflow run, which on one machine the steps' resources do."""

        def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
            store = home.folder("mlflow"), job.tracking_uri, job.name
            with job_lock(home, job.name), tracked_run(*store, plan_context.run_id, plan_context.instance):
                yield from super().execute(plan_context, execution_plan)

    @dg.executor(name="cluster", requirements=dg.multiple_process_executor_requirements())
    def executor(context: dg.InitExecutorContext) -> dg.Executor:
        if "dagster_postgres" not in repr(context.instance.get_ref()):
            raise InputError(f"{job.name} runs on a cluster, whose Dagster instance must be on PostgreSQL.")
        return Coordinator(cluster, lambda here: reconstructable(job, home if here else None, one_step=True))

    return executor


def reconstructable(job: Job, home: Home | None, one_step: bool = False) -> Any:
    """With no `home`, the job takes that of the process that makes it again."""
    given = {"spec": job.model_dump_json(exclude_defaults=True), "release": code_version(), "one_step": one_step}
    return dg.build_reconstructable_job(__name__, rebuild.__name__, None, given | {"home": home and str(home.root)})


def rebuild(spec: str, release: str, one_step: bool, home: str | None) -> dg.JobDefinition:
    from em_dagster.assets.definitions import definitions_for

    if release != code_version():
        raise InputError("A worker has another release of em-dagster than the coordinator. Install the same on both.")
    job = Job.checked(json.loads(spec), "The job")
    definitions = definitions_for(job, Home(Path(home)) if home else Home.find(), one_step=one_step)
    return definitions.resolve_job_def(job.name)
