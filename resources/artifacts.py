"""The IO manager. It stores each asset's value under its data version, so an unchanged asset is not computed again."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import dagster as dg
import pyarrow as pa

from em_dagster.config.cluster import Cluster
from em_dagster.core.errors import InputError
from em_dagster.resources.failures import as_failure
from em_dagster.resources.mirror import Mirror
from em_dagster.resources.store import Manifest, Store
from em_dagster.storage import formats
from em_dagster.storage.home import Home

T = TypeVar("T")


@dataclass(frozen=True)
class Versioned(Generic[T]):
    """An asset's value, with its data version, the seconds that it took, and whether it was stored already."""

    value: T
    version: str
    seconds: float
    reused: bool


class ArtifactIOManager(dg.IOManager):
    """One run's view of the store. It keeps to the first version that it saw of each asset.

    Steps in one process get each other's values from memory, with all that they have cached.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._manifests: dict[dg.AssetKey, Manifest] = {}
        self._values: dict[dg.AssetKey, Any] = {}
        self.parts = formats.StoredParts()

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        with as_failure():
            self.save(context.asset_key, obj)
        pa.default_memory_pool().release_unused()  # Arrow keeps what a step has freed, where NumPy cannot use it

    def load_input(self, context: dg.InputContext) -> Any:
        with as_failure():
            return self.load(context.asset_key, context.dagster_type.typing_type)

    def save(self, key: dg.AssetKey, value: Any) -> None:
        """Store the value under the version that `versioned` gave it, and make that the latest."""
        self._values[key] = value
        asset, manifest = key.to_user_string(), self._manifests[key]
        if self._store.put(asset, manifest, partial(formats.save, value, stored=self.parts)):
            self.parts.note(value, self._store.stem(asset, manifest.version))

    def load(self, key: dg.AssetKey, kind: type[T]) -> T:
        if key not in self._values:
            stem = self._store.stem(key.to_user_string(), self._manifest(key).version)
            self._values[key] = formats.load(kind, stem)
            self.parts.note(self._values[key], stem)
        return self._values[key]

    def versioned(
        self,
        key: dg.AssetKey,
        kind: type[T],
        inputs: Sequence[dg.AssetKey],
        recipe: object,
        compute: Callable[[], T],
        fingerprint: Callable[[T], object] | None = None,
    ) -> Versioned[T]:
        """The stored value for these inputs and this `recipe` of code version and settings, or else a computed one.

        With a `fingerprint`, the value is always computed, and is part of its own version.
        """
        own, lineage, started = "/".join(key.path[1:]), self._lineage(key, inputs), time.monotonic()
        computed = cache(compute)
        made_of = (
            own,
            recipe,
            fingerprint and fingerprint(computed()),
            [self._manifest(each).version for each in inputs],
        )
        version = hashlib.sha256(repr(made_of).encode()).hexdigest()[:24]
        if stored := self._store.manifest(key.to_user_string(), version):
            self._manifests[key] = stored
            return Versioned(computed() if fingerprint else self.load(key, kind), version, stored.seconds[own], True)
        value, spent = computed(), round(time.monotonic() - started, 2)
        self._manifests[key] = Manifest(version, lineage | {own: version}, self.seconds(inputs) | {own: spent})
        return Versioned(value, version, spent, False)

    def seconds(self, keys: Sequence[dg.AssetKey]) -> dict[str, float]:
        """The time of these assets and of all upstream of them, each when it was last computed."""
        return {name: spent for key in keys for name, spent in self._manifest(key).seconds.items()}

    def _manifest(self, key: dg.AssetKey) -> Manifest:
        if key not in self._manifests:
            asset = key.to_user_string()
            latest = self._store.latest(asset)
            if not (found := self._store.manifest(asset, latest) if latest else None):
                raise InputError(f"{asset} has not been materialized. Materialize what is upstream.")
            self._manifests[key] = found
        return self._manifests[key]

    def _lineage(self, key: dg.AssetKey, inputs: Sequence[dg.AssetKey]) -> dict[str, str]:
        """Pairs refer to records by position, so inputs that stem from different versions of one asset are refused."""
        lineage: dict[str, str] = {}
        for name, version in (item for upstream in inputs for item in self._manifest(upstream).lineage.items()):
            if lineage.setdefault(name, version) != version:
                raise InputError(
                    f"The inputs of {key.path[-1]} come from different versions of {name}. Materialize the whole job."
                )
        return lineage


class Artifacts(dg.ConfigurableIOManagerFactory[ArtifactIOManager]):
    """With a `url`, the folder holds this machine's copies of what is there."""

    folder: str
    url: str | None = None
    s3_endpoint: str | None = None

    @classmethod
    def of(cls, home: Home, cluster: Cluster | None) -> "Artifacts":
        shared = {"url": cluster.artifacts, "s3_endpoint": cluster.s3_endpoint} if cluster else {}
        return cls(folder=str(home.folder("artifacts")), **shared)

    def opened(self, wanted: Callable[[], bool] = lambda: True) -> ArtifactIOManager:
        mirror = Mirror(self.url, self.s3_endpoint, wanted) if self.url else None
        return ArtifactIOManager(Store(Path(self.folder), mirror))

    def create_io_manager(self, context: dg.InitResourceContext) -> ArtifactIOManager:
        def wanted() -> bool:
            run = context.instance and context.run and context.instance.get_run_by_id(context.run.run_id)
            return bool(run and not run.is_finished)

        return self.opened(wanted)
