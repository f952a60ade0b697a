"""One step of a job, what steps know of the world outside, and running a list of them."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from em_dagster.core.errors import InputError
from em_dagster.storage.home import Home

RECORDS = ("left_records", "right_records")
SECONDS = "seconds"  # an input that is no step: the time of each step upstream


@dataclass(frozen=True)
class Step:
    """`compute` takes the values of `inputs`, in order. `settings` gives all else that the value depends on.

    `shape` names the kind of value, by which it is checked, stored and shown. A step that reads what cannot be hashed
    beforehand, such as a database, has a `digest` of its value, and always runs.
    """

    name: str
    description: str
    shape: str
    inputs: tuple[str, ...]
    compute: Callable[..., Any]
    settings: Callable[[], object] = lambda: None
    gpu: bool = False
    digest: Callable[[Any], object] | None = None
    after: tuple[str, ...] = ()  # steps that must succeed first, though their values are not needed


def _unregistered(model: str) -> str:
    if model.startswith("models:"):
        raise InputError(f"{model} is in MLflow, which this call does not use. Run the job with em-dagster run.")
    return model


@dataclass(frozen=True)
class Context:
    """The defaults are those of a job with no past: the Python call's."""

    home: Home
    locate: Callable[[str], str] = _unregistered  # from a model's name in a job to its name on the hub or its folder
    model: Callable[[], str] = str  # the folder of the model to reuse, if there is one
    pinned: bool = False
    retrain: bool = False
    release: str = ""
    ledger: Path | None = None  # of the cluster ids
    shards: int = 1  # steps into which embedding, search and comparison are each split


def on_first_inputs(make: Callable[..., Any], count: int, method: Callable[..., Any]) -> Callable[..., Any]:
    """A step's function that makes an object of its first inputs, and calls its method with the others."""
    return lambda *inputs, **more: method(make(*inputs[:count]), *inputs[count:], **more)


def nearest_upstream(steps: Sequence[Step]) -> dict[str, list[str]]:
    """What each step must wait for, less what those wait for themselves. All of the edges would be unreadable."""
    direct = {step.name: {*step.inputs, *step.after} - {SECONDS} for step in steps}
    further: dict[str, set[str]] = {}
    for name in TopologicalSorter(direct).static_order():
        further[name] = {far for near in direct[name] for far in direct[near] | further[near]}
    return {name: sorted(direct[name] - further[name]) for name in direct}


def run_steps(steps: Sequence[Step], last: str, **known: Any) -> dict[str, Any]:
    """The value of the step `last`, and of every step that it needs. Those that are `known` are not run."""
    by_name = {step.name: step for step in steps}
    values: dict[str, Any] = {SECONDS: {}, **known}

    def value(name: str) -> Any:
        if name not in values:
            inputs = [value(previous) for previous in by_name[name].inputs]
            started = time.monotonic()
            values[name] = by_name[name].compute(*inputs)
            values[SECONDS][name] = round(time.monotonic() - started, 2)
        return values[name]

    value(last)
    return values
