"""Dagster's and MLflow's SQLite files: sparing a run most of their waits for the disk, and finding damage."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Engine, event

from em_dagster.storage.caches import is_damage

LOCK_SECONDS = 60  # to wait for another process


@contextmanager
def quick_sqlite(*folders: Path) -> Iterator[None]:
    """Dagster connects anew for each event, and the last connection to close rewrites and syncs the database.

    So one connection to each database in `folders` stays open, and commits to its write-ahead log are not synced.
    A power cut may then lose the last events, but cannot damage the file.
    """
    held: dict[str, sqlite3.Connection] = {}

    def connected(connection: object, _: object) -> None:
        if not isinstance(connection, sqlite3.Connection):
            return
        path = connection.execute("PRAGMA database_list").fetchone()[2]
        if any(map(Path(path).is_relative_to, folders)):
            if path not in held:
                held[path] = sqlite3.connect(path, timeout=LOCK_SECONDS, check_same_thread=False)
                held[path].execute("PRAGMA journal_mode = WAL").fetchall()
                held[path].execute("PRAGMA schema_version").fetchall()  # a connection counts once it has read
            connection.execute("PRAGMA synchronous = NORMAL")

    event.listen(Engine, "connect", connected)
    try:
        yield
    finally:
        event.remove(Engine, "connect", connected)
        for connection in held.values():
            connection.close()


def is_damaged(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_SECONDS)) as database:
            return database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok"
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return True
        raise
