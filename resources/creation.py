"""Making a database's tables, so that a run that was killed midway does not leave it unusable."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock


@contextmanager
def creating(folder: Path) -> Iterator[bool]:
    """Yield whether the folder's SQLite databases have yet to be made, under a lock: two makers would crash one."""
    unfinished = folder / ".creating"
    with FileLock(folder / ".lock"):
        if unfinished.exists():
            for path in list(folder.rglob("*.db*")):
                path.unlink()
        if new := not any(folder.glob("*.db")) and not any(folder.glob("history/*.db")):
            unfinished.touch()
        yield new
        unfinished.unlink(missing_ok=True)
