"""Running a command's calls to MLflow in a second process.

MLflow takes as long to import as Dagster and the engine together, and two processes can import at the same time.
"""

import gc
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import wraps
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from em_dagster.core.errors import InputError
from em_dagster.resources.messages import receive, send

P = ParamSpec("P")
T = TypeVar("T")
COLLECT_AFTER = 100_000  # new objects; at Python's 700, collections take a fifth of the time of the imports


class _Process:
    """The second process. It answers one call at a time, in order, and ends when this one does."""

    def __init__(self) -> None:
        line = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        self._process: Any = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.calls = ThreadPoolExecutor(1)  # so that Ctrl-C cannot part a call from its answer
        self._used = False

    def ask(self, function: Callable[..., T], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> T:
        self._used = True
        try:
            send((function, arguments, keywords), self._process.stdin)
            answer, error = receive(self._process.stdout)
        except (BrokenPipeError, EOFError):
            raise InputError("The process that talks to MLflow was killed. Run the command again.") from None
        if error:
            raise error
        return answer

    def end(self) -> None:
        self.calls.shutdown(cancel_futures=True)
        with suppress(BrokenPipeError), self._process:  # unused, it may still be importing, and need not finish
            send(None, self._process.stdin) if self._used else self._process.kill()


_running: list[_Process] = []


@contextmanager
def tracking_process() -> Iterator[None]:
    """Within the block, `uses_mlflow` functions run in a second process, unless this one has MLflow already."""
    if "mlflow" in sys.modules:
        yield
        return
    _running.append(_Process())
    try:
        yield
    finally:
        _running.pop().end()


def in_advance(function: Callable[..., object], *arguments: object) -> None:
    """Start a call in the second process, if there is one. Its result is dropped: a later call meets any error."""
    if _running:
        _running[-1].calls.submit(_running[-1].ask, function, arguments, {})


def uses_mlflow(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function that imports MLflow. It must take and return only what `send` can write."""

    @wraps(function)
    def placed(*arguments: P.args, **keywords: P.kwargs) -> T:
        if not _running:
            return function(*arguments, **keywords)
        return _running[-1].calls.submit(_running[-1].ask, placed, arguments, keywords).result()

    return placed


def serve() -> None:
    """Answer the calls that come on standard input."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # an interrupted command still has its run to end
    gc.set_threshold(COLLECT_AFTER)
    answers, calls = os.fdopen(os.dup(1), "wb"), SimpleQueue[Any]()
    os.dup2(2, 1)  # what a library prints is no answer
    threading.Thread(target=_listen, args=(calls,), daemon=True).start()
    from em_dagster.resources.mlflow_client import import_mlflow

    import_mlflow()
    for function, arguments, keywords in iter(calls.get, None):
        try:
            send((function(*arguments, **keywords), None), answers)
        except Exception as error:
            send((None, error), answers)
        gc.freeze()


def _listen(calls: SimpleQueue[Any]) -> None:
    """Pass the calls on. If the command is killed, this process ends at once too, even within a call."""
    try:
        while call := receive(sys.stdin.buffer):
            calls.put(call)
    except BaseException:
        os._exit(1)
    calls.put(None)
