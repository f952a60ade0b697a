"""A cluster's copy of the artifact store, at an fsspec URL. A version is one tar archive there."""

import json
import os
import tarfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from em_dagster.core.errors import InputError

LATEST = "latest"
POINTER = "folder.json"  # a value's field `folder`, which names a model's files on the machine that made the value
CARRIED = "carried"  # where those files lie in the archive


class Mirror:
    """`wanted` says whether the run still goes on. A step that outlives its run must not replace a later value."""

    def __init__(self, url: str, s3_endpoint: str | None, wanted: Callable[[], bool]) -> None:
        import fsspec

        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")  # or missing keys are sought on the network
        self._url, self._wanted = url, wanted
        options = {"endpoint_url": s3_endpoint} if s3_endpoint else {}
        with self._reaching():
            self._files, base = fsspec.url_to_fs(url, use_listings_cache=False, **options)
        self._base = base.rstrip("/")

    def versions(self, asset: str) -> list[str]:
        """Return the versions that are uploaded whole, the latest first."""
        with self._reaching():
            try:
                return list(json.loads(self._files.cat_file(f"{self._base}/{asset}/{LATEST}")))
            except FileNotFoundError:
                return []

    def publish(self, asset: str, folder: Path, keep: int) -> None:
        """Upload a version's folder if it is not there, make it the latest, and remove all but `keep` versions."""
        place, known = f"{self._base}/{asset}", self.versions(asset)
        if folder.name not in known:
            with self._writing(f"{place}/{folder.name}.tar") as path, self._files.open(path, "wb") as file:
                _pack(folder, file)
        if not self._wanted():
            raise InputError(f"The run ended before {asset} did.")
        kept = list(dict.fromkeys([folder.name, *known]))[:keep]
        with self._writing(f"{place}/{LATEST}") as path:
            self._files.pipe_file(path, json.dumps(kept).encode())
        with self._reaching():
            for path in self._files.ls(place, detail=False):
                if path.rsplit("/", 1)[-1].split(".")[0] not in (LATEST, *kept):
                    self._files.rm_file(path)

    def download(self, asset: str, folder: Path, draft: Path) -> None:
        """Unpack a version into `draft`, which will become `folder`."""
        with (
            self._reaching(),
            self._files.open(f"{self._base}/{asset}/{folder.name}.tar", "rb") as file,
            tarfile.open(fileobj=file, mode="r|") as archive,
        ):
            archive.extractall(draft, filter="data")
        for pointer, _, inside in _models(draft):
            pointer.write_text(json.dumps(str(folder / inside)))

    @contextmanager
    def _writing(self, path: str) -> Iterator[str]:
        """Gives the path of a draft, which then takes the file's place."""
        with self._reaching():
            self._files.makedirs(path.rpartition("/")[0], exist_ok=True)
            yield (draft := f"{path}.{uuid.uuid4().hex}")
            self._files.mv(draft, path)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each fsspec driver raises its own kinds
            raise InputError(
                f"Could not use the artifacts at {self._url}: {error}. Check the URL, and the keys in the environment."
            ) from error


def _pack(folder: Path, file: IO[bytes]) -> None:
    with tarfile.open(fileobj=file, mode="w|", dereference=True) as archive:
        for path in folder.iterdir():
            if path.name != CARRIED:
                archive.add(path, path.name)
        for _, there, inside in _models(folder):
            archive.add(there, inside)


def _models(folder: Path) -> Iterator[tuple[Path, Path, str]]:
    """Each pointer in a version, the folder that it names, and that folder's place in the archive."""
    for pointer in folder.glob(f"*/{POINTER}"):
        if named := json.loads(pointer.read_text()):
            # The last two names stay, since a checkpoint is registered under them.
            yield pointer, Path(named), "/".join([CARRIED, *Path(named).parts[-2:]])
