"""Progress bars on standard error. They show only in a terminal, and leave nothing behind."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

T = TypeVar("T")
_console = Console(stderr=True)
_columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
_bars = Progress(*_columns, console=_console, transient=True, disable=not _console.is_terminal, refresh_per_second=4)


@contextmanager
def working(what: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Show a progress bar while the block runs, and yield the function that advances it."""
    if _bars.disable:
        yield lambda: None
        return
    _bars.start()
    task = _bars.add_task(what, total=total)
    try:
        yield lambda: _bars.advance(task)
    finally:
        _bars.remove_task(task)
        if not _bars.tasks:
            _bars.stop()


def progress(items: Sequence[T], what: str) -> Iterator[T]:
    """Yield the items while showing a progress bar."""
    with working(what, len(items)) as advance:
        for item in items:
            yield item
            advance()
