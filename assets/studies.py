"""The studies' parts as partitioned assets, with a partition mapping along every line of the lineage."""

import base64
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import dagster as dg
import pandas as pd

from em_dagster.assets.previews import preview
from em_dagster.assets.registering import register_checkpoint
from em_dagster.assets.stage import gpu_options, resource
from em_dagster.core.progress import progress
from em_dagster.resources.artifacts import ArtifactIOManager, Artifacts
from em_dagster.resources.code_versions import code_version
from em_dagster.resources.failures import as_failure
from em_dagster.resources.instance import JobLock
from em_dagster.resources.registry import Registry
from em_dagster.resources.tracking import TrackedRun, Tracking
from em_dagster.storage.home import Home
from em_dagster.studies.catalogue import CATALOGUE
from em_dagster.studies.charts import chart
from em_dagster.studies.index import STUDIES, title
from em_dagster.studies.parts import Part, upstream_first
from em_dagster.studies.tables import NOT_RUN, as_markdown


def study_assets(parts: Iterable[Part | None], home: Home) -> list[dg.AssetsDefinition]:
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # backfill policies are beta
        return [_asset(own, home) for own in upstream_first(filter(None, parts))]


def study_definitions(parts: Iterable[Part | None], home: Home) -> dg.Definitions:
    assets = study_assets(parts, home)
    resources: dict[str, object] = {}
    for group in {asset.key.path[0] for asset in assets}:
        resources |= {
            f"{group}_artifacts": Artifacts.of(home, None),
            f"{group}_tracking": Tracking(folder=str(home.folder("mlflow")), experiment=group),
            f"{group}_guard": JobLock(home=str(home.root), name=group),
        }
    return dg.Definitions(assets, resources=resources)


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
        group_name=first.group,
        code_version=code_version("em_dagster.studies.index"),
        required_resource_keys={f"{first.group}_{kind}" for kind in ("artifacts", "tracking", "guard")},
        **gpu_options(first.gpu),
    )
    def run(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        artifacts, tracked = (resource(context, first.group, kind) for kind in ("artifacts", "tracking"))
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


def _materialized(part: Part, artifacts: ArtifactIOManager, tracked: TrackedRun, home: Home) -> dict[str, Any]:
    """Each part is stored as soon as it is done, so a killed study resumes at the next."""

    def compute() -> Any:
        return part.compute(*(artifacts.load(_key(earlier), earlier.kind) for earlier in part.inputs))

    recipe = code_version("em_dagster.studies.index"), part.settings()
    made = artifacts.versioned(_key(part), part.kind, [*map(_key, part.inputs)], recipe, compute)
    artifacts.save(_key(part), made.value)
    metadata: dict[str, Any] = {"reused": made.reused, "seconds": made.seconds, "version": made.version}
    if part.registered:
        name = f"{part.group}_{part.key}".replace(".", "_")
        register_checkpoint(Registry(home), name, part.registered, tracked, made.value)
    elif part.asset.endswith("cells"):
        metadata["figures"] = preview(made.value)
    elif part.asset in STUDIES:
        metadata |= _published(part, made.value, tracked, results_folder(part, home))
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
