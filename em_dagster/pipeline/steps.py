"""One step of a job, and running a list of them."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

RECORDS = ("left_records", "right_records")
SECONDS = "seconds"  # an input that is no step: the time of each step upstream


@dataclass(frozen=True)
class Step:
    """`compute` takes the values of `inputs`, in order. `settings` gives all else that the value depends on.

    `shape` names the kind of value, by which it is checked, stored and shown.
    """

    name: str
    description: str
    shape: str
    inputs: tuple[str, ...]
    compute: Callable[..., Any]
    settings: Callable[[], object] = lambda: None
    gpu: bool = False


def run_steps(steps: Sequence[Step], last: str, **known: Any) -> dict[str, Any]:
    """The value of the step `last`, and of every step that it needs. Those that are `known` are not run."""
    by_name = {step.name: step for step in steps}
    values: dict[str, Any] = {SECONDS: {}, **known}

    def value(name: str) -> Any:
        if name not in values:
            inputs = [value(earlier) for earlier in by_name[name].inputs]
            started = time.monotonic()
            values[name] = by_name[name].compute(*inputs)
            values[SECONDS][name] = round(time.monotonic() - started, 2)
        return values[name]

    value(last)
    return values
