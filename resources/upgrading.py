"""Keeping the home's MLflow database usable: by the installed MLflow, whichever release made it."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from em_dagster.core.errors import DamagedError, InputError
from em_dagster.resources.sqlite import LOCK_SECONDS, is_damaged

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def database_uri(path: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(path)).render_as_string()


def mlflow_environment() -> dict[str, str]:
    """Return the environment for an MLflow process, without the user's own MLflow settings."""
    return {key: value for key, value in os.environ.items() if not key.startswith("MLFLOW_")} | QUIET


def run_mlflow(*arguments: str) -> None:
    line = [sys.executable, "-m", "mlflow", *arguments]
    if (done := subprocess.run(line, env=mlflow_environment(), capture_output=True, text=True)).returncode:
        raise InputError(f"mlflow {arguments[0]} failed: {done.stderr.strip().splitlines()[-1:]}")


def make_current(path: Path) -> None:
    """Back up a database with an earlier schema, and migrate it. A copy is migrated, so a kill loses nothing."""
    if is_damaged(path):
        raise DamagedError(
            f"{path} holds the registry, and is damaged. Restore it, or delete the folder {path.parent}: "
            "cluster ids stay, and each job's next run registers a new model."
        )
    with closing(sqlite3.connect(path, timeout=LOCK_SECONDS)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall():
            return
        revision = database.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]
        if revision in (None, _revisions()[0]):
            return
        if revision not in _revisions():
            raise InputError(f"{path} was last used by a newer MLflow. Upgrade mlflow, or restore a backup beside it.")
        with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
            with closing(sqlite3.connect(draft := Path(scratch, "draft"))) as copy:
                database.backup(copy)
            shutil.copy(draft, path.with_name(f"backup-{revision}.sqlite"))
            run_mlflow("db", "upgrade", database_uri(draft))
            with closing(sqlite3.connect(draft)) as migrated:
                migrated.backup(database)


@cache
def _revisions() -> list[str]:
    """Return the schema revisions of the installed MLflow, the newest first."""
    from alembic.script import ScriptDirectory

    scripts = find_spec("mlflow.store.db_migrations")
    assert scripts and scripts.origin, "MLflow ships its migrations"
    return [script.revision for script in ScriptDirectory(str(Path(scripts.origin).parent)).walk_revisions()]
