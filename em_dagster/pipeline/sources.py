"""The steps that read a job's files."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from em_dagster.job import SIDES, Settings, Side
from em_dagster.pipeline.steps import RECORDS, Step
from em_dagster.reading.files import content_digest
from em_dagster.reading.labels import read_labels
from em_dagster.reading.sources import Source, read_source


def source_steps(job: Settings, left: Source, right: Source, labels: Source | None, truth: Source | None) -> list[Step]:
    return [
        *(_records(job, side, source) for side, source in zip(SIDES, (left, right), strict=True)),
        _pairs("labels", "Pairs that train the scorer and bind the result.", labels, job.encoding),
        _pairs("truth", "Pairs that the result is only scored against.", truth, job.encoding),
    ]


def _records(job: Settings, side: Side, source: Source) -> Step:
    reading = job.reading(side)
    return Step(
        f"{side}_records",
        f"The {side} source as read: ids, attributes and edges.",
        "records",
        (),
        partial(read_source, source, side, reading),
        settings=lambda: (source, _digest(source), reading),
    )


def _pairs(name: str, description: str, source: Source | None, encoding: str | None) -> Step:
    read = partial(read_labels, source, encoding=encoding)
    return Step(name, description, "labels", RECORDS, read, settings=lambda: (_digest(source), encoding))


def _digest(source: Source | None) -> str | None:
    return content_digest(source) if isinstance(source, Path) else None
