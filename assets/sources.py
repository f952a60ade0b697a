"""A job's raw files and tables, and the assets that read them."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg

from em_dagster.assets import checks
from em_dagster.assets.stage import JobAssets
from em_dagster.assets.value_types import RECORDS, SOURCE, TRUTH
from em_dagster.config.databases import Table
from em_dagster.config.job import Job
from em_dagster.config.settings import Side
from em_dagster.core.errors import InputError
from em_dagster.model.contents import digest
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.reading.parts import source_digest
from em_dagster.stages.records import Records, labelled_records, pooled_records, read_pairs, read_records
from em_dagster.storage.choices import store_of


def source_prefixes(job: Job) -> dict[str, str]:
    """What the keys of each source's assets start with: left and right, or source_1, source_2 and so on."""
    return {name: f"source_{at}" if job.sources else name for at, name in enumerate(job.inputs, 1)}


def add_raw(assets: JobAssets, upstream: Mapping[str, dg.AssetKey]) -> dict[str, list[dg.AssetKey]]:
    """An external asset for each file or table, with its path. Returns what each input's reader depends on.

    `upstream` has the user's own asset behind any of them.
    """
    job, prefixes = assets.job, source_prefixes(assets.job)
    others = {
        "labels": job.labels,
        "truth": job.truth,
        "left_vectors": job.left_vectors,
        "right_vectors": job.right_vectors,
    }
    places = {name: place for name, place in (others | dict(job.inputs)).items() if place}
    known = [*job.inputs, "labels", "truth"]
    if unknown := upstream.keys() - set(known):
        raise InputError(f"The job {job.name} has no input '{min(unknown)}'. It has {', '.join(known)}.")
    deps = {name: [key] for name, key in upstream.items()}
    for name, place in places.items():
        key, about = assets.key(f"{prefixes.get(name, name)}_raw"), f"Where the job's input '{name}' is read from."
        spec = dg.AssetSpec(key, deps=deps.get(name), description=about, metadata=_where(place), group_name=job.name)
        assets.definitions.append(spec)
        deps[name] = [key, *deps.get(name, [])]  # an external asset between two others does not order them
    return deps


def add_records(assets: JobAssets, raw: Mapping[str, list[dg.AssetKey]]) -> None:
    """Each source as it was read, all of them together with the labels, and the truth."""
    job, prefixes = assets.job, source_prefixes(assets.job)
    for name, prefix in prefixes.items():
        _add_source(assets, name, f"{prefix}_records", raw[name])
        if job.joined:
            _add_source(assets, name, f"{prefix}_originals", raw[name])

    @assets.asset(
        RECORDS,
        labelled_records,
        settings=partial(_state, job.labels, job.encoding, list(job.inputs)),
        fingerprint=lambda read: read.labels.digest,
        gathers={"sources": [f"{prefix}_records" for prefix in prefixes.values()]},
        deps=raw.get("labels", []),
        on="home",
    )
    def records(sources: list[EntitySet]) -> Records:
        """The records of all sources, and the labels and answers that train the scorer and bind the result."""
        answers = store_of(job, assets.context.home).answers()
        if job.sources:
            return pooled_records(job, dict(zip(job.inputs, sources, strict=True)), job.labels, answers)
        return labelled_records(job, sources[0], sources[1], job.labels, answers)

    if job.truth:

        @assets.asset(
            TRUTH,
            read_pairs,
            settings=partial(_state, job.truth, job.encoding),
            fingerprint=(lambda read: read.digest) if isinstance(job.truth, Table) else None,
            deps=raw["truth"],
            on="home",
        )
        def truth(records: Records) -> Labels:
            """Pairs that the result is only scored against."""
            return read_pairs(job, job.truth, records.left, records.other)


def _add_source(assets: JobAssets, source: str, name: str, deps: list[dg.AssetKey]) -> None:
    job, place, originals = assets.job, assets.job.inputs[source], name.endswith("_originals")
    side: Side = "right" if name.startswith("right") else "left"
    guards = [] if job.allow_shrinking else [checks.enough_rows(assets.context.home.ledger, source, list(job.inputs))]

    @assets.asset(
        SOURCE,
        read_records,
        name=name,
        settings=partial(_state, place, job.reading(side)),
        fingerprint=_content if isinstance(place, Table) else None,
        deps=deps,
        checks=[] if originals else [checks.unique_ids, *guards],
        log=lambda *_: _where(place),
        on="home",
    )
    def read() -> EntitySet:
        """One source as it was read: ids, attributes and edges. The originals have the ignored columns too."""
        return read_records(job, side, place, all_columns=originals)


def _where(place: Path | Table) -> dict[str, Any]:
    """Metadata with a file's path, or a table's URL and its name or query."""
    if isinstance(place, Path):
        return {"path": dg.MetadataValue.path(place)}
    return place.model_dump(include={"url", "table", "query"}, exclude_none=True)


def _state(place: Path | Table | None, *how: object) -> object:
    """What a reader's result depends on. A table cannot be hashed before it is read, so it needs a fingerprint too."""
    return place, source_digest(place) if isinstance(place, Path) else None, how


def _content(entities: EntitySet) -> str:
    edges = entities.edges.astype(str).to_numpy().tolist()
    return digest(entities.fingerprints, entities.columns, entities.records["row"].to_numpy(), edges)
