"""The artifact store: each asset's value under its data version."""

import hashlib
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import dagster as dg

import em_dagster
from em_dagster.config.cluster import Cluster
from em_dagster.core.errors import InputError
from em_dagster.resources.shared import SharedStore
from em_dagster.resources.stores import FolderStore, Manifest
from em_dagster.storage import formats
from em_dagster.storage.home import Home


@cache
def code_version() -> str:
    package, here = Path(em_dagster.__file__).parent, Path(__file__).parent
    files = sorted(
        {
            *package.rglob("*.py"),
            *package.rglob("*.html"),
            *package.rglob("*.tsv"),
            *here.with_name("assets").glob("*.py"),
        }
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]


class Artifacts(dg.IOManager):
    """One run's view of the store. It keeps to the first version that it saw of each asset."""

    def __init__(self, store: FolderStore) -> None:
        self._store = store
        self._manifests: dict[dg.AssetKey, Manifest] = {}
        self._values: dict[dg.AssetKey, Any] = {}
        self._done: set[dg.AssetKey] = set()

    def stored(self, key: dg.AssetKey, version: str) -> Manifest | None:
        return self._store.manifest(key.to_user_string(), version)

    def manifest(self, key: dg.AssetKey) -> Manifest:
        if key not in self._manifests:
            latest = self._store.latest(key.to_user_string())
            found = self.stored(key, latest) if latest else None
            if found is None:
                raise InputError(f"{key.to_user_string()} has not been materialized. Materialize what is upstream.")
            self._manifests[key] = found
        return self._manifests[key]

    def resolve(
        self,
        key: dg.AssetKey,
        inputs: list[dg.AssetKey],
        settings: Callable[[], object],
        compute: Callable[[dict[str, float]], Any],
        digest: Callable[[Any], object] | None = None,
    ) -> bool:
        """Settle this run's value of the asset, and say whether it was stored. `compute` takes the seconds upstream.

        With a `digest`, the value is always computed, and its version comes from the value.
        """
        upstream, own = [self.manifest(earlier) for earlier in inputs], "/".join(key.path[1:])
        lineage: dict[str, str] = {}
        for name, version in (item for manifest in upstream for item in manifest.lineage.items()):
            if lineage.setdefault(name, version) != version:
                raise InputError(
                    f"The inputs of {own} come from different versions of {name}. Materialize the whole job."
                )
        seconds = {name: spent for manifest in upstream for name, spent in manifest.seconds.items()}
        before, started = settings(), time.monotonic()
        if digest:
            self._values[key] = compute(seconds)
        recipe = code_version(), own, before, digest and digest(self._values[key]), [each.version for each in upstream]
        version = hashlib.sha256(repr(recipe).encode()).hexdigest()[:24]
        if stored := self.stored(key, version):
            self._manifests[key] = stored
            return True
        if not digest:
            self._values[key] = compute(seconds)
        if not inputs and settings() != before:
            raise InputError(f"The file behind {own} changed while it was being read. Run again once it is complete.")
        spent = round(time.monotonic() - started, 2)
        self._manifests[key] = Manifest(version, lineage | {own: version}, seconds | {own: spent})
        return False

    def stem(self, key: dg.AssetKey) -> Path:
        return self._store.stem(key.to_user_string(), self.manifest(key))

    def value(self, key: dg.AssetKey, kind: Any) -> Any:
        if key not in self._values:
            self._values[key] = formats.load(kind, self.stem(key))
        return self._values[key]

    def describe(self, key: dg.AssetKey, rows: int, preview: dict[str, list[str]]) -> None:
        self._manifests[key] = replace(self._manifests[key], rows=rows, preview=preview)

    def keep(self, key: dg.AssetKey) -> None:
        """Store the resolved value, and make it the latest."""
        self._store.put(key.to_user_string(), self._manifests[key], lambda stem: formats.save(self._values[key], stem))

    def release(self, done: dg.AssetKey, readers: Mapping[dg.AssetKey, Collection[dg.AssetKey]]) -> None:
        """Free the values whose readers have all run, now that `done` has."""
        self._done.add(done)
        self._values = {key: value for key, value in self._values.items() if not self._done.issuperset(readers[key])}

    def load_input(self, context: dg.InputContext) -> Any:
        """For an asset of the user's that takes one of the job's."""
        return formats.load(context.dagster_type.typing_type, self.stem(context.asset_key))

    def handle_output(self, context: dg.OutputContext, obj: Manifest) -> None:
        """A step stores its value itself, and outputs the manifest: Dagster holds each output until the run ends."""


class ArtifactStore(dg.ConfigurableIOManagerFactory[Artifacts]):
    """With a `url`, the folder only holds copies of what is there."""

    folder: str
    url: str | None = None
    s3_endpoint: str | None = None

    @classmethod
    def of(cls, home: Home, cluster: Cluster | None) -> "ArtifactStore":
        shared = {"url": cluster.artifacts, "s3_endpoint": cluster.s3_endpoint} if cluster else {}
        return cls(folder=str(home.folder("artifacts")), **shared)

    def opened(self, wanted: Callable[[], bool] = lambda: True) -> Artifacts:
        folder = Path(self.folder)
        return Artifacts(SharedStore(folder, self.url, self.s3_endpoint, wanted) if self.url else FolderStore(folder))

    def create_io_manager(self, context: dg.InitResourceContext) -> Artifacts:
        def wanted() -> bool:
            run = context.instance and context.run and context.instance.get_run_by_id(context.run.run_id)
            return bool(run and not run.is_finished)

        return self.opened(wanted)
