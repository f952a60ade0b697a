"""A cluster's artifacts, at an fsspec URL. Each machine keeps the versions that it has used in a folder of its own."""

import json
import os
import shutil
import tarfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from em_dagster.core.errors import InputError
from em_dagster.resources.stores import KEPT_VERSIONS, LATEST, VALUE, FolderStore, Manifest

POINTER = "folder.json"  # a value's field `folder`, which names a model's files on the machine that made the value
CARRIED = "carried"  # where those files lie in the archive


class SharedStore(FolderStore):
    """A version is one archive under a name of its own, and counts once the manifest that names it is written.

    `wanted` says whether the run still goes on. A step that outlives its run must not replace a later run's value.
    """

    def __init__(self, root: Path, url: str, endpoint: str | None, wanted: Callable[[], bool]) -> None:
        import fsspec

        super().__init__(root)
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")  # or missing keys are sought on the network
        self._url, self._wanted = url, wanted
        options = {"endpoint_url": endpoint} if endpoint else {}
        with self._reaching():
            self._files, self._base = fsspec.url_to_fs(url, use_listings_cache=False, **options)

    def latest(self, asset: str) -> str | None:
        return next(iter(self._read(asset, LATEST) or []), None)

    def manifest(self, asset: str, version: str) -> Manifest | None:
        found = self._read(asset, f"{version}.json")
        return Manifest(**found["manifest"]) if found else None

    def stem(self, asset: str, manifest: Manifest) -> Path:
        super().manifest(asset, manifest.version)  # which removes a damaged copy
        self._hold(asset, manifest, partial(self._download, asset, manifest.version))
        return super().stem(asset, manifest)

    def put(self, asset: str, manifest: Manifest, write: Callable[[Path], None]) -> None:
        version = manifest.version
        if not self.manifest(asset, version):
            shutil.rmtree(self.root / asset / version, ignore_errors=True)
            self._hold(asset, manifest, write)
            archive = self._upload(asset, version)
            self._write(asset, f"{version}.json", {"archive": archive, "manifest": asdict(manifest)})
        if not self._wanted():
            raise InputError(f"The run ended before {asset} did.")
        kept = list(dict.fromkeys([version, *(self._read(asset, LATEST) or [])]))[:KEPT_VERSIONS]
        self._write(asset, LATEST, kept)
        with self._reaching():
            for path in sorted(self._files.ls(self._path(asset), detail=False), key=lambda at: at.endswith(".tar")):
                if path.rsplit("/", 1)[-1].split(".")[0] not in (LATEST, *kept):
                    self._files.rm_file(path)

    def _upload(self, asset: str, version: str) -> str:
        name, folder = f"{version}.{uuid.uuid4().hex}.tar", self.root / asset / version
        with self._reaching():
            self._files.makedirs(self._path(asset), exist_ok=True)
            with (
                self._files.open(self._path(asset, name), "wb") as file,
                tarfile.open(fileobj=file, mode="w|", dereference=True) as archive,
            ):
                for path in folder.glob(f"{VALUE}*"):
                    archive.add(path, path.name)
                for _, there, inside in _models(folder):
                    archive.add(there, inside)
        return name

    def _download(self, asset: str, version: str, stem: Path) -> None:
        name = self._read(asset, f"{version}.json")["archive"]
        with (
            self._reaching(),
            self._files.open(self._path(asset, name), "rb") as file,
            tarfile.open(fileobj=file, mode="r|") as archive,
        ):
            archive.extractall(stem.parent, filter="data")
        for pointer, _, inside in _models(stem.parent):
            pointer.write_text(json.dumps(str(self.root / asset / version / inside)))

    def _path(self, *names: str) -> str:
        return "/".join([self._base.rstrip("/"), *names])

    def _read(self, asset: str, name: str) -> Any:
        with self._reaching():
            try:
                return json.loads(self._files.cat_file(self._path(asset, name)))
            except FileNotFoundError:
                return None

    def _write(self, asset: str, name: str, content: object) -> None:
        draft = self._path(asset, f"{name}.{uuid.uuid4().hex}")
        with self._reaching():
            self._files.pipe_file(draft, json.dumps(content).encode())
            self._files.mv(draft, self._path(asset, name))

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each fsspec driver raises its own kinds
            raise InputError(
                f"Could not use the artifacts at {self._url}: {error}. Check the URL, and the keys in the environment."
            ) from error


def _models(folder: Path) -> Iterator[tuple[Path, Path, str]]:
    """Each pointer in a version, the folder that it names, and that folder's place in the archive."""
    for pointer in (folder / VALUE).rglob(POINTER):
        if named := json.loads(pointer.read_text()):
            # The last two names stay, since a checkpoint is registered under them.
            yield pointer, Path(named), "/".join([CARRIED, *Path(named).parts[-2:]])
