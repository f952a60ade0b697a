"""Progress bars on standard error. They show only in a terminal, and leave nothing behind."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
STEPS_VARIABLE = "EM_DAGSTER_STEPS_FILE"  # where a run notes each step, for the program that started it


@cache
def _bars() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)


@contextmanager
def working(what: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Show a progress bar while the block runs, and yield the function that advances it."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda: None
        return
    (bars := _bars()).start()
    task = bars.add_task(what, total=total)
    try:
        yield lambda: bars.advance(task)
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


def progress(items: Sequence[T], what: str) -> Iterator[T]:
    """Yield the items while showing a progress bar."""
    with working(what, len(items)) as advance:
        for item in items:
            yield item
            advance()


def note_step(what: str, steps: int) -> None:
    """Note that one of this many steps has begun, if a program is following the run."""
    if path := os.environ.get(STEPS_VARIABLE):
        with Path(path).open("a") as file:
            file.write(f"{steps} {what}\n")
