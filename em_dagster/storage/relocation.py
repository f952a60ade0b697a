"""Making a home that was moved or copied refer to its own files. MLflow and the saved jobs hold absolute paths."""

from __future__ import annotations

import json
import os
import re
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from em_dagster.core.errors import InputError
from em_dagster.storage.atomic import write_atomically

FORMAT_VERSION, PLACE_FILE = 2, "home.json"  # a home of version 1 has no such file
LOCK_SECONDS = 60
ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
OUR_EXPERIMENTS = """
    SELECT DISTINCT artifact_location FROM experiments JOIN runs USING (experiment_id) JOIN tags USING (run_uuid)
    WHERE key = 'dagster.run_id' AND artifact_location LIKE 'file:%/mlflow/' || experiments.name
"""


def last_place(root: Path) -> Path | None:
    """Return where the home was when it was last used, or None if that is not recorded."""
    try:
        noted = json.loads((root / PLACE_FILE).read_bytes())
        newer, place = noted["version"] > FORMAT_VERSION, Path(noted["root"])
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None
    if newer:
        raise InputError(f"{root} was used by a newer release. Upgrade em-dagster.")
    return place


def note_place(root: Path) -> None:
    """Record the home's present location in it."""
    write_atomically(root / PLACE_FILE, json.dumps({"version": FORMAT_VERSION, "root": str(root)}))


def relocate(root: Path) -> None:
    """Rewrite a moved home's stored paths. Steps can be repeated, and the place is noted last, so a kill is safe."""
    from urllib.request import url2pathname

    from filelock import FileLock

    with FileLock(root / f"{PLACE_FILE}.lock"):
        store, here = root / "mlflow" / "mlflow.db", f"{(root / 'mlflow').as_uri()}/"
        try:
            elsewhere = _artifact_roots(store) - {here}
        except sqlite3.DatabaseError:  # whatever needs the store will report the damage
            return
        places = {Path(url2pathname(urlsplit(uri).path)).parent for uri in elsewhere} | {last_place(root)}
        for old in filter(None, places - {root}):
            _move_jobs(root, old)
            shutil.rmtree(root / "artifacts", ignore_errors=True)  # some stored steps name the folders of models
        for uri in elsewhere:
            _repoint(store, uri, here)
        note_place(root)


def _artifact_roots(store: Path) -> set[str]:
    """Return the URIs of the folders under which MLflow's store says that our experiments' artifacts are."""
    if not store.is_file() or not store.stat().st_size or store.with_name(".creating").exists():
        return set()
    with closing(sqlite3.connect(store, timeout=LOCK_SECONDS)) as database:
        return {location.rpartition("/")[0] + "/" for (location,) in database.execute(OUR_EXPERIMENTS)}


def _repoint(store: Path, old: str, new: str) -> None:
    """Replace the prefix `old` by `new` in every artifact location of MLflow's store."""
    with closing(sqlite3.connect(store, timeout=LOCK_SECONDS)) as database, database:
        for table, column in ARTIFACT_COLUMNS:
            database.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, :size + 1) "
                f"WHERE substr({column}, 1, :size) = :old",
                {"old": old, "new": new, "size": len(old)},
            )


def _move_jobs(root: Path, old: Path) -> None:
    """Update the saved jobs' paths. A file moved with the home if it is now at the same place relative to it."""
    import yaml

    from em_dagster.reading.parts import files_of

    new = root
    while old.name == new.name != "":
        old, new = old.parent, new.parent

    def moved(value: Any, anyway: bool = False) -> Any:
        """Return the value with its paths moved: those that exist at the new place or, with `anyway`, all."""
        if isinstance(value, dict):
            return {key: moved(inner, anyway) for key, inner in value.items()}
        if isinstance(value, list):
            return [moved(inner) for inner in value]
        found = re.fullmatch(r"(sqlite[\w+]*:///)?(.*)", value) if isinstance(value, str) else None
        if not found or not Path(found[2]).is_relative_to(old):
            return value
        path = new / Path(found[2]).relative_to(old)
        return f"{found[1] or ''}{path}" if anyway or path.exists() or files_of(path) else value

    for path in root.glob("jobs/*.yaml"):
        with suppress(yaml.YAMLError, ValueError):  # a broken file is reported when it is loaded
            saved, job = path.stat(), yaml.safe_load(path.read_text("utf-8"))
            if isinstance(job, dict) and (now := moved(job)) != job:
                # The outputs of a copy must not replace the original's, even if they were not copied.
                now |= {key: moved(job[key], anyway=True) for key in ("out", "write_to") if key in job}
                write_atomically(path, yaml.safe_dump(now, sort_keys=False, allow_unicode=True))
                os.utime(path, ns=(saved.st_atime_ns, saved.st_mtime_ns))
