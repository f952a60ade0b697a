"""Removes all that the home holds of a job."""

from __future__ import annotations

import re
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from em_dagster.config.job import Job
from em_dagster.core.errors import InputError
from em_dagster.resources.instance import job_lock, open_instance
from em_dagster.resources.mlflow_client import store_uri
from em_dagster.resources.registry import Registry
from em_dagster.resources.upgrading import run_mlflow
from em_dagster.storage.home import Home
from em_dagster.storage.saved_jobs import no_such_job

FOLDERS = ("artifacts", "cache", "checkpoints", "mlflow")  # that have one of their own for each job


def forget(name: str, home: Home) -> str:
    saved = [path for path in home.folder("jobs").glob("*.yaml") if _names(path, name)]
    if not re.fullmatch(r"\w+", name) or not (saved or (home.folder("artifacts") / name).is_dir()):
        raise no_such_job(name, home)
    with job_lock(home, name):
        _from_mlflow(name, home)
        forget_runs(name, home)
        files = [path for kind in ("ids", "answers") for path in home.folder(kind).glob(f"{name}.*")]
        remove([*(home.folder(kind) / name for kind in FOLDERS), *files, *saved])
    return f"{home.root} holds nothing of {name} now. Its outputs, and what it sent to other servers, are untouched."


def remove(paths: Iterable[Path]) -> None:
    for path in list(paths):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def check_no_copies(registry: Registry, job: str, names: Iterable[str]) -> None:
    versions = [found for name in names for found in registry.owned(job, name)]
    if copies := [copy for found in versions for copy in registry.copies(found)]:
        raise InputError(
            f"{', '.join(copies)} share their files with the models of {job}, so nothing was removed. "
            "Delete those versions in MLflow first."
        )


def _names(path: Path, name: str) -> bool:
    try:
        return Job.from_yaml(path).anchored(path.parent).name == name
    except InputError:
        return path.stem == name


def forget_runs(name: str, home: Home) -> None:
    """Delete the job's runs in Dagster, whose previews show records, and the logs."""
    with open_instance(home) as instance:
        instance.wipe_assets(instance.get_asset_keys([name]))
        for run in instance.get_runs():
            if run.job_name == name or any(key.path[0] == name for key in run.asset_selection or ()):
                instance.delete_run(run.run_id)
        for shard in list(home.folder("dagster").glob("history/runs/*-*.db")):
            if not instance.has_run(shard.stem):
                instance.event_log_storage.delete_events(shard.stem)
                remove(shard.parent.glob(f"{shard.name}*"))
    for database in [*home.folder("dagster").rglob("*.db"), *home.folder("mlflow").glob("*.db")]:
        with closing(sqlite3.connect(database, timeout=60)) as store:  # deleted rows stay in the file until then
            store.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")
    remove(home.folder("logs").iterdir())


def _from_mlflow(name: str, home: Home) -> None:
    registry = Registry(home)
    if not (experiment := registry.client.get_experiment_by_name(name)):
        return
    check_no_copies(registry, name, registry.names(name))
    for model in registry.names(name):
        for found in (owned := registry.owned(name, model)):
            registry.delete(found)
        if owned and not registry.versions(model):
            registry.client.delete_registered_model(model)
    if experiment.lifecycle_stage == "active":
        registry.client.delete_experiment(experiment.experiment_id)
    uri = store_uri(home.folder("mlflow"))
    run_mlflow("gc", "--backend-store-uri", uri, "--tracking-uri", uri, "--experiment-ids", experiment.experiment_id)
