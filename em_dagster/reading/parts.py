"""The files behind a source's path: one file, a folder of parts, or what a pattern such as 2027-*.csv matches."""

from __future__ import annotations

import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from em_dagster.core.errors import InputError
from em_dagster.core.files import check_unpacks, content_digest, opened

NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# What a file manager, an editor or an open workbook leaves in a folder, and markers such as _SUCCESS.
CLUTTER = re.compile(r"\..*|_[^=.]*|~\$.*|.*~|thumbs\.db|desktop\.ini|icon\r|.*:zone\.identifier", re.IGNORECASE)


def root_of(path: Path) -> Path:
    """Return the path itself or, for a pattern, the folder in which it begins."""
    return next((folder for folder in (path, *path.parents) if folder.exists()), path)


def files_of(path: Path) -> list[Path]:
    """Return a path's files, if it has any, without clutter. A pattern that matches only folders gives their files."""
    root = root_of(path)
    if root == path and not path.is_dir():
        return [path]
    pattern = re.sub(r"(\.\w+)+$", _in_any_case, path.relative_to(root).as_posix())
    try:
        found = [root] if root == path else [*root.glob(pattern)]
    except ValueError as error:
        raise InputError(f"{path}: {error}. Check the path.") from None

    def shown(paths: Iterable[Path]) -> list[Path]:
        kept = {each for each in paths if not any(map(CLUTTER.fullmatch, each.relative_to(root).parts))}
        return sorted(filter(Path.is_file, kept))

    return shown(found) or shown(file for folder in found for file in folder.glob("**/*"))


def _in_any_case(extension: re.Match[str]) -> str:
    return "".join(f"[{letter.lower()}{letter.upper()}]" for letter in extension[0])


def check_exists(path: Path) -> None:
    if not path.exists() and not files_of(path):
        raise InputError(f"{path} does not exist. Check the path.")


def source_digest(path: Path) -> list[tuple[str, str]]:
    """Return the name and content hash of each of a source's files."""
    check_exists(path)
    return [(str(file), content_digest(file)) for file in files_of(path)]


def partition_values(file: Path, root: Path) -> dict[str, str]:
    """Return the column values that Spark and Hive keep in the names of folders, as in country=DE."""
    named = [name.partition("=") for name in file.relative_to(root).parts[:-1] if "=" in name]
    return {unquote(column): "" if value == NO_PARTITION else unquote(value) for column, _, value in named}


@contextmanager
def unzipped(path: Path) -> Iterator[Path]:
    """Yield a private folder with the archive's files. Errors name the archive in place of that folder."""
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
