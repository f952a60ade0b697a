"""Where the versions of each asset lie: a folder, written whole or not at all."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from em_dagster.storage.checksums import damaged_file, seal

KEPT_VERSIONS = 2  # the one before stays, for a run that may still be reading it
MANIFEST, VALUE, LATEST = "manifest.json", "value", "latest"


@dataclass(frozen=True)
class Manifest:
    """`lineage` has the version, and `seconds` the time, of this asset and of everything upstream of it.

    `rows` and `preview` are what the UI shows, so that a value need not be loaded for them.
    """

    version: str
    lineage: dict[str, str]
    seconds: dict[str, float]
    rows: int = 0
    preview: dict[str, list[str]] = field(default_factory=dict)


class FolderStore:
    def __init__(self, root: Path) -> None:
        self.root = root

    def latest(self, asset: str) -> str | None:
        path = self.root / asset / LATEST
        return path.read_text(errors="replace") if path.exists() else None

    def manifest(self, asset: str, version: str) -> Manifest | None:
        """None for a version that is not stored. A damaged one is removed, and so computed again."""
        path = self.root / asset / version / MANIFEST
        if path.exists() and damaged_file(path.parent):
            shutil.rmtree(path.parent)
        return Manifest(**json.loads(path.read_text())) if path.exists() else None

    def stem(self, asset: str, manifest: Manifest) -> Path:
        """Where a stored value is, for `formats.load`."""
        return self.root / asset / manifest.version / VALUE

    def put(self, asset: str, manifest: Manifest, write: Callable[[Path], None]) -> None:
        """Make the version the latest. If it is not stored yet, `write` is given the stem to save it to."""
        self._hold(asset, manifest, write)
        with self._scratch(asset) as scratch:
            (scratch / LATEST).write_text(manifest.version)
            (scratch / LATEST).replace(self.root / asset / LATEST)

    def _hold(self, asset: str, manifest: Manifest, write: Callable[[Path], None]) -> None:
        folder = self.root / asset / manifest.version
        if not (folder / MANIFEST).exists():
            with self._scratch(asset) as scratch:
                (draft := scratch / "draft").mkdir()
                write(draft / VALUE)
                (draft / MANIFEST).write_text(json.dumps(asdict(manifest)))
                seal(draft)
                try:
                    draft.rename(folder)
                except OSError:
                    if not (folder / MANIFEST).exists():  # else another process got there meanwhile
                        shutil.rmtree(folder)
                        draft.rename(folder)
        folder.touch()
        versions = sorted(folder.parent.glob("[0-9a-f]*/"), key=lambda path: path.stat().st_mtime_ns)
        for old in versions[:-KEPT_VERSIONS]:
            (old / MANIFEST).unlink(missing_ok=True)
            shutil.rmtree(old, ignore_errors=True)

    @contextmanager
    def _scratch(self, asset: str) -> Iterator[Path]:
        (self.root / asset).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=self.root / asset) as name:
            yield Path(name)
