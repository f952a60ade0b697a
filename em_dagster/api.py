"""A whole job as one Python call, with no Dagster and no MLflow."""

from __future__ import annotations

from typing import Any

from em_dagster.errors import InputError
from em_dagster.linker import Given, Linker, Sources
from em_dagster.reporting.result import Result


def match(
    left: Given, right: Given, *, labels: Given | None = None, truth: Given | None = None, **settings: Any
) -> Result:
    """Find the records or entities of `left` and `right` that are the same thing.

    Each source is a path, or a table of pandas, Arrow, Polars or DuckDB. The settings are the keys of a job file,
    such as `id="sku"`, `cardinality="many-to-one"` or `encoder="none"`. Bad input raises `InputError`.
    """
    if right is None:
        raise InputError("match takes two sources. To find the duplicates within one, call dedupe.")
    return Linker(**settings).fit(left, right, labels=labels, truth=truth).result


def dedupe(sources: Sources, *, labels: Given | None = None, truth: Given | None = None, **settings: Any) -> Result:
    """Group the records that are the same thing: of one source, a list of them, or a mapping from their names.

    The rest is as for `match`. The groups are in the result's `clusters`.
    """
    return Linker(**settings).fit(sources, labels=labels, truth=truth).result
