"""Running a command's calls to MLflow in a second process.

MLflow takes as long to import as Dagster and the engine together, and two processes can import at the same time.
"""

import gc
import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import wraps
from queue import SimpleQueue
from typing import IO, Any, ParamSpec, TypeVar

from em_dagster.core.errors import InputError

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
            _send((function, arguments, keywords), self._process.stdin)
            answer, error = pickle.load(self._process.stdout)
        except (BrokenPipeError, EOFError):
            raise InputError("The process that talks to MLflow was killed. Run the command again.") from None
        if error:
            raise error
        return answer

    def end(self) -> None:
        self.calls.shutdown(cancel_futures=True)
        with suppress(BrokenPipeError), self._process:  # unused, it may still be importing, and need not finish
            _send(None, self._process.stdin) if self._used else self._process.kill()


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


def in_advance(function: Callable[[], object]) -> None:
    """Start a call in the second process, if there is one. Its result is dropped: a later call meets any error."""
    if _running:
        _running[-1].calls.submit(_running[-1].ask, function, (), {})


def uses_mlflow(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function that imports MLflow. It must take and return plain values, none of MLflow's classes."""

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
            _send((function(*arguments, **keywords), None), answers)
        except Exception as error:
            _send((None, _portable(error)), answers)
        gc.freeze()


def _listen(calls: SimpleQueue[Any]) -> None:
    """Pass the calls on. If the command is killed, this process ends at once too, even within a call."""
    try:
        while call := pickle.load(sys.stdin.buffer):
            calls.put(call)
    except BaseException:
        os._exit(1)
    calls.put(None)


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _portable(error: Exception) -> BaseException:
    """Return the error, or its cause, as one that the command can raise without importing MLflow."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, InputError | OSError | sqlite3.DatabaseError):
        cause = cause.__cause__
    if isinstance(cause, OSError) and type(cause).__module__ != "builtins":
        return OSError(str(cause))
    portable = cause or RuntimeError(f"{type(error).__name__}: {error}")
    portable.add_note("".join(traceback.format_exception(error)))
    return portable
