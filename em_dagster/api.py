"""The whole job as one Python call, with no Dagster and no MLflow."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from em_dagster.errors import InputError
from em_dagster.home import Home
from em_dagster.job import Settings
from em_dagster.pipeline.matching import matching_steps
from em_dagster.pipeline.sources import source_steps
from em_dagster.pipeline.steps import run_steps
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
    pairs = (None if given is None else _source(given) for given in (labels, truth))
    steps = source_steps(job, _source(left), _source(right), *pairs) + matching_steps(job, Home.find(), _unregistered)
    return run_steps(steps, "result")["result"]


def _source(given: Given) -> Source:
    return given if isinstance(given, pd.DataFrame) else Path(given).expanduser()


def _unregistered(model: str) -> str:
    if model.startswith("models:"):
        raise InputError(f"{model} is in MLflow, which this call does not use. Run the job with em-dagster run.")
    return model
