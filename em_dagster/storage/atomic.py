"""Replacing files so that a reader, or the run after a crash, finds each one whole."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path


def write_atomically(path: Path, text: str) -> None:
    """Write a text file atomically."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        Path(folder, path.name).write_text(text, "utf-8")
        Path(folder, path.name).replace(path)


def linked(source: str | Path, target: str | Path) -> None:
    """Copy a file as a hard link where that is possible. Stored files are large, and never change."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def move_into_place(moves: Mapping[Path, Path]) -> None:
    """Rename finished drafts over their targets, in order. All are flushed first, so the renames take an instant."""
    for draft in moves:
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
    for draft, target in moves.items():
        draft.replace(target)
