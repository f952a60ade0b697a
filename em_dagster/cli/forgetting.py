"""Removes all that the home holds of a job."""

from __future__ import annotations

import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from em_dagster.errors import InputError
from em_dagster.home import Home
from em_dagster.job import Job
from em_dagster.resources.instance import job_lock, open_instance
from em_dagster.resources.registry import Registry
from em_dagster.resources.tracking import QUIET, store_uri

FOLDERS = ("artifacts", "cache", "checkpoints", "mlflow")  # that have one of their own for each job


def forget(name: str, home: Home) -> str:
    saved = [path for path in home.folder("jobs").glob("*.yaml") if _names(path, name)]
    if not re.fullmatch(r"\w+", name) or not (saved or (home.folder("artifacts") / name).is_dir()):
        known = ", ".join(sorted(path.stem for path in home.folder("jobs").glob("*.yaml"))) or "none"
        raise InputError(f"{home.root} holds no job '{name}'. It has: {known}.")
    with job_lock(home, name):
        _from_dagster(name, home)
        _from_mlflow(name, home)
        for database in [*home.folder("dagster").rglob("*.db"), *home.folder("mlflow").glob("*.db")]:
            with closing(sqlite3.connect(database, timeout=60)) as store:  # deleted rows stay in the file until then
                store.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")
        for folder in (home.folder(kind) / name for kind in FOLDERS):
            if folder.exists():
                shutil.rmtree(folder)
        for path in [*home.folder("ids").glob(f"{name}.*"), *home.folder("logs").iterdir(), *saved]:
            path.unlink(missing_ok=True)
    return f"{home.root} holds nothing of {name} now. Its outputs, and what it sent to other servers, are untouched."


def _names(path: Path, name: str) -> bool:
    try:
        return Job.from_yaml(path).anchored(path.parent).name == name
    except InputError:
        return path.stem == name


def _from_dagster(name: str, home: Home) -> None:
    with open_instance(home) as instance:
        instance.wipe_assets(instance.get_asset_keys([name]))
        for run in instance.get_runs():
            if run.job_name == name or any(key.path[0] == name for key in run.asset_selection or ()):
                instance.delete_run(run.run_id)
                for shard in home.folder("dagster").glob(f"history/runs/{run.run_id}.db*"):
                    shard.unlink()


def _from_mlflow(name: str, home: Home) -> None:
    client = Registry(home).client
    experiment = client.get_experiment_by_name(name)
    if not experiment:
        return
    for model in (name, f"{name}_encoder", f"{name}_cross_encoder"):
        # Another job may have one of these names.
        if any(found.source.startswith(f"{experiment.artifact_location}/") for found in Registry(home).versions(model)):
            client.delete_registered_model(model)
    if experiment.lifecycle_stage == "active":
        client.delete_experiment(experiment.experiment_id)
    uri = store_uri(home.folder("mlflow"))
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MLFLOW_")} | QUIET
    command = [sys.executable, "-m", "mlflow", "gc", "--backend-store-uri", uri, "--tracking-uri", uri]
    subprocess.run(
        [*command, "--experiment-ids", experiment.experiment_id], env=environment, check=True, capture_output=True
    )
