"""Where state lives."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

MLFLOW_PORT, MLFLOW_PORT_VARIABLE = 5000, "EM_DAGSTER_MLFLOW_PORT"  # where the links in Dagster point


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def find(cls) -> Home:
        return cls(Path(os.environ.get("EM_DAGSTER_HOME") or ".em-dagster").expanduser().resolve())

    def folder(self, name: str) -> Path:
        """jobs, artifacts, dagster, mlflow, cache, checkpoints, data, studies, locks or logs; made on first use."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the user's records
        (self.root / name).mkdir(exist_ok=True)
        return self.root / name

    @property
    def vectors(self) -> Path:
        return self.folder("cache") / "vectors.sqlite"

    @property
    def replies(self) -> Path:
        return self.folder("cache") / "replies.sqlite"

    @property
    def checkpoints(self) -> Path:
        return self.folder("checkpoints")
