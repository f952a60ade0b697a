"""A job's stored answers, as pairs of today's records."""

from __future__ import annotations

from collections.abc import Collection

import pandas as pd

from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import COLUMNS, FLAGS, SOURCES, located
from em_dagster.storage.answers import CORRECTION, QUESTION
from em_dagster.storage.saved_jobs import undated


def located_answers(answers: pd.DataFrame, left: EntitySet, other: EntitySet | None) -> pd.DataFrame:
    """Return rows of an `AnswerStore` as `located` labels, with the same index."""
    rows = answers.assign(reviewed=answers["kind"] == QUESTION, correction=answers["kind"] == CORRECTION)
    if other is None and len(rows):
        names = list(left.records["source"].unique())
        for column, origin in zip(COLUMNS, SOURCES, strict=False):
            stored = list(zip(rows[origin], rows["lone"], strict=True))
            today = {each: todays_name(*each, names) for each in set(stored)}
            rows[origin] = [today[each] for each in stored]
            if len(names) == 1:  # `located` then reads no source, and another's id must not pass for one of this
                rows[column] = rows[column].where(rows[origin] == names[0], rows[origin] + ":" + rows[column])
    return located("The job's answers", rows[[*COLUMNS, *FLAGS, *SOURCES]], left, other)


def todays_name(name: str, lone: bool, names: Collection[str]) -> str:
    """Return a source's name among today's. A lone source may have taken any name, and one of several another date."""
    successors = [each for each in names if undated(each) == undated(name) or (lone and len(names) == 1)]
    return successors[0] if name not in names and len(successors) == 1 else name
