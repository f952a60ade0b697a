"""The home folder, which holds everything that is kept between runs."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from em_dagster.storage.relocation import last_place, note_place, relocate

MLFLOW_PORT, MLFLOW_PORT_VARIABLE = 5000, "EM_DAGSTER_MLFLOW_PORT"  # where the links in Dagster point


@dataclass(frozen=True)
class Home:
    """The home folder. With a `job`, the caches are that job's own, so that all its data can be removed."""

    root: Path
    job: str = ""

    @classmethod
    def find(cls) -> Home:
        """Return the home: EM_DAGSTER_HOME, or .em-dagster. If it was moved or copied, its paths are updated."""
        home = cls(Path(os.environ.get("EM_DAGSTER_HOME") or ".em-dagster").expanduser().resolve())
        if home.root.is_dir() and last_place(home.root) != home.root:
            relocate(home.root)
        return home

    def folder(self, name: str) -> Path:
        """Return a subfolder of the home, which is created on first use."""
        if not self.root.is_dir():
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the user's records
            note_place(self.root)
        (self.root / name).mkdir(exist_ok=True)
        return self.root / name

    def own(self, name: str) -> Path:
        """Return this job's folder inside the subfolder `name`, which is created on first use."""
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
    def answers(self) -> Path:
        """The file that keeps what a person has told the job."""
        return self.folder("answers") / f"{self.job}.sqlite"

    @property
    def ledger(self) -> Path:
        """The file that keeps the job's cluster ids stable between runs."""
        return self.folder("ids") / f"{self.job}.parquet"
