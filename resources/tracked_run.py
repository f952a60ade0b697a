"""A run in MLflow, with its settings and metrics, and links to MLflow's UI."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from em_dagster.resources.mlflow_client import client_of, open_client
from em_dagster.resources.tracking_process import uses_mlflow
from em_dagster.storage.home import MLFLOW_PORT, MLFLOW_PORT_VARIABLE

if TYPE_CHECKING:
    from mlflow import MlflowClient

LONGEST_SETTING = 6000  # characters that MLflow takes
OF_RUNS = {"mlflow.experimentKind": "custom_model_development"}  # or the UI takes an experiment for one of traces


def page_url(server: str, page: str) -> str:
    """A page of MLflow's UI in its view of runs and models. Its default view is of traces, which a job has none of."""
    return f"{server.rstrip('/')}/#/{page}?workflowType=machine_learning"


def latest_runs_page(client: MlflowClient) -> str:
    """The page that lists the runs of the job that ran last or, before any has, the experiments."""
    experiments = [each.experiment_id for each in client.search_experiments()]
    runs = client.search_runs(experiments, max_results=1, order_by=["start_time DESC"]) if experiments else []
    return f"experiments/{runs[0].info.experiment_id}/runs" if runs else "experiments"


class TrackedRun:
    """The job's MLflow run for a Dagster run, in the store at `folder` or on the server at `uri`."""

    def __init__(self, folder: Path, uri: str | None, job: str, dagster_run: str) -> None:
        self._store = folder, uri
        experiment, self.id = _begin(folder, uri, job, dagster_run)
        self.server = uri or f"http://127.0.0.1:{os.environ.get(MLFLOW_PORT_VARIABLE, MLFLOW_PORT)}"
        self.url = page_url(self.server, f"experiments/{experiment}/runs/{self.id}")

    @property
    def client(self) -> MlflowClient:
        return client_of(*self._store)

    def log_settings(self, settings: Mapping[str, object]) -> None:
        _log(*self._store, self.id, {key: str(value)[:LONGEST_SETTING] for key, value in settings.items()}, [])

    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        _log(*self._store, self.id, {}, [(key, float(value), 0) for key, value in metrics.items()])

    def log_curve(self, name: str, values: Sequence[float]) -> None:
        _log(*self._store, self.id, {}, [(name, float(value), step) for step, value in enumerate(values)])

    def end(self, failed: bool) -> None:
        _end(*self._store, self.id, "FAILED" if failed else "FINISHED")


@uses_mlflow
def _begin(folder: Path, uri: str | None, job: str, dagster_run: str) -> tuple[str, str]:
    """Return the ids of the job's experiment and of the run, and create each if it is not there."""
    client = open_client(folder, uri)
    with FileLock(folder / "mlflow.lock"):
        found = client.get_experiment_by_name(job)
        if found and found.lifecycle_stage != "active":
            client.restore_experiment(found.experiment_id)
        artifacts = None if uri else (folder / job).as_uri()
        experiment = found.experiment_id if found else client.create_experiment(job, artifacts, OF_RUNS)
        # Under an executor with a process for each step, they all find the one run.
        begun = client.search_runs([experiment], f"tags.`dagster.run_id` = '{dagster_run}'")
        run = begun[0] if begun else client.create_run(experiment, tags={"dagster.run_id": dagster_run})
    return experiment, run.info.run_id


@uses_mlflow
def _log(
    folder: Path, uri: str | None, run: str, settings: dict[str, str], points: list[tuple[str, float, int]]
) -> None:
    from mlflow.entities import Metric, Param

    now = int(1000 * time.time())
    metrics = [Metric(key, value, now, step) for key, value, step in points]
    client_of(folder, uri).log_batch(run, metrics, [Param(*setting) for setting in settings.items()])


@uses_mlflow
def _end(folder: Path, uri: str | None, run: str, status: str) -> None:
    client_of(folder, uri).set_terminated(run, status)
