"""Calls, answers and errors as lines of JSON, between a command and its tracking process. Nothing is pickled."""

import json
import sqlite3
import traceback
from dataclasses import fields, is_dataclass
from functools import cache
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import IO, Any

from em_dagster.core.errors import DamagedError, InputError

KIND = "\0kind"  # no key of the user's starts with a NUL
ERRORS = (DamagedError, InputError, OSError, sqlite3.DatabaseError)  # those that a command words for the user


def send(message: object, pipe: IO[bytes]) -> None:
    """Write JSON's own values, paths, sets, errors, and this package's functions and frozen dataclasses."""
    pipe.write(f"{_dumped(message)}\n".encode())
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    """Read one message. Raise EOFError if the other end has gone."""
    if not (line := pipe.readline()).endswith(b"\n"):
        raise EOFError
    return _loaded(line.decode())


def _dumped(value: object) -> str:
    return json.dumps(value, default=_encoded)


def _loaded(text: str) -> Any:
    return json.loads(text, object_hook=lambda held: _decoded(*held[KIND]) if KIND in held else held)


def _encoded(value: Any) -> object:
    if isinstance(value, set):
        return list(value)
    if isinstance(value, Path):
        return {KIND: ["path", str(value)]}
    if isinstance(value, Exception):
        return {KIND: ["error", *_cause(value), "".join(traceback.format_exception(value))]}
    if is_dataclass(value):
        return {KIND: ["object", _name(type(value)), _dumped([getattr(value, each.name) for each in fields(value)])]}
    return {KIND: ["function", _name(value)]}


def _decoded(kind: str, *held: Any) -> Any:
    if kind == "error":
        place, arguments, trace = held
        error = (*ERRORS, RuntimeError)[place](*arguments)
        error.add_note(trace)
        return error
    return Path(*held) if kind == "path" else _named(*held) if kind == "function" else _object(*held)


def _cause(error: Exception) -> tuple[int, list[object]]:
    """Return the place among ERRORS of the error or its cause, and its arguments. Any other comes after them."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ERRORS):
        cause = cause.__cause__
    if cause is None:
        return len(ERRORS), [f"{type(error).__name__}: {error}"]
    place = next(at for at, kind in enumerate(ERRORS) if isinstance(cause, kind))
    if isinstance(cause, OSError) and cause.errno:
        return place, [cause.errno, cause.strerror, *filter(None, [cause.filename])]
    return place, [str(cause)]


def _name(named: Any) -> str:
    return f"{named.__module__.removeprefix('em_dagster.')}:{named.__qualname__}"


def _named(name: str) -> Any:
    module, _, inside = name.partition(":")
    return attrgetter(inside)(import_module(f"em_dagster.{module}"))


@cache
def _object(name: str, values: str) -> Any:
    """Equal objects are one, so that a registry opens its store only once."""
    return _named(name)(*_loaded(values))
