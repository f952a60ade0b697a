"""The steps that read a job's files and tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from em_dagster.config.databases import Table
from em_dagster.config.settings import Settings, Side
from em_dagster.model.contents import digest
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.reading.parts import source_digest
from em_dagster.reading.sources import Source, read_source
from em_dagster.stages.steps import Step


def record_steps(job: Settings, sources: Mapping[str, Source]) -> list[Step]:
    """NAME_records for each source and, for an export with the ignored columns too, NAME_originals."""
    steps = []
    for name, source in sources.items():
        side: Side = "right" if name == "right" else "left"
        readings = {"records": job.reading(side)} | (
            {"originals": job.reading(side).but(ignore=())} if job.joined else {}
        )
        for kind, reading in readings.items():
            description = f"The {name} as read: ids, attributes and edges.".replace("The source_", "Source ")
            read = partial(read_source, source, side, reading)
            steps.append(_reading(f"{name}_{kind}", description, kind, (), read, source, reading, _of_records))
    return steps


def label_steps(
    job: Settings, labels: Source | None, truth: Source | None, read: Callable[..., Labels], inputs: tuple[str, ...]
) -> list[Step]:
    return [
        _reading(
            name,
            description,
            "labels",
            inputs,
            partial(read, source, encoding=job.encoding),
            source,
            job.encoding,
            lambda told: told.digest,
        )
        for name, description, source in (
            ("labels", "Pairs that train the scorer and bind the result.", labels),
            ("truth", "Pairs that the result is only scored against.", truth),
        )
    ]


def _reading(
    name: str,
    description: str,
    shape: str,
    inputs: tuple[str, ...],
    read: Any,
    source: Source | None,
    how: object,
    of_value: Callable[[Any], object],
) -> Step:
    def settings() -> object:
        return source, source_digest(source) if isinstance(source, Path) else None, how

    return Step(
        name, description, shape, inputs, read, settings, digest=of_value if isinstance(source, Table) else None
    )


def _of_records(entities: EntitySet) -> str:
    return digest(
        entities.fingerprints,
        entities.columns,
        entities.records["row"].to_numpy(),
        entities.edges.astype(str).to_numpy().tolist(),
    )
