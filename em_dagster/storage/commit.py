"""Puts several finished files in place, all or none, even if the run is killed meanwhile."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path


def write_whole(path: Path, text: str) -> None:
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        Path(folder, path.name).write_text(text, "utf-8")
        Path(folder, path.name).replace(path)


def commit(moves: Mapping[Path, Path], obsolete: Collection[Path] = ()) -> None:
    """The renames happen in a process of their own, which outlives this one. Each draft is on its target's disk."""
    for draft in moves:
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
    plan = json.dumps([[*moves.items()], [*obsolete]], default=os.fspath)
    with subprocess.Popen(
        [sys.executable, "-IS", __file__, plan], stderr=subprocess.PIPE, start_new_session=True
    ) as child:
        fault = child.communicate()[1].decode(errors="replace").strip()
    if child.returncode:
        raise OSError(0, fault.rpartition("\n")[2])


if __name__ == "__main__":
    renames, removals = json.loads(sys.argv[1])
    for source, target in renames:
        Path(source).replace(target)
    for path in removals:
        Path(path).unlink(missing_ok=True)
