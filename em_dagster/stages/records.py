"""The records stage: a job's sources as one value, with its labels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from em_dagster.config.settings import Settings, Side
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels, labels_from, read_labels, read_located
from em_dagster.reading.sources import Source, read_source
from em_dagster.scoring.pooling import pooled
from em_dagster.stages.answers import located_answers


@dataclass(frozen=True)
class Records:
    """A match job has two sides. A dedupe job has no `other`: its left records are matched with each other."""

    left: EntitySet
    other: EntitySet | None
    labels: Labels

    @property
    def within(self) -> bool:
        """Whether this is a dedupe job."""
        return self.other is None

    @property
    def right(self) -> EntitySet:
        return self.left if self.other is None else self.other

    @property
    def sides(self) -> tuple[EntitySet, ...]:
        """The one set of a dedupe job, or the two of a match job."""
        return (self.left,) if self.other is None else (self.left, self.other)


def read_records(job: Settings, side: Side, source: Source, all_columns: bool = False) -> EntitySet:
    """Read one source. With `all_columns`, the ones that the job ignores are read too."""
    return read_source(source, side, job.reading(side).but(ignore=()) if all_columns else job.reading(side))


def read_pairs(job: Settings, source: Source | None, left: EntitySet, other: EntitySet | None) -> Labels:
    """Read labels or a truth. With no source, there are no pairs."""
    return read_labels(source, left, other, job.encoding)


def labelled_records(
    job: Settings, left: EntitySet, other: EntitySet | None, labels: Source | None, answers: pd.DataFrame | None = None
) -> Records:
    """`answers` are those of the job's `AnswerStore`."""
    own = None if answers is None else located_answers(answers, left, other)
    return Records(left, other, labels_from(left, read_located(labels, left, other, job.encoding), own))


def pooled_records(
    job: Settings, sources: Mapping[str, EntitySet], labels: Source | None, answers: pd.DataFrame | None = None
) -> Records:
    """A dedupe job's sources as one set."""
    return labelled_records(job, pooled(list(sources), *sources.values()), None, labels, answers)
