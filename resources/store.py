"""The artifact store: a folder for each version of each asset, written whole or not at all."""

import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from em_dagster.resources.mirror import LATEST, Mirror
from em_dagster.storage.atomic import write_atomically
from em_dagster.storage.checksums import damaged_file, seal

KEPT_VERSIONS = 2  # the one before stays, for a run that may still be reading it
MANIFEST, VALUE = "manifest.json", "value"


@dataclass(frozen=True)
class Manifest:
    """`lineage` has the version, and `seconds` the time, of this asset and of everything upstream of it."""

    version: str
    lineage: dict[str, str]
    seconds: dict[str, float]


class Store:
    """The versions under one folder. On a cluster, the machines share them through a `mirror`."""

    def __init__(self, root: Path, mirror: Mirror | None = None) -> None:
        self._root, self._mirror = root, mirror

    def latest(self, asset: str) -> str | None:
        """The version that was last put."""
        if self._mirror:
            return next(iter(self._mirror.versions(asset)), None)
        path = self._root / asset / LATEST
        return path.read_text(errors="replace") if path.exists() else None

    def manifest(self, asset: str, version: str) -> Manifest | None:
        """Return None for a version that is not stored. A damaged one is removed, and so computed again."""
        folder = self._root / asset / version
        if (folder / MANIFEST).exists() and damaged_file(folder):
            shutil.rmtree(folder)
        if self._mirror and not (folder / MANIFEST).exists() and version in self._mirror.versions(asset):
            self._create(folder, partial(self._mirror.download, asset, folder))
        try:
            return Manifest(**json.loads((folder / MANIFEST).read_text()))
        except (FileNotFoundError, TypeError):  # the latter for a manifest of another release
            return None

    def stem(self, asset: str, version: str) -> Path:
        """Where a stored value is, for `formats.load`."""
        return self._root / asset / version / VALUE

    def put(self, asset: str, manifest: Manifest, save: Callable[[Path], None]) -> bool:
        """Make the version the latest, and return whether it is new. If so, `save` is given the stem to write it to."""

        def write(draft: Path) -> None:
            save(draft / VALUE)
            (draft / MANIFEST).write_text(json.dumps(asdict(manifest)))

        folder = self._root / asset / manifest.version
        if new := not (folder / MANIFEST).exists():
            self._create(folder, write)
        folder.touch()
        if self._mirror:
            self._mirror.publish(asset, folder, KEPT_VERSIONS)
        write_atomically(folder.parent / LATEST, manifest.version)
        return new

    def _create(self, folder: Path, write: Callable[[Path], None]) -> None:
        """Write a version beside its place, rename it, and remove the oldest."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            write(draft)
            seal(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not (folder / MANIFEST).exists():  # else another process got there meanwhile
                    shutil.rmtree(folder)
                    draft.rename(folder)
        others = [path for path in folder.parent.glob("[0-9a-f]*/") if path != folder]
        for old in sorted(others, key=lambda path: -path.stat().st_mtime_ns)[KEPT_VERSIONS - 1 :]:
            (old / MANIFEST).unlink(missing_ok=True)
            shutil.rmtree(old, ignore_errors=True)
