"""The Dagster instance in the home folder or on a cluster's PostgreSQL, and runs of a job on it."""

import hashlib
import re
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import dagster as dg
import yaml
from filelock import FileLock, Timeout
from platformdirs import user_cache_path
from sqlalchemy import make_url

from em_dagster.config.cluster import Cluster
from em_dagster.core.errors import InputError
from em_dagster.resources.creation import creating
from em_dagster.resources.sqlite import is_damaged, quick_sqlite
from em_dagster.storage.atomic import write_atomically
from em_dagster.storage.home import Home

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
DATABASES = ("history/runs.db", "history/runs/index.db", "schedules/schedules.db")
WATCH_SECONDS = 5
LOCK_TAG = "em-dagster/lock"  # names the lock that a run holds for as long as its process lives


def ui_tags(job: str) -> dict[str, str]:
    """Return the tags of a run that a command starts. The UI lists only runs that name the job's code location."""
    return {LOCK_TAG: job, ".dagster/repository": "__repository__@em_dagster.definitions"}


def instance_folder(home: Home, cluster: Cluster | None = None) -> Path:
    if not cluster:
        return home.folder("dagster")
    name = hashlib.sha256(repr(cluster.instance).encode()).hexdigest()[:16]
    (folder := home.folder("clusters") / name).mkdir(exist_ok=True)
    return folder


def dagster_home(home: Home, cluster: Cluster | None = None) -> Path:
    """Return the instance's folder or, if Dagster would misread its path as part of a URL, a link to it."""
    folder = instance_folder(home, cluster)
    if not re.search(r"\?|%[0-9a-fA-F]{2}", str(folder)):
        return folder
    link = user_cache_path("em-dagster", ensure_exists=True) / hashlib.sha256(bytes(folder)).hexdigest()[:16]
    with suppress(FileExistsError):
        link.symlink_to(folder, target_is_directory=True)
    return link


def open_instance(home: Home, cluster: Cluster | None = None) -> dg.DagsterInstance:
    """Open the Dagster instance. A damaged history of runs is moved to the logs, and starts anew."""
    folder, storage = instance_folder(home, cluster), _on_postgres(cluster) if cluster else ""
    with FileLock(folder / ".checking"):
        if any(is_damaged(folder / name) for name in DATABASES):
            aside = Path(tempfile.mkdtemp(prefix="damaged-history-", dir=home.folder("logs")))
            for name in {Path(name).parts[0] for name in DATABASES if (folder / name).exists()}:
                (folder / name).rename(aside / name)
            warnings.warn(f"Dagster's history of runs was damaged, and starts anew. It is in {aside}.", stacklevel=1)
    with creating(folder):
        if not (folder / "dagster.yaml").exists():
            write_atomically(folder / "dagster.yaml", SETTINGS + storage)
        return dg.DagsterInstance.from_config(str(dagster_home(home, cluster)))


def _on_postgres(cluster: Cluster) -> str:
    """Return the storage settings, once the server has answered. They hold only the password variable's name."""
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
        home, instance, run = Home(Path(self.home)), context.instance, context.run
        with job_lock(home, self.name), ExitStack() as watching:
            # On any other instance, runs may come from homes whose locks cannot be seen from here.
            if instance and run and Path(instance.root_directory).resolve() == instance_folder(home):
                watching.enter_context(quick_sqlite(instance_folder(home)))
                watching.enter_context(_watching(home, instance, run.run_id, self.name))
            yield


@contextmanager
def _watching(home: Home, instance: dg.DagsterInstance, run: str, job: str) -> Iterator[None]:
    """Mark the run as holding the job's lock, and meanwhile close any killed run, for whose slot it may be waiting."""
    instance.add_run_tags(run, {LOCK_TAG: job})
    close_killed_runs(home, instance, alive=run)
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(WATCH_SECONDS):
            close_killed_runs(home, instance, alive=run)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
        instance.add_run_tags(run, {LOCK_TAG: ""})


def close_killed_runs(home: Home, instance: dg.DagsterInstance, only: str | None = None, alive: str = "") -> None:
    """Mark killed runs as failed, and free the GPU slots of all runs that have ended.

    On a cluster, `only` names the job: the others' locks may be in other homes.
    """
    going = [dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
    for run in instance.get_runs(dg.RunsFilter(job_name=only, statuses=going)):
        if run.tags.get(LOCK_TAG) and run.run_id != alive:
            with suppress(Timeout), job_lock(home, run.tags[LOCK_TAG]).acquire(blocking=False):
                current = instance.get_run_by_id(run.run_id)
                if current and not current.is_finished and current.tags[LOCK_TAG]:
                    instance.report_run_failed(current, "The process of this run ended before the run did.")
    for holder in instance.event_log_storage.get_concurrency_run_ids():
        if not (current := instance.get_run_by_id(holder)) or current.is_finished:
            instance.event_log_storage.free_concurrency_slots_for_run(holder)
