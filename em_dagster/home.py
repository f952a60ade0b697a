"""Where state lives."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

MLFLOW_PORT, MLFLOW_PORT_VARIABLE = 5000, "EM_DAGSTER_MLFLOW_PORT"  # where the links in Dagster point


@dataclass(frozen=True)
class Home:
    """With a `job`, the caches are that job's own, so that all that is held of it can be removed."""

    root: Path
    job: str = ""

    @classmethod
    def find(cls) -> Home:
        return cls(Path(os.environ.get("EM_DAGSTER_HOME") or ".em-dagster").expanduser().resolve())

    def folder(self, name: str) -> Path:
        """Made on first use."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the user's records
        (self.root / name).mkdir(exist_ok=True)
        return self.root / name

    def own(self, name: str) -> Path:
        (path := self.folder(name) / self.job).mkdir(exist_ok=True)
        return path

    @property
    def vectors(self) -> Path:
        return self.own("cache") / "vectors.sqlite"

    @property
    def replies(self) -> Path:
        return self.own("cache") / "replies.sqlite"

    @property
    def checkpoints(self) -> Path:
        return self.own("checkpoints")

    @property
    def ledger(self) -> Path:
        return self.folder("ids") / f"{self.job}.parquet"
