"""Telling whether a stored folder is still as it was written."""

from __future__ import annotations

import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from em_dagster.core.errors import DamagedError

CHECKSUMS = "checksums.json"
BLOCK = 2**18  # bytes that are read at once, which stay in the processor's cache
READERS = 4  # files that are read at once


def seal(folder: Path) -> None:
    """Write the checksum of each of the folder's files into the folder."""
    files = [path for path in folder.rglob("*") if path.is_file() and path != folder / CHECKSUMS]
    (folder / CHECKSUMS).write_text(json.dumps(_crcs(folder, [path.relative_to(folder).as_posix() for path in files])))


def damaged_file(folder: Path) -> Path | None:
    """Return the first file that is missing or changed since `seal`, or None. An unsealed folder has none."""
    try:
        sums = dict(json.loads((folder / CHECKSUMS).read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        return folder / CHECKSUMS
    found = _crcs(folder, [name for name in sums if (folder / name).is_file()])
    return next((folder / name for name in sums if name not in found or found[name] != sums[name]), None)


def verify_checksums(folder: Path) -> None:
    """Raise a DamagedError if a file in the folder is missing or changed."""
    if path := damaged_file(folder):
        raise damaged(path)


def damaged(path: Path) -> DamagedError:
    """Return the error for a stored file that is missing or damaged."""
    return DamagedError(f"{path} is missing or damaged. Restore it, or run the job again to make its model anew.")


def _crcs(folder: Path, names: list[str]) -> dict[str, int]:
    with ThreadPoolExecutor(READERS) as pool:
        return dict(zip(names, pool.map(_crc, [folder / name for name in names]), strict=True))


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            crc = zlib.crc32(block, crc)
    return crc
