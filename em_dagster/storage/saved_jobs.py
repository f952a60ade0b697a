"""The jobs saved in a home, and which of them a new run continues."""

from __future__ import annotations

import re
from pathlib import Path

from em_dagster.config.job import Job, load_job
from em_dagster.core.errors import InputError
from em_dagster.storage.atomic import write_atomically
from em_dagster.storage.home import Home

YEAR, MONTH, DAY = (
    r"(?:19|20)\d\d",
    r"(?:0[1-9]|1[0-2]|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)",
    r"\d\d",
)
# As in 2027-01-31, 202701, 31.01.2027, 01-31-27 or jan_2027, perhaps with a time.
DATE = re.compile(
    rf"(?<!\d)(?:{YEAR}[-_./ ]?{MONTH}(?:[-_./ ]?{DAY})?|(?:{DAY}[-_. ]?)?{MONTH}[-_. ]?(?:{DAY}[-_. ]?)?{YEAR}"
    rf"|{DAY}[-_.]{DAY}[-_.]\d\d)(?:[-_t ]?\d\d(?:[-_:.]?\d\d){{1,2}}z?)?(?!\d)",
    re.IGNORECASE,
)
MADE_NAME = re.compile(r".*_[0-9a-f]{8}")  # the name generated for a job that was given none


def undated(name: object) -> str:
    """Return a name or a path with any date in it blanked out."""
    return DATE.sub("\0", str(name))


def save_job(job: Job, home: Home) -> None:
    write_atomically(home.folder("jobs") / f"{job.name}.yaml", job.as_yaml())


def saved_jobs(home: Home) -> tuple[list[Job], list[InputError]]:
    """Return the home's jobs, the most recently run first, and an error for each file that is left out."""
    jobs: dict[str, Job] = {}
    faults = []
    for path in sorted(home.folder("jobs").glob("*.yaml"), key=lambda path: -path.stat().st_mtime_ns):
        try:
            job = load_job(path)
            if jobs.setdefault(job.name, job) is not job:
                raise InputError(f"{path}: another job is named {job.name} too. Rename one.")
        except InputError as error:
            faults.append(error)
    return list(jobs.values()), faults


def no_such_job(name: str, home: Home) -> InputError:
    known = ", ".join(sorted(path.stem for path in home.folder("jobs").glob("*.yaml"))) or "none"
    return InputError(f"{home.root} holds no job '{name}'. It has: {known}.")


def under_earlier_name(job: Job, home: Home) -> Job:
    """Give an unnamed job the name that it had before, if its paths changed only by a date or a move."""
    if job.name != job.but(name="").anchored(Path.cwd()).name or not home.root.is_dir():
        return job
    saved, files = saved_jobs(home)[0], [*job.inputs.values()]
    if any(each.name == job.name for each in saved):
        return job
    for each in saved:
        saved_files = [*each.inputs.values()]
        same = saved_files == files or (each.out == job.out and [*map(undated, saved_files)] == [*map(undated, files)])
        if same and bool(each.sources) == bool(job.sources) and MADE_NAME.fullmatch(each.name):
            return job.but(name=each.name)
    return job
