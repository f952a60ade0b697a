"""MLflow, in the home folder or on a server: one experiment for each job, and one run for each Dagster run."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg
from filelock import FileLock

from em_dagster.resources.creation import creating
from em_dagster.resources.upgrading import QUIET, database_uri, make_current
from em_dagster.storage.home import MLFLOW_PORT, MLFLOW_PORT_VARIABLE

if TYPE_CHECKING:
    from mlflow import MlflowClient

LONGEST_SETTING = 6000  # characters that MLflow takes
OF_RUNS = {"mlflow.experimentKind": "custom_model_development"}  # or the UI takes an experiment for one of traces


def store_uri(folder: Path) -> str:
    return database_uri(folder / "mlflow.db")


def page_url(server: str, page: str) -> str:
    """A page of MLflow's UI in its view of runs and models. Its default view is of traces, which a job has none of."""
    return f"{server.rstrip('/')}/#/{page}?workflowType=machine_learning"


def latest_runs_page(client: "MlflowClient") -> str:
    """The page that lists the runs of the job that ran last or, before any has, the experiments."""
    experiments = [each.experiment_id for each in client.search_experiments()]
    runs = client.search_runs(experiments, max_results=1, order_by=["start_time DESC"]) if experiments else []
    return f"experiments/{runs[0].info.experiment_id}/runs" if runs else "experiments"


def open_client(folder: Path, uri: str | None = None) -> "MlflowClient":
    """Open the home's own store, or the job's server. One that the environment names is never used for records."""
    os.environ.update(QUIET)
    from mlflow import MlflowClient

    with nullcontext(False) if uri else creating(folder) as new:
        if new:
            MlflowClient(store_uri(folder), store_uri(folder)).search_experiments(max_results=1)
        elif not uri:
            make_current(folder / "mlflow.db")
    return MlflowClient(uri or store_uri(folder), uri or store_uri(folder))


class TrackedRun:
    def __init__(self, folder: Path, uri: str | None, job: str, dagster_run: str) -> None:
        self.client = client = open_client(folder, uri)
        with FileLock(folder / "mlflow.lock"):
            found = client.get_experiment_by_name(job)
            if found and found.lifecycle_stage != "active":
                client.restore_experiment(found.experiment_id)
            artifacts = None if uri else (folder / job).as_uri()
            experiment = found.experiment_id if found else client.create_experiment(job, artifacts, OF_RUNS)
            # Under an executor with a process for each step, they all find the one run.
            begun = client.search_runs([experiment], f"tags.`dagster.run_id` = '{dagster_run}'")
            self.id = (
                begun[0] if begun else client.create_run(experiment, tags={"dagster.run_id": dagster_run})
            ).info.run_id
        self.server = uri or f"http://127.0.0.1:{os.environ.get(MLFLOW_PORT_VARIABLE, MLFLOW_PORT)}"
        self.url = page_url(self.server, f"experiments/{experiment}/runs/{self.id}")

    def log_settings(self, settings: Mapping[str, object]) -> None:
        from mlflow.entities import Param

        self.client.log_batch(
            self.id, params=[Param(key, str(value)[:LONGEST_SETTING]) for key, value in settings.items()]
        )

    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        self._log_points((key, value, 0) for key, value in metrics.items())

    def log_curve(self, name: str, values: Sequence[float]) -> None:
        self._log_points((name, value, step) for step, value in enumerate(values))

    def _log_points(self, points: Iterable[tuple[str, float, int]]) -> None:
        from mlflow.entities import Metric

        now = int(1000 * time.time())
        self.client.log_batch(self.id, metrics=[Metric(key, value, now, step) for key, value, step in points])

    def end(self, failed: bool) -> None:
        self.client.set_terminated(self.id, "FAILED" if failed else "FINISHED")


@contextmanager
def tracked_run(
    folder: Path, uri: str | None, job: str, dagster_run: str, instance: dg.DagsterInstance
) -> Iterator[TrackedRun]:
    tracked = TrackedRun(folder, uri, job, dagster_run)
    failed = True
    try:
        yield tracked
        steps = instance.get_run_step_stats(dagster_run)
        failed = any(step.status is None or step.status.value not in ("SUCCESS", "IN_PROGRESS") for step in steps)
    finally:
        tracked.end(failed)


class Tracking(dg.ConfigurableResource[TrackedRun]):
    """The MLflow run of a Dagster run. `one_step` is for a step on a cluster, whose coordinator ends the run."""

    folder: str
    experiment: str
    uri: str | None = None
    one_step: bool = False

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[TrackedRun]:
        run, instance = context.run, context.instance
        assert run and instance, "assets only run inside a Dagster run"
        given = Path(self.folder), self.uri, self.experiment, run.run_id
        with nullcontext(TrackedRun(*given)) if self.one_step else tracked_run(*given, instance) as tracked:
            yield tracked
