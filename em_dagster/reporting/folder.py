"""Putting files in the output folder: each whole, and never over one that the product did not write."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from em_dagster.errors import InputError
from em_dagster.reading.files import content_digest

RECEIPT = ".em-dagster-outputs"  # the hashes of the files that the product wrote here


def _ours(out: Path) -> dict[str, str]:
    """The files that are still as the product wrote them, with their hashes."""
    receipt = out / RECEIPT
    written = [line.split("  ", 1) for line in receipt.read_text().splitlines()] if receipt.is_file() else []
    present = {path.name: path for path in out.iterdir() if path.is_file()} if written else {}
    return {name: hashed for hashed, name in written if name in present and content_digest(present[name]) == hashed}


def check_free(out: Path, names: Collection[str]) -> None:
    blocker = next((path for path in (out, *out.parents) if path.is_file()), None)
    if blocker:
        raise InputError(f"{blocker} is a file. Give --out a folder.")
    ours = _ours(out)
    for name in names:
        if (out / name).exists() and name not in ours:
            raise InputError(
                f"{out / name} was not written by em-dagster, or was edited since. Move it, or change --out."
            )


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """A folder to write into. Its files replace the last run's only when all of them are complete."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=out) as name:
            stage = Path(name)
            yield stage
            new = {path.name: content_digest(path) for path in stage.iterdir()}
            with FileLock(out / f"{RECEIPT}.lock"):
                check_free(out, new)
                old = _ours(out)
                # The receipt covers both runs first, so that a crash from here on leaves nothing unclaimed.
                (stage / RECEIPT).write_text("".join(f"{h}  {n}\n" for n, h in sorted({*old.items(), *new.items()})))
                for file in (RECEIPT, *new):
                    (stage / file).replace(out / file)
                for file in old.keys() - new.keys():
                    (out / file).unlink()
    except OSError as error:
        raise InputError(
            f"Could not write to {out}: {error.strerror}. Make room, close its files, or change --out."
        ) from None
