"""The Dagster instance in the home folder or on a cluster's PostgreSQL, and runs of a job on it."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import yaml
from filelock import FileLock, Timeout
from sqlalchemy import make_url

from em_dagster.errors import InputError
from em_dagster.home import Home
from em_dagster.operation import Cluster
from em_dagster.resources.creation import creating

SETTINGS = """\
telemetry:
  enabled: false
nux:  # the sign-up dialogue
  enabled: false
concurrency:
  pools:
    default_limit: 1  # one encoder step on the GPU at a time
run_monitoring:
  free_slots_after_run_end_seconds: 10
compute_logs:  # capturing output would hide the terminal from the progress bars
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
"""
LOCK_TAG = "em-dagster/lock"  # names the lock that a run holds for as long as its process lives


def write_whole(path: Path, text: str) -> None:
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        Path(folder, path.name).write_text(text, "utf-8")
        Path(folder, path.name).replace(path)


def instance_folder(home: Home, cluster: Cluster | None = None) -> Path:
    """What DAGSTER_HOME would name."""
    if not cluster:
        return home.folder("dagster")
    name = hashlib.sha256(repr(cluster.instance).encode()).hexdigest()[:16]
    (folder := home.folder("clusters") / name).mkdir(exist_ok=True)
    return folder


def open_instance(home: Home, cluster: Cluster | None = None) -> dg.DagsterInstance:
    folder, storage = instance_folder(home, cluster), _on_postgres(cluster) if cluster else ""
    with creating(folder):
        if not (folder / "dagster.yaml").exists():
            write_whole(folder / "dagster.yaml", SETTINGS + storage)
        return dg.DagsterInstance.from_config(str(folder))


def _on_postgres(cluster: Cluster) -> str:
    """The storage settings, once the server has answered. They hold only the name of the password's variable."""
    cluster.check_installed()
    import psycopg2

    server, url = cluster.instance, make_url(cluster.instance.url)
    try:
        psycopg2.connect(server.url, password=server.password(server.url), connect_timeout=10).close()
    except psycopg2.Error as error:
        raise InputError(f"Could not use the instance {server.url}: {' '.join(str(error).split())}") from None
    where = {"username": url.username, "hostname": url.host, "port": url.port or 5432, "db_name": url.database}
    secret = {"password": {"env": server.password_variable}} if server.password_variable else {}
    database = where | secret | {"scheme": "postgresql+psycopg2", "params": dict(url.query)}
    return yaml.safe_dump({"storage": {"postgres": {"postgres_db": database}}})


def job_lock(home: Home, name: str) -> FileLock:
    return FileLock(home.folder("locks") / f"{name}.job", is_singleton=True)


class JobLock(dg.ConfigurableResource[None]):
    """Runs of one job take turns, however they were started, so that each sees the last one's cluster ids."""

    home: str
    name: str

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[None]:
        with job_lock(Home(Path(self.home)), self.name):
            yield


def close_killed_runs(home: Home, instance: dg.DagsterInstance, only: str | None = None) -> None:
    """A killed run still looks started, and keeps its GPU slot. Call this before starting a run.

    On a cluster, `only` names the job: the others' locks may be in other homes.
    """
    for run in instance.get_runs(dg.RunsFilter(job_name=only, statuses=[dg.DagsterRunStatus.STARTED])):
        if LOCK_TAG not in run.tags:
            continue
        try:
            with job_lock(home, run.tags[LOCK_TAG]).acquire(blocking=False):
                if (current := instance.get_run_by_id(run.run_id)) and not current.is_finished:
                    instance.report_run_failed(run, "The process of this run ended before the run did.")
                instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)
        except Timeout:
            continue
