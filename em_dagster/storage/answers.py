"""What a person has told a job: answers on pairs, audited pairs, and the settings chosen in review.

It is one SQLite file for each job. Answers are only ever added, in batches, and a pair's last one counts. So writers
cannot overwrite each other's work, and a batch can be undone.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from em_dagster.core.errors import InputError
from em_dagster.storage.caches import LOCK_SECONDS, is_damage

FORMAT_VERSION = 1
PAIR = ["left_source", "left_id", "right_source", "right_id"]
QUESTION, CORRECTION, IMPORTED, AUDIT = "question", "correction", "imported", "audit"
# A label of NULL withdraws an answer. `lone` says that the job had one source, which may since have any name.
TABLES = """
CREATE TABLE IF NOT EXISTS answers (
    batch INTEGER, time TEXT, kind TEXT,
    left_source TEXT, left_id TEXT, right_source TEXT, right_id TEXT, lone INTEGER, label INTEGER
);
CREATE TABLE IF NOT EXISTS batches (number INTEGER PRIMARY KEY AUTOINCREMENT);
CREATE TABLE IF NOT EXISTS choices (setting TEXT PRIMARY KEY, was TEXT, now TEXT);
CREATE TABLE IF NOT EXISTS ended_audits (time TEXT)"""
CURRENT = f"""
SELECT rowid AS number, * FROM answers WHERE label IS NOT NULL AND rowid IN (
    SELECT max(rowid) FROM answers WHERE (kind = '{AUDIT}') = ? GROUP BY {", ".join(PAIR)}
) ORDER BY rowid"""
Check = Callable[[pd.DataFrame], object]  # is given the answers as a change would leave them, and raises to refuse it


@dataclass(frozen=True)
class AnswerStore:
    path: Path

    def answers(self, audit: bool = False) -> pd.DataFrame:
        """Return each pair's last answer, the oldest first: those that the job uses, or those of its audit."""
        with self._opened() as store:
            return _current(store, audit)

    def add(self, rows: pd.DataFrame, check: Check) -> int:
        """Add rows of PAIR, lone, kind and label as one batch, and return its number."""
        given = rows[["kind", *PAIR, "lone", "label"]].astype(object)
        with self._opened(write=True) as store:
            batch = store.execute("INSERT INTO batches VALUES (NULL)").lastrowid or 0
            values = [(batch, _now(), *row) for row in given.where(given.notna(), None).to_numpy().tolist()]
            store.executemany("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
            check(_current(store))
            return batch

    def batch(self, number: int) -> pd.DataFrame:
        with self._opened() as store:
            return pd.read_sql("SELECT * FROM answers WHERE batch = ?", store, params=[str(number)])

    def undo(self, batch: int, check: Check) -> int | None:
        """Take a batch back. Returns the one before it, if that was a run of questions' or an audit's too."""
        with self._opened(write=True) as store:
            last = "SELECT batch, kind FROM answers WHERE batch <= ? ORDER BY rowid DESC LIMIT 1"
            undone = store.execute(last, [str(batch)]).fetchone()
            store.execute("DELETE FROM answers WHERE batch = ?", [str(batch)])
            check(_current(store))
            before = store.execute(last, [str(batch)]).fetchone()
            return before[0] if before and before[1] == undone[1] and before[1] in (QUESTION, AUDIT) else None

    def audit_seed(self) -> int:
        """Return the seed of the current audit's sample."""
        with self._opened() as store:
            return store.execute("SELECT count(*) FROM ended_audits").fetchone()[0]

    def end_audit(self, check: Check) -> None:
        """Make the audit's answers the job's own. The next audit draws another sample."""
        with self._opened(write=True) as store:
            given = [(QUESTION, number) for number in _current(store, audit=True)["number"].tolist()]
            store.executemany("UPDATE answers SET kind = ? WHERE rowid = ?", given)
            store.execute("DELETE FROM answers WHERE kind = ?", [AUDIT])
            store.execute("INSERT INTO ended_audits VALUES (?)", [_now()])
            check(_current(store))

    def choices(self) -> dict[str, tuple[Any, Any]]:
        """Return, by setting, the job's own value when another was chosen, and that other."""
        with self._opened() as store:
            return {key: (json.loads(was), json.loads(now)) for key, was, now in store.execute("SELECT * FROM choices")}

    def choose(self, setting: str, was: Any, now: Any) -> None:
        """Store a choice or, if it is the job's own value, drop it."""
        with self._opened(write=True) as store:
            store.execute("DELETE FROM choices WHERE setting = ?", [setting])
            if was != now:
                store.execute("INSERT INTO choices VALUES (?, ?, ?)", [setting, json.dumps(was), json.dumps(now)])

    def erase(self, is_erased: Callable[[str, str, bool], bool]) -> None:
        """Leave no trace of the records for whose source, id and `lone` the function holds."""
        with self._opened(write=self.path.exists()) as store:
            store.create_function("erased", 3, is_erased)
            store.execute(
                "DELETE FROM answers WHERE erased(left_source, left_id, lone) OR erased(right_source, right_id, lone)"
            )

    @contextmanager
    def _opened(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield the store in one transaction. Until the first write there is no file."""
        if write:
            self.path.touch(0o600)
        try:
            with (
                closing(sqlite3.connect(self.path if self.path.exists() else ":memory:", LOCK_SECONDS)) as store,
                store,
            ):
                store.execute("PRAGMA secure_delete = ON")
                version = store.execute("PRAGMA user_version").fetchone()[0]
                if version > FORMAT_VERSION:
                    raise InputError(f"{self.path} was saved by a newer release. Upgrade em-dagster.")
                store.execute("BEGIN IMMEDIATE" if write or not version else "BEGIN")
                for statement in [] if version else [*TABLES.split(";"), f"PRAGMA user_version = {FORMAT_VERSION}"]:
                    store.execute(statement)
                yield store
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            raise InputError(
                f"{self.path} holds the job's answers, and is damaged. Restore it, or move it away to run without them."
            ) from None


def _current(store: sqlite3.Connection, audit: bool = False) -> pd.DataFrame:
    return pd.read_sql(CURRENT, store, params=[audit])


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
