"""Settings that were chosen in review. Each stands in for the job's own value, until that is changed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from em_dagster.config.job import Job
from em_dagster.config.matching import FieldSetting, Threshold
from em_dagster.storage.answers import AnswerStore
from em_dagster.storage.home import Home

THRESHOLD, COLUMN = "threshold", "column "  # the name of a column's setting goes on with the column's


def store_of(job: Job, home: Home) -> AnswerStore:
    return AnswerStore(replace(home, job=job.name).answers)


def choose(job: Job, home: Home, setting: str, value: Threshold | FieldSetting | None) -> None:
    """Choose a value for the job's later runs or, with None, go back to its own."""
    own = _value(job, setting)
    store_of(job, home).choose(setting, own, own if value is None else value.model_dump(exclude_none=True))


def choices(job: Job, home: Home) -> dict[str, dict[str, Any]]:
    """Return the chosen values that are in force, by setting."""
    stored = store_of(job, home).choices()
    return {setting: now for setting, (was, now) in stored.items() if was == _value(job, setting)}


def with_choices(job: Job, home: Home) -> Job:
    for setting, value in choices(job, home).items():
        if setting == THRESHOLD:
            job = job.but(**Threshold(**value).model_dump())
        else:
            column = setting.removeprefix(COLUMN)
            others = {name: own for name, own in job.fields.items() if name.casefold() != column.casefold()}
            job = job.but(fields=others | {column: FieldSetting(**value)})
    return job


def described(setting: str, value: dict[str, Any]) -> str:
    return f"{setting}: {', '.join(f'{key} {each}' for key, each in value.items()) or 'as inferred'}"


def _value(job: Job, setting: str) -> dict[str, Any]:
    if setting == THRESHOLD:
        return job.threshold.model_dump(exclude_none=True)
    by_column = {name.casefold(): own for name, own in job.fields.items()}
    return by_column.get(setting.removeprefix(COLUMN).casefold(), FieldSetting()).model_dump(exclude_none=True)
