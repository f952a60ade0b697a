"""A whole job as one Python call, with no Dagster and no MLflow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from em_dagster.home import Home
from em_dagster.job import Settings, named_sources
from em_dagster.pipeline.deduplication import dedupe_steps
from em_dagster.pipeline.matching import match_steps
from em_dagster.pipeline.steps import Context, run_steps
from em_dagster.reading.sources import Source
from em_dagster.reporting.result import Result

Given: TypeAlias = str | PathLike[str] | pd.DataFrame


def match(
    left: Given, right: Given, *, labels: Given | None = None, truth: Given | None = None, **settings: Any
) -> Result:
    """Find the records or entities of `left` and `right` that are the same thing.

    Each source is a path or a DataFrame. The settings are the keys of a job file, such as `id="sku"`,
    `ignore=["notes"]`, `cardinality="many-to-one"` or `encoder="none"`. Bad input raises `InputError`.
    """
    job = Settings.checked(settings, "em_dagster.match")
    job.check_kind(dedupe=False)
    steps = match_steps(job, Context(Home.find()), _source(left), _source(right), *_pairs(labels, truth))
    return run_steps(steps, "result")["result"]


def dedupe(
    sources: Given | Sequence[Given] | Mapping[str, Given],
    *,
    labels: Given | None = None,
    truth: Given | None = None,
    **settings: Any,
) -> Result:
    """Group the records that are the same thing: of one source, a list of them, or a mapping from their names.

    The rest is as for `match`. The groups are in the result's `clusters`.
    """
    job = Settings.checked(settings, "em_dagster.dedupe")
    job.check_kind(dedupe=True)
    if isinstance(sources, Mapping):
        named = named_sources({str(name): _source(given) for name, given in sources.items()})
    else:
        named = named_sources(
            [*map(_source, [sources] if isinstance(sources, str | PathLike | pd.DataFrame) else sources)]
        )
    return run_steps(dedupe_steps(job, Context(Home.find()), named, *_pairs(labels, truth)), "result")["result"]


def _source(given: Given) -> Source:
    return given if isinstance(given, pd.DataFrame) else Path(given).expanduser()


def _pairs(labels: Given | None, truth: Given | None) -> tuple[Source | None, Source | None]:
    return None if labels is None else _source(labels), None if truth is None else _source(truth)
