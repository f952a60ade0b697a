"""The studies' IO manager. One step computes many partitions, so they are read and written one at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import dagster as dg

from em_dagster.resources.artifacts import ArtifactIOManager
from em_dagster.resources.store import Store
from em_dagster.studies.partitions import Partition

P = TypeVar("P", bound=Partition)
T = TypeVar("T")
KEPT_VALUES = 3  # a set, its rankings and their segments, which consecutive partitions share


def storage_key(asset: dg.AssetKey, partition: Partition) -> dg.AssetKey:
    """Return the key under which the IO manager keeps a partition of the asset."""
    return dg.AssetKey([*asset.path, partition.key]) if partition.key else asset


@dataclass(frozen=True)
class Stored(Generic[P, T]):
    """An asset's stored values. Indexing it by a partition loads that one."""

    manager: ArtifactIOManager
    asset: dg.AssetKey

    def __getitem__(self, partition: P) -> T:
        return self.manager.load(storage_key(self.asset, partition), partition.value_type)


def load(inputs: Mapping[str, Stored[P, T]], partition: P) -> T:
    """Load a partition from whichever of these inputs is its asset."""
    return inputs[partition.asset][partition]


class StudyIOManager(ArtifactIOManager):
    """Gives each input as `Stored`, and keeps in memory only the values that were read last."""

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        if not isinstance(obj, Stored):  # else each partition was saved as soon as it was done
            super().handle_output(context, obj)

    def load_input(self, context: dg.InputContext) -> Stored[Any, Any]:
        return Stored(self, context.asset_key)

    def save(self, key: dg.AssetKey, value: Any) -> None:
        super().save(key, value)
        del self._values[key]

    def load(self, key: dg.AssetKey, kind: type[T]) -> T:
        value = super().load(key, kind)
        others = [item for item in self._values.items() if item[0] != key]
        self._values = dict([*others, (key, value)][-KEPT_VALUES:])
        return value


class StudyStore(dg.ConfigurableIOManagerFactory[StudyIOManager]):
    folder: str

    def create_io_manager(self, context: dg.InitResourceContext) -> StudyIOManager:
        return StudyIOManager(Store(Path(self.folder)))
