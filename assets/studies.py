"""The studies' parts as partitioned assets, with a partition mapping along every line of the lineage."""

import base64
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import dagster as dg
import pandas as pd

from em_dagster.assets.registering import register_checkpoint
from em_dagster.assets.stage import as_failure, common_options, preview, resources
from em_dagster.core.progress import progress
from em_dagster.resources.artifacts import Artifacts
from em_dagster.resources.registry import Registry
from em_dagster.resources.tracking import TrackedRun
from em_dagster.storage.home import Home
from em_dagster.studies.catalogue import CATALOGUE
from em_dagster.studies.charts import chart
from em_dagster.studies.index import STUDIES, title
from em_dagster.studies.parts import Part, upstream_first
from em_dagster.studies.tables import NOT_RUN, as_markdown


def study_assets(parts: Iterable[Part | None], home: Home) -> list[dg.AssetsDefinition]:
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # backfill policies are beta
        return [_asset(own, home) for own in upstream_first(filter(None, parts))]


def results_folder(table: Part, home: Home) -> Path:
    return home.folder("studies") / table.group.removeprefix("study_")


def _key(part: Part) -> dg.AssetKey:
    return dg.AssetKey(list(part.path))


def _asset(parts: list[Part], home: Home) -> dg.AssetsDefinition:
    first, by_key = parts[0], {part.key: part for part in parts}
    described = {name: f"{entry.title}, from {entry.publisher}" for name, entry in CATALOGUE.items()}
    described |= {name: title(name) for name in STUDIES}

    @dg.asset(
        key=[first.group, first.asset],
        description=described.get(first.asset),
        deps=_dependencies(parts),
        partitions_def=dg.StaticPartitionsDefinition(list(by_key)) if first.key else None,
        backfill_policy=dg.BackfillPolicy.single_run() if first.key else None,  # imports cost more than a cell
        **common_options(first.group, first.gpu),
    )
    def run(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        artifacts, tracked = resources(context, first.group, "artifacts", "tracking")
        for key in progress(context.partition_keys if first.key else [""], first.asset.replace("_", " ")):
            part = by_key[key]
            with as_failure():
                metadata = _materialized(part, artifacts, tracked, home)
            context.add_asset_metadata(metadata, partition_key=key or None)
        return dg.MaterializeResult(metadata={"mlflow": dg.MetadataValue.url(tracked.url)})

    return run


def _dependencies(parts: list[Part]) -> list[dg.AssetDep]:
    feeds: dict[tuple[str, ...], dict[str, set[str]]] = {}
    for part in parts:
        for earlier in part.inputs:
            feeds.setdefault(earlier.path[:2], {}).setdefault(earlier.key, set()).add(part.key)

    def mapping(fed: dict[str, set[str]]) -> dg.PartitionMapping | None:
        if "" in fed:
            return None
        return dg.StaticPartitionMapping(fed) if parts[0].key else dg.SpecificPartitionsPartitionMapping(list(fed))

    return [dg.AssetDep(list(asset), partition_mapping=mapping(fed)) for asset, fed in feeds.items()]


def _materialized(part: Part, artifacts: Artifacts, tracked: TrackedRun, home: Home) -> dict[str, Any]:
    """Each part is stored as soon as it is done, so a killed study resumes at the next."""

    def compute(_: object) -> Any:
        return part.compute(*(artifacts.value(_key(earlier), earlier.kind) for earlier in part.inputs))

    reused = artifacts.resolve(_key(part), [*map(_key, part.inputs)], part.settings, compute)
    artifacts.keep(_key(part))
    manifest = artifacts.manifest(_key(part))
    metadata = {"reused": reused, "seconds": manifest.seconds["/".join(part.path[1:])], "version": manifest.version}
    if part.registered:
        name = f"{part.group}_{part.key}".replace(".", "_")
        register_checkpoint(Registry(home), name, part.registered, tracked, artifacts.value(_key(part), part.kind))
    elif part.asset.endswith("cells"):
        metadata["figures"] = preview(artifacts.value(_key(part), part.kind))
    elif part.asset in STUDIES:
        metadata |= _published(part, artifacts.value(_key(part), part.kind), tracked, results_folder(part, home))
    return metadata


def _published(part: Part, table: pd.DataFrame, tracked: TrackedRun, folder: Path) -> dict[str, Any]:
    folder.mkdir(exist_ok=True)
    image, stem = chart(title(part.asset), table), folder / part.asset
    table.to_csv(stem.with_suffix(".csv"), index=False)
    stem.with_suffix(".md").write_text(f"{title(part.asset)}\n\n{as_markdown(table)}\n", "utf-8")
    stem.with_suffix(".png").write_bytes(image)
    for suffix in (".csv", ".md", ".png"):
        tracked.client.log_artifact(tracked.id, str(stem.with_suffix(suffix)))
    return {
        "dagster/row_count": int((table["note"] != NOT_RUN).sum()),
        "table": preview(table.round(3).fillna("")),
        "chart": dg.MetadataValue.md(f"![chart](data:image/png;base64,{base64.b64encode(image).decode()})"),
    }
