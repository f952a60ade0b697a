"""The artifact store: each asset's value under its data version, written whole or not at all."""

import hashlib
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import dagster as dg

import em_dagster
from em_dagster import formats
from em_dagster.errors import InputError

KEPT_VERSIONS = 2  # the one before stays, for a run that may still be reading it


@dataclass(frozen=True)
class Manifest:
    """`lineage` has the version, and `seconds` the time, of this asset and of everything upstream of it."""

    version: str
    lineage: dict[str, str]
    seconds: dict[str, float]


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

    def __init__(self, root: Path) -> None:
        self._root = root
        self._manifests: dict[dg.AssetKey, Manifest] = {}
        self._values: dict[dg.AssetKey, Any] = {}

    def _folder(self, key: dg.AssetKey) -> Path:
        return self._root.joinpath(*key.path)

    def stored(self, key: dg.AssetKey, version: str) -> Manifest | None:
        path = self._folder(key) / version / "manifest.json"
        return Manifest(**json.loads(path.read_text())) if path.exists() else None

    def manifest(self, key: dg.AssetKey) -> Manifest:
        if key not in self._manifests:
            latest = self._folder(key) / "latest"
            found = self.stored(key, latest.read_text()) if latest.exists() else None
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

    def value(self, key: dg.AssetKey, kind: Any) -> Any:
        if key not in self._values:
            self._values[key] = formats.load(kind, self._folder(key) / self.manifest(key).version / "value")
        return self._values[key]

    def load_input(self, context: dg.InputContext) -> Any:
        return self.value(context.asset_key, context.dagster_type.typing_type)

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        self.keep(context.asset_key)

    def keep(self, key: dg.AssetKey) -> Path:
        """Store the resolved value, make it the latest, and say where it is."""
        manifest, folder = self._manifests[key], self._folder(key)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as name:
            draft, pointer = Path(name, "draft"), Path(name, "latest")
            if not self.stored(key, manifest.version):
                draft.mkdir()
                formats.save(self._values[key], draft / "value")
                (draft / "manifest.json").write_text(json.dumps(asdict(manifest)))
                if not self.stored(key, manifest.version):  # another run may have got there meanwhile
                    shutil.rmtree(folder / manifest.version, ignore_errors=True)
                    draft.rename(folder / manifest.version)
            (folder / manifest.version).touch()
            pointer.write_text(manifest.version)
            pointer.replace(folder / "latest")
        versions = sorted(folder.glob("[0-9a-f]*/"), key=lambda path: path.stat().st_mtime_ns)
        for old in versions[:-KEPT_VERSIONS]:
            (old / "manifest.json").unlink(missing_ok=True)
            shutil.rmtree(old, ignore_errors=True)
        return folder / manifest.version / "value"


class ArtifactStore(dg.ConfigurableIOManagerFactory[Artifacts]):
    folder: str

    def create_io_manager(self, context: dg.InitResourceContext) -> Artifacts:
        return Artifacts(Path(self.folder))
