"""The pieces of a study. Each is one partition of an asset."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any

import pandas as pd

from em_dagster.core.errors import InputError
from em_dagster.reading.parts import source_digest
from em_dagster.storage.home import Home
from em_dagster.studies.catalogue import CATALOGUE, Dataset
from em_dagster.studies.files import can_be_had, data_root, fetched
from em_dagster.studies.profile import Profile


@dataclass(frozen=True, eq=False)
class Part:
    """`compute` takes the values of `inputs` and gives a `kind`. `settings` gives all else that it depends on.

    An asset with no partitions has one part, with an empty key. `registered` says how to open a checkpoint.
    """

    group: str
    asset: str
    key: str
    compute: Callable[..., Any]
    inputs: tuple[Part, ...] = ()
    settings: Callable[[], object] = lambda: None
    kind: type = pd.DataFrame
    gpu: bool = False
    registered: dict[str, Any] = field(default_factory=dict)

    @property
    def path(self) -> tuple[str, ...]:
        return (self.group, self.asset, self.key) if self.key else (self.group, self.asset)


@dataclass(frozen=True)
class Plan:
    """Makes the parts of one profile. `only` keeps the cells whose key has all of these pieces."""

    profile: Profile
    home: Home
    only: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        return f"study_{self.profile.name}"

    def part(
        self,
        asset: str,
        key: Iterable[object],
        compute: Callable[..., Any],
        inputs: Iterable[Part],
        settings: object = None,
        **options: Any,
    ) -> Part:
        return Part(self.group, asset, ".".join(map(str, key)), compute, tuple(inputs), lambda: settings, **options)

    def present(self, sets: Iterable[str]) -> list[str]:
        return [name for name in sets if can_be_had(CATALOGUE[name].folder, self.home)]

    def remedy(self, name: str) -> str:
        entry = CATALOGUE[name]
        place = data_root(self.home) / entry.folder
        return f"{name} ({entry.title}) is not here. Get it from {entry.publisher}, and put its files in {place}."

    def raw(self, name: str) -> Part:
        def folder() -> Any:
            if not self.present([name]):
                raise InputError(self.remedy(name))
            return fetched(CATALOGUE[name].folder, self.home)

        def read() -> Dataset:
            return CATALOGUE[name].read(folder())

        return Part("catalogue", name, "", read, (), lambda: source_digest(folder()), Dataset)


def upstream_first(parts: Iterable[Part]) -> list[list[Part]]:
    """The parts and all that they need, once each, as a list for each asset."""
    seen: dict[tuple[str, ...], Part] = {}
    needs: dict[tuple[str, ...], dict[tuple[str, ...], None]] = {}
    waiting = list(parts)
    while waiting:
        part = waiting.pop()
        if seen.setdefault(part.path, part) is part:
            needs.setdefault(part.path[:2], {}).update(dict.fromkeys(earlier.path[:2] for earlier in part.inputs))
            waiting += part.inputs
    order = TopologicalSorter(needs).static_order()
    return [[seen[path] for path in sorted(seen) if path[:2] == asset] for asset in order]
