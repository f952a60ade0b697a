"""The coordinator of a job on a cluster: the machine that has the user's files, and starts the run."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg

from em_dagster.config.cluster import Broker, Cluster, coordinator_queue
from em_dagster.config.job import Job
from em_dagster.core.errors import InputError
from em_dagster.resources.code_versions import release
from em_dagster.resources.instance import job_lock
from em_dagster.resources.tracking import tracked_run
from em_dagster.resources.worker import work
from em_dagster.storage.home import Home

RUNNING = "em-dagster:running"  # the broker's hash of the jobs that are running


class SameRelease(dg.ConfigurableResource[None]):
    """Fails a worker's step if the coordinator has other code."""

    release: str

    def create_resource(self, context: dg.InitResourceContext) -> None:
        if self.release != release():
            raise InputError(
                "A worker has another release of em-dagster than the coordinator. Install the same on both."
            )


def cluster_executor(job: Job, cluster: Cluster, home: Home) -> dg.ExecutorDefinition:
    cluster.check_installed()
    from em_dagster.resources.executor import ClusterExecutor

    @contextmanager
    def coordinating(run: str, instance: dg.DagsterInstance) -> Iterator[None]:
        """On one machine, the steps' resources hold the lock and the MLflow run."""
        with (
            job_lock(home, job.name),
            tracked_run(home.folder("mlflow"), job.tracking_uri, job.name, run, instance),
            _announced(job, cluster.broker),
            _own_worker(job, cluster.broker, home),
        ):
            yield

    @dg.executor(name="cluster", requirements=dg.multiple_process_executor_requirements())
    def executor(context: dg.InitExecutorContext) -> dg.Executor:
        if "dagster_postgres" not in repr(context.instance.get_ref()):
            raise InputError(f"{job.name} runs on a cluster, whose Dagster instance must be on PostgreSQL.")
        return ClusterExecutor(context, cluster, coordinating)

    return executor


def running_jobs(broker: Broker) -> Iterator[tuple[Job, str]]:
    """Each job that is running on the cluster, with its coordinator's release."""
    from em_dagster.resources.broker import connection

    with connection(broker) as server:
        for announced in server.hvals(RUNNING):
            with suppress(InputError):  # the job of another release
                spec, version = json.loads(announced)
                yield Job.checked(json.loads(spec), "The job"), version


@contextmanager
def _announced(job: Job, broker: Broker) -> Iterator[None]:
    """The steps of a run from the UI name only the module of definitions, so a worker looks their job up."""
    from em_dagster.resources.broker import connection

    with connection(broker) as server:
        server.hset(RUNNING, job.name, json.dumps([job.model_dump_json(exclude_defaults=True), release()]))
        try:
            yield
        finally:
            server.hdel(RUNNING, job.name)


@contextmanager
def _own_worker(job: Job, broker: Broker, home: Home) -> Iterator[None]:
    """A worker on this machine, for the steps that need its files. It ends when its input closes, as on any crash."""
    from em_dagster.resources.broker import celery_app, queues_by_worker

    queue, log = coordinator_queue(job.name), home.folder("logs") / f"{job.name}-worker.log"
    line = [sys.executable, "-m", __name__, broker.model_dump_json(), queue, str(home.root)]
    with celery_app(broker) as app, app.connection() as link:
        link.default_channel.queue_purge(queue)  # what a killed run left
    with (
        celery_app(broker) as app,
        log.open("w") as output,
        subprocess.Popen(line, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True) as process,
    ):
        while [queue] not in queues_by_worker(app).values():
            if process.poll() is not None:
                raise InputError(f"The coordinator's own worker did not start. Its log is {log}.")
        yield


def _end_with_coordinator() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_coordinator, daemon=True).start()
    work(Broker.model_validate_json(sys.argv[1]), [sys.argv[2]], 1, Home(Path(sys.argv[3])))
