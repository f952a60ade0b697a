"""`@dagster.asset` with what the studies' assets share: keys, partition mappings, versions, reuse and metadata."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import dagster as dg
import pandas as pd

from em_dagster.assets.previews import preview
from em_dagster.assets.registering import register_checkpoint
from em_dagster.assets.stage import Metadata, gpu_options, resource
from em_dagster.assets.study_store import P, Stored, StudyIOManager, T, storage_key
from em_dagster.core.files import content_digest
from em_dagster.core.progress import progress
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.resources.code_versions import code_version
from em_dagster.resources.failures import as_failure
from em_dagster.resources.registry import Registry
from em_dagster.resources.tracked_run import TrackedRun
from em_dagster.storage.home import Home
from em_dagster.studies.catalogue import CATALOGUE, Dataset
from em_dagster.studies.partitions import CatalogueSet, Partition

STORE = "study_store"  # the IO manager's resource key
Context = dg.AssetExecutionContext
Frames = Stored[P, pd.DataFrame]
Sets = Stored[CatalogueSet, Dataset]
Log = Callable[[TrackedRun, P, T], Metadata | None]


def asset_key(group: str, name: str) -> dg.AssetKey:
    """Return the key of a profile's asset, or of a set, which all profiles share."""
    return dg.AssetKey(["catalogue" if name in CATALOGUE else group, name])


@dataclass(frozen=True)
class StudyAssets:
    """Collects the assets of a profile, or of the catalogue. `partitions` are by asset and then by key."""

    group: str
    home: Home
    partitions: Mapping[str, Mapping[str, Partition]]
    definitions: list[dg.AssetsDefinition | dg.AssetSpec] = field(default_factory=list)

    def asset(
        self,
        code: Callable[..., object],
        name: str = "",
        *,
        gpu: bool = False,
        reads: Path | None = None,
        about: str = "",
    ) -> Callable[[Callable[..., object]], None]:
        """Return `@dagster.asset` for the function, whose parameters are named after the assets that they take.

        The code version covers the module of `code`, and a file that it `reads`. An asset that no table needs
        is left out. If it is an input all the same, it is declared as an external asset, which is never read.
        """

        def define(function: Callable[..., object]) -> None:
            if not (own := self.partitions.get(asset := name or function.__name__)):
                return
            partitioned, ins = "" not in own, self._ins(own, inspect.getfullargspec(function).args[1:])
            defined = dg.asset(
                function,
                key=asset_key(self.group, asset),
                description=about or None,
                ins=ins,
                dagster_type=Stored if partitioned else own[""].value_type,
                partitions_def=dg.StaticPartitionsDefinition([*own]) if partitioned else None,
                backfill_policy=dg.BackfillPolicy.single_run() if partitioned else None,  # imports outlast a cell
                code_version=code_version(code.__module__) + (content_digest(reads)[:8] if reads else ""),
                group_name=self.group,
                io_manager_key=STORE,
                required_resource_keys={STORE, f"{self.group}_tracking", f"{self.group}_guard"},
                **gpu_options(gpu),
            )
            unused = [dg.AssetSpec(asset_key(self.group, each)) for each in ins if each not in self.partitions]
            self.definitions.extend([defined, *unused])

        return define

    def _ins(self, own: Mapping[str, Partition], parameters: Sequence[str]) -> dict[str, dg.AssetIn]:
        """Return an input for each parameter and each asset upstream, mapped to the partitions that read it."""
        readers: dict[str, dict[str, set[str]]] = {name: {} for name in parameters}
        for key, partition in own.items():
            for upstream in partition.upstream:
                readers.setdefault(upstream.asset, {}).setdefault(upstream.key, set()).add(key)

        def mapping(keys: dict[str, set[str]]) -> dg.PartitionMapping | None:
            if not any(keys):
                return None
            return dg.SpecificPartitionsPartitionMapping([*keys]) if "" in own else dg.StaticPartitionMapping(keys)

        return {
            name: dg.AssetIn(
                asset_key(self.group, name),
                input_manager_key=STORE,
                partition_mapping=mapping(keys),
                dagster_type=Stored,
            )
            for name, keys in readers.items()
        }

    def value(
        self,
        context: Context,
        partition: P,
        compute: Callable[[P], T],
        log: Log[P, T] | None = None,
        files: object = (),
    ) -> T:
        """Return the stored value if the partition, its inputs, its `files` and the code are unchanged, or compute it.

        `log` runs in either case, and may return metadata.
        """
        manager: StudyIOManager = getattr(context.resources, STORE)
        tracked: TrackedRun = resource(context, self.group, "tracking")
        own = storage_key(context.asset_key, partition)
        inputs = [storage_key(asset_key(self.group, each.asset), each) for each in partition.upstream]
        recipe = context.assets_def.get_asset_spec().code_version, partition, files
        with as_failure():
            made = manager.versioned(own, partition.value_type, inputs, recipe, lambda: compute(partition))
            if partition.key:  # at once, so that a killed study resumes at the next partition
                manager.save(own, made.value)
            shown = log(tracked, partition, made.value) if log else None
        facts = {"reused": made.reused, "seconds": made.seconds, "version": made.version}
        metadata = {"mlflow": dg.MetadataValue.url(tracked.url), **facts, **(shown or {})}
        context.add_asset_metadata(metadata, partition_key=partition.key or None)
        return made.value

    def each(self, context: Context, compute: Callable[[P], T], log: Log[P, T] | None = None) -> Stored[P, T]:
        """Compute or reuse each of the run's partitions in turn, and store it."""
        name = context.asset_key.path[-1]
        for key in progress(context.partition_keys, name.replace("_", " ")):
            self.value(context, cast(P, self.partitions[name][key]), compute, log)
        return Stored(getattr(context.resources, STORE), context.asset_key)

    def each_cell(self, context: Context, compute: Callable[[P], pd.DataFrame]) -> Frames[P]:
        """Do as `each` does, and show each cell's figures in its metadata."""
        return self.each(context, compute, lambda _run, _cell, figures: {"figures": preview(figures.loc[:, :"n"])})

    def register(self, run: TrackedRun, partition: Partition, checkpoint: Checkpoint, **settings: object) -> None:
        """Register a checkpoint in MLflow, with the settings by which it is loaded."""
        name = f"{self.group}_{partition.key}".replace(".", "_")
        register_checkpoint(Registry(self.home), name, settings, run, checkpoint)
