"""Writing to the output folder: each file whole, and never over one that em-dagster did not write."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from em_dagster.core.compiled import in_threads
from em_dagster.core.errors import InputError
from em_dagster.core.files import content_digest
from em_dagster.storage.atomic import move_into_place

RECEIPT = ".em-dagster-outputs"  # the hashes of the files that the product wrote here
LINE = re.compile(r"([0-9a-f]{64})  (.+)\n")


def _receipt(out: Path) -> str:
    return (out / RECEIPT).read_text(errors="replace") if (out / RECEIPT).is_file() else ""


def _ours(out: Path) -> dict[str, str]:
    """Return the name and hash of each file that is still as em-dagster wrote it."""
    written = LINE.findall(_receipt(out))
    present = {path.name: path for path in out.iterdir() if path.is_file()} if written else {}
    found = _digests({present[name] for _, name in written if name in present})
    return {name: hashed for hashed, name in written if found.get(name) == hashed}


def _digests(paths: Collection[Path]) -> dict[str, str]:
    return dict(in_threads(lambda path: (path.name, content_digest(path)), paths))


def check_free(out: Path, names: Collection[str]) -> dict[str, str]:
    """Raise InputError if writing `names` would replace a user's file. Returns the hashes of em-dagster's own."""
    blocker = next((path for path in (out, *out.parents) if path.is_file()), None)
    if blocker:
        raise InputError(f"{blocker} is a file. Give --out a folder.")
    ours = _ours(out)
    for name in names:
        if os.path.lexists(out / name) and name not in ours:
            if (out / RECEIPT).is_file() and not re.fullmatch(f"({LINE.pattern})+", _receipt(out)):
                raise InputError(
                    f"{out / RECEIPT} is damaged, so the last run's files cannot be told from yours. "
                    "Delete it and those files, or change --out. No cluster id is lost by that."
                )
            raise InputError(
                f"{out / name} was not written by em-dagster, or was edited since. Move it, or change --out."
            )
    return ours


@contextmanager
def staged(out: Path, beside: Mapping[Path, Path]) -> Iterator[Path]:
    """Yield a folder to write into. On success, its files and the drafts `beside` replace the last run's."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / f"{RECEIPT}.lock"), ExitStack() as cleanup:
            stage = out / f"{RECEIPT}.new"
            shutil.rmtree(stage, ignore_errors=True)  # what a killed run left
            stage.mkdir()
            cleanup.callback(shutil.rmtree, stage, ignore_errors=True)
            yield stage
            new = _digests([*stage.iterdir()])
            old = check_free(out, new)
            # The receipt covers both runs, so that a crash among the renames leaves no file unclaimed.
            (stage / RECEIPT).write_text("".join(f"{h}  {n}\n" for n, h in sorted({*old.items(), *new.items()})))
            moves = {stage / name: out / name for name in (RECEIPT, *new)}
            move_into_place(moves | dict(beside))
            for name in old.keys() - new.keys():
                (out / name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Could not write to {out}: {error.strerror or error}. Make room, close its files, or change --out."
        ) from None
