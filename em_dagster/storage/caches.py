"""A key-value cache in a SQLite file, written as values come. A damaged file is replaced by an empty one."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

LOCK_SECONDS = 120  # to wait while another run writes


def is_damage(error: sqlite3.DatabaseError) -> bool:
    """Whether the error means that the SQLite file is corrupt."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Cache:
    """A key-value cache in one SQLite table. With no `path` it is only in memory. Close it after use."""

    def __init__(self, path: Path | None, table: str, column: str) -> None:
        self._path, self._table, self._column = path, table, column
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._store = sqlite3.connect(path or ":memory:", timeout=LOCK_SECONDS)

    def get(self, keys: Iterable[bytes]) -> dict[bytes, Any]:
        return dict(self._run(f"SELECT key, {self._column} FROM {self._table} WHERE key = ?", [[key] for key in keys]))

    def put(self, values: Mapping[bytes, object]) -> None:
        self._run(f"INSERT OR REPLACE INTO {self._table} VALUES (?, ?)", list(values.items()))

    def close(self) -> None:
        self._store.close()

    def _run(self, statement: str, rows: list[Any], retry: bool = True) -> list[Any]:
        try:
            with self._store:
                self._store.execute(f"CREATE TABLE IF NOT EXISTS {self._table} (key BLOB PRIMARY KEY, {self._column})")
                return [found for row in rows for found in self._store.execute(statement, row)]
        except sqlite3.DatabaseError as error:
            if not (retry and self._path and is_damage(error)):
                raise
        self._store.close()
        self._path.unlink(missing_ok=True)
        self._store = sqlite3.connect(self._path, timeout=LOCK_SECONDS)
        return self._run(statement, rows, retry=False)
