"""Reading a file, gzipped or not, as bytes or text."""

from __future__ import annotations

import gzip
import hashlib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from em_dagster.core.errors import InputError
from em_dagster.core.limits import check_unpacked

BLOCK = 2**24  # bytes read at a time


def kind(path: Path) -> str:
    """Return the extension that gives a file's format: `.nt` for both x.nt and X.NT.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for binary reading, and decompress it if it ends in .gz. Any failure is an InputError."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            if isinstance(stream, gzip.GzipFile):
                check_unpacks(path, [cast(IO[bytes], stream)])
                stream.seek(0)
            yield cast(IO[bytes], stream)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Copy or compress it again.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Check the path.") from None


def check_unpacks(path: Path, streams: Iterable[IO[bytes]]) -> None:
    """Refuse a compressed file that unpacks to too much. Its streams are read through, as a header may understate."""
    packed, unpacked = path.stat().st_size, 0
    for stream in streams:
        while block := stream.read(BLOCK):
            check_unpacked(path, packed, unpacked := unpacked + len(block))


def content_digest(path: Path) -> str:
    """Return the SHA-256 of a file's bytes."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return a file's text without its byte-order mark. The encoding is detected unless it is given."""
    with opened(path) as stream:
        data = stream.read()
    if not data:
        return ""
    import chardet  # slow to load, and many commands read no text

    encoding = encoding or chardet.detect(data, max_bytes=len(data))["encoding"]
    if encoding is None:
        raise InputError(f"{path} does not look like text. Check its format, or name its encoding with --encoding.")
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"There is no encoding '{encoding}'. Give --encoding a name like utf-8 or cp1252.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not valid {encoding}. Name the encoding with --encoding.") from None
