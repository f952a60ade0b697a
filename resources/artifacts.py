"""The artifact store: each asset's value under its data version, written whole or not at all."""

import json
import shutil
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from em_dagster.errors import InputError
from em_dagster.resources import formats

KEPT_VERSIONS = 2  # the one before stays, for a run that may still be reading it


@dataclass(frozen=True)
class Manifest:
    """`lineage` has the version, and `seconds` the time, of this asset and of everything upstream of it."""

    version: str
    lineage: dict[str, str]
    seconds: dict[str, float]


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
                raise InputError(f"{key.to_user_string()} has not been materialized. Materialize the whole job.")
            self._manifests[key] = found
        return self._manifests[key]

    def announce(self, key: dg.AssetKey, manifest: Manifest) -> None:
        """Say which version this run's value of the asset is."""
        self._manifests[key] = manifest

    def value(self, key: dg.AssetKey, kind: Any) -> Any:
        if key not in self._values:
            self._values[key] = formats.load(kind, self._folder(key) / self.manifest(key).version / "value")
        return self._values[key]

    def load_input(self, context: dg.InputContext) -> Any:
        return self.value(context.asset_key, context.dagster_type.typing_type)

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        key = context.asset_key
        manifest, folder = self._manifests[key], self._folder(key)
        self._values[key] = obj
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as name:
            draft, pointer = Path(name, "draft"), Path(name, "latest")
            if not self.stored(key, manifest.version):
                draft.mkdir()
                formats.save(obj, draft / "value")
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


class ArtifactStore(dg.ConfigurableIOManagerFactory[Artifacts]):
    folder: str

    def create_io_manager(self, context: dg.InitResourceContext) -> Artifacts:
        return Artifacts(Path(self.folder))
