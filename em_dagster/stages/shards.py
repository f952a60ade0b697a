"""Splitting a step into several that different machines can run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from em_dagster.core.compiled import WHOLE
from em_dagster.stages.steps import Step


def sharded(part: Step, whole: Step, count: int) -> list[Step]:
    """`part` takes a `shard` of its rows as a slice, and `whole` takes the list of the parts after its own inputs.

    With one shard, they are one step.
    """
    own = len(whole.inputs)
    if count == 1:
        inputs = tuple(dict.fromkeys([*whole.inputs, *part.inputs]))

        def both(*values: Any) -> Any:
            given = dict(zip(inputs, values, strict=True))
            only = part.compute(*(given[name] for name in part.inputs), shard=WHOLE)
            return whole.compute(*(given[name] for name in whole.inputs), [only])

        return [
            replace(
                whole, inputs=inputs, compute=both, settings=lambda: (part.settings(), whole.settings()), gpu=part.gpu
            )
        ]
    parts = [
        replace(
            part,
            name=f"{part.name}_{at + 1}",
            description=f"{part.description} Shard {at + 1} of {count}.",
            compute=partial(part.compute, shard=slice(at, None, count)),
            settings=lambda: (part.settings(), count),
        )
        for at in range(count)
    ]
    inputs = (*whole.inputs, *(step.name for step in parts))
    return [*parts, replace(whole, inputs=inputs, compute=lambda *values: whole.compute(*values[:own], values[own:]))]


def merged_from_shards(step: Step, merge: Callable[[Any], Any], count: int) -> list[Step]:
    """For a step whose shards are values of its own kind."""
    return sharded(step, Step(step.name, step.description, step.shape, (), merge), count)
