"""Opening MLflow's client, on the home's own database or on a job's server."""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, nullcontext, suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from em_dagster.resources.creation import creating
from em_dagster.resources.sqlite import is_damaged
from em_dagster.resources.upgrading import QUIET, database_uri, make_current

if TYPE_CHECKING:
    from mlflow import MlflowClient


def store_uri(folder: Path) -> str:
    return database_uri(folder / "mlflow.db")


def open_client(folder: Path, uri: str | None = None) -> MlflowClient:
    """Open the home's own store, or the job's server. One that the environment names is never used for records."""
    os.environ.update(QUIET)
    with nullcontext(False) if uri else creating(folder) as new:
        if new:
            copied = _copy_template(folder / "mlflow.db")
            client_of(folder).search_experiments(max_results=1)
            if not copied:
                _keep_template(folder / "mlflow.db")
        elif not uri:
            make_current(folder / "mlflow.db")
    return client_of(folder, uri)


def client_of(folder: Path, uri: str | None = None) -> MlflowClient:
    """Return a client for a store that has been opened. MLflow shares one connection among them."""
    os.environ.update(QUIET)
    from mlflow import MlflowClient

    return MlflowClient(uri or store_uri(folder), uri or store_uri(folder))


def import_mlflow() -> None:
    """Import the parts of MLflow that a job's run uses."""
    os.environ.update(QUIET)
    for name in ("pyfunc", "store.tracking.sqlalchemy_store", "store.model_registry.sqlalchemy_store"):
        import_module(f"mlflow.{name}")


def _template() -> Path:
    """Return where an empty database of the installed MLflow is kept. Making one takes MLflow seconds."""
    return user_cache_path("em-dagster") / f"empty-mlflow-{version('mlflow')}.sqlite"


def _copy_template(database: Path) -> bool:
    """Start a database from the template, and return whether there was a whole one."""
    with suppress(OSError, sqlite3.Error):
        if _template().is_file() and not is_damaged(_template()):
            shutil.copyfile(_template(), database)
            return True
    database.unlink(missing_ok=True)
    return False


def _keep_template(database: Path) -> None:
    """Keep a new database as the template, if the cache can be written. MLflow adds its default experiment anew."""
    with suppress(OSError, sqlite3.Error):
        _template().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=_template().parent) as scratch:
            draft = Path(scratch, "draft")
            with closing(sqlite3.connect(database)) as made, closing(sqlite3.connect(draft)) as copy:
                made.backup(copy)
                copy.executescript("DELETE FROM experiments; VACUUM;")
            draft.replace(_template())
