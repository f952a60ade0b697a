"""Dagster's and MLflow's SQLite files: sparing a run most of their waits for the disk, and finding damage."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from em_dagster.storage.caches import is_damage

LOCK_SECONDS = 60  # to wait for another process


class _Reusable(sqlite3.Connection):
    """A connection that joins the `idle` ones when it is closed, for as long as there is such a list."""

    idle: list[sqlite3.Connection] | None = None

    def close(self) -> None:
        if self.idle is None:
            return super().close()
        self.rollback()
        self.idle.append(self)


@contextmanager
def quick_sqlite(folder: Path) -> Iterator[None]:
    """Dagster connects anew for each event, and the last connection to close rewrites and syncs the database.

    So connections to the databases in `folder` are kept and reused, and commits to their write-ahead logs are not
    synced. A power cut may then lose the last events, but cannot damage a file.
    """
    from sqlalchemy import Engine, event

    idle, made = defaultdict[str, list[sqlite3.Connection]](list), list[_Reusable]()
    is_ours = cache(lambda path: Path(path).resolve().is_relative_to(folder))

    def connect(dialect: Any, _: object, arguments: list[str], __: object) -> sqlite3.Connection | None:
        if dialect.name != "sqlite" or not is_ours(path := arguments[0]):
            return None
        with suppress(IndexError):
            return idle[path].pop()
        made.append(connection := sqlite3.connect(path, LOCK_SECONDS, check_same_thread=False, factory=_Reusable))
        connection.idle = idle[path]
        connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL;")
        return connection

    event.listen(Engine, "do_connect", connect)
    try:
        yield
    finally:
        event.remove(Engine, "do_connect", connect)
        for connection in made:
            connection.idle = None
        for each in chain(*idle.values()):
            each.close()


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
