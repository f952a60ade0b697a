"""Running the job from the app, in a process of its own, and following its steps."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from em_dagster.core.progress import STEPS_VARIABLE
from em_dagster.storage.home import Home

COMMAND = [sys.executable, "-P", "-c", "from em_dagster.cli.main import main; main()"]


@dataclass(frozen=True)
class Status:
    """`code` is the command's exit status, and None while it runs. `said` is what it printed."""

    code: int | None
    step: str
    done: int
    steps: int
    seconds: int
    said: str


class Run:
    """One run of `em-dagster run`, which starts at once."""

    def __init__(self, job_file: Path, home: Home) -> None:
        self._scratch, self._started = tempfile.TemporaryDirectory(), time.monotonic()
        self._steps, self._said = Path(self._scratch.name, "steps"), Path(self._scratch.name, "said")
        self._steps.touch()
        own = {"EM_DAGSTER_HOME": str(home.root), STEPS_VARIABLE: str(self._steps), "PYTHONIOENCODING": "utf-8"}
        with self._said.open("w") as said:
            self._process = subprocess.Popen(
                [*COMMAND, "run", job_file], env=os.environ | own, stdin=subprocess.DEVNULL, stdout=said, stderr=said
            )

    def status(self) -> Status:
        code, lines = self._process.poll(), self._steps.read_text().splitlines()
        steps, _, step = lines[-1].partition(" ") if lines else ("1", "", "starting")
        said, seconds = self._said.read_text("utf-8", "replace"), round(time.monotonic() - self._started)
        return Status(code, step, max(len(lines) - 1, 0), int(steps), seconds, said)
