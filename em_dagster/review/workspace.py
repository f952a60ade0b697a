"""A job under review: its last run, and all that is worked out from it, each when it is first needed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import pandas as pd

from em_dagster.config.job import Job, load_job
from em_dagster.config.matching import FieldSetting, Threshold
from em_dagster.review.answering import Answering
from em_dagster.review.applying import Run
from em_dagster.review.clusters import suspects
from em_dagster.review.last_run import LastRun
from em_dagster.review.learning import Learning
from em_dagster.review.search import Search
from em_dagster.review.thresholds import Previews
from em_dagster.scoring.pairs import NO_PAIRS
from em_dagster.storage import choices
from em_dagster.storage.home import Home


class Snapshot:
    """All that holds until the job's next run. `skipped` has the pairs that a person could not tell, by kind."""

    def __init__(self, job: Callable[[], Job], home: Home, folder: Path) -> None:
        self.run, self.skipped = LastRun(folder), defaultdict[str, pd.DataFrame](lambda: NO_PAIRS)
        self.answering = Answering(job, self.run, choices.store_of(job(), home))
        self.learning = Learning(self.run, self.answering)

    @cached_property
    def search(self) -> Search:
        return Search(self.run.sides)

    @cached_property
    def suspects(self) -> pd.DataFrame:
        return suspects(self.run)

    @cached_property
    def previews(self) -> Previews:
        return Previews(self.run, self.answering.last_labels)


class Workspace:
    def __init__(self, name: str, job_file: Path, home: Home, last_model: Callable[[], Path]) -> None:
        """`last_model` returns the folder of the model of the job's last run."""
        self.name, self.home, self._job_file, self._last_model = name, home, job_file, last_model
        self.notice = ""  # what the next page says of an import
        self.applying: Run | None = None
        self._opened: tuple[Path, Snapshot] | None = None

    @property
    def job(self) -> Job:
        """The job as its file has it now, without the choices."""
        return load_job(self._job_file).but(name=self.name)

    def snapshot(self) -> Snapshot:
        """Return the last run, whoever started it."""
        folder = self._last_model()
        if not self._opened or self._opened[0] != folder:
            self._opened = None  # so that two runs are never in memory
            self._opened = folder, Snapshot(lambda: self.job, self.home, folder)
        return self._opened[1]

    def choices(self) -> dict[str, dict[str, object]]:
        return choices.choices(self.job, self.home)

    def choose(self, setting: str, value: Threshold | FieldSetting | None) -> None:
        choices.choose(self.job, self.home, setting, value)

    def settings_differ(self, run: LastRun) -> bool:
        """Whether the next run's threshold or fields are not the last one's."""
        job = choices.with_choices(self.job, self.home)
        return (job.threshold, job.fields) != (run.settings.threshold, run.settings.fields)

    def apply(self) -> None:
        if not self.applying or self.applying.status().code is not None:
            self.applying = Run(self._job_file, self.home)
