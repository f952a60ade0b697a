"""The Dagster instance in the home folder, and runs of a job on it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from em_dagster.home import Home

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


def open_instance(home: Home) -> dg.DagsterInstance:
    folder = home.folder("dagster")
    with FileLock(home.folder("locks") / "instance"):
        if not (folder / "dagster.yaml").exists():
            write_whole(folder / "dagster.yaml", SETTINGS)
        return dg.DagsterInstance.from_config(str(folder))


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


def close_killed_runs(home: Home, instance: dg.DagsterInstance) -> None:
    """A killed run still looks started, and keeps its GPU slot. Call this before starting a run."""
    for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
        if LOCK_TAG not in run.tags:
            continue
        try:
            with job_lock(home, run.tags[LOCK_TAG]).acquire(blocking=False):
                if (current := instance.get_run_by_id(run.run_id)) and not current.is_finished:
                    instance.report_run_failed(run, "The process of this run ended before the run did.")
                instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)
        except Timeout:
            continue
