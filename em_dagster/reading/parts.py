"""The files behind a source's path: one file, a folder of parts, or what a pattern such as 2027-*.csv matches."""

from __future__ import annotations

import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from em_dagster.errors import InputError
from em_dagster.reading.files import check_unpacks, content_digest, opened

NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def root_of(path: Path) -> Path:
    """The path itself or, for a pattern, the folder in which it begins."""
    return next((folder for folder in (path, *path.parents) if folder.exists()), path)


def files_of(path: Path) -> list[Path]:
    """Without hidden files and markers such as _SUCCESS. None if nothing is there."""
    root = root_of(path)
    if root == path and not path.is_dir():
        return [path]
    try:
        found = sorted(root.glob("**/*" if root == path else path.relative_to(root).as_posix()))
    except ValueError as error:
        raise InputError(f"{path}: {error}. Check the path.") from None
    shown = [file for file in found if not any(re.match(r"\.|_[^=]*$", name) for name in file.relative_to(root).parts)]
    return [file for file in shown if file.is_file()]


def check_exists(path: Path) -> None:
    if not path.exists() and not files_of(path):
        raise InputError(f"{path} does not exist. Check the path.")


def source_digest(path: Path) -> list[tuple[str, str]]:
    """Changes with the name or the bytes of any of its files."""
    check_exists(path)
    return [(str(file), content_digest(file)) for file in files_of(path)]


def partition_values(file: Path, root: Path) -> dict[str, str]:
    """The columns that Spark and Hive keep in the names of folders, as in country=DE."""
    named = [name.partition("=") for name in file.relative_to(root).parts[:-1] if "=" in name]
    return {unquote(column): "" if value == NO_PARTITION else unquote(value) for column, _, value in named}


@contextmanager
def unzipped(path: Path) -> Iterator[Path]:
    """A private folder with the archive's files. Errors name them by the archive."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            with opened(path) as stream, zipfile.ZipFile(stream) as packed:
                check_unpacks(path, map(packed.open, packed.infolist()))
                packed.extractall(folder)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError) as error:
            raise InputError(f"{path} is not a readable zip file ({error}). Unpack it yourself.") from None
        try:
            yield Path(folder)
        except InputError as error:
            raise InputError(str(error).replace(folder, str(path))) from None
