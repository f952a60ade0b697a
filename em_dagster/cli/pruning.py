"""Frees the disk space of stored steps, which a run can compute again."""

from __future__ import annotations

import shutil
import time
from pathlib import Path

from em_dagster.resources.instance import job_lock
from em_dagster.resources.store import MANIFEST
from em_dagster.storage.home import Home

DAY = 86_400  # seconds


def prune(home: Home, days: float) -> str:
    """Remove the stored assets that no run has used in `days`, and return what to print."""
    before, count, size = time.time() - days * DAY, 0, 0
    for job in sorted(home.folder("artifacts").glob("*/")):
        with job_lock(home, job.name):
            old = [found.parent for found in job.rglob(MANIFEST) if found.parent.stat().st_mtime < before]
            for folder in [*job.rglob(".*/"), *old]:  # the hidden ones are what killed runs left
                count, size = count + folder.exists(), size + _own_bytes(folder)
                (folder / MANIFEST).unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
    return f"Removed {count:,} stored steps, {size / 2**20:,.0f} MB. Models, cluster ids and outputs are untouched."


def _own_bytes(folder: Path) -> int:
    return sum(file.st_size for path in folder.rglob("*") if (file := path.stat()).st_nlink == 1)
