"""What a study is run on: a profile, and those of the catalogue's sets that can be had."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from em_dagster.core.errors import InputError
from em_dagster.storage.home import Home
from em_dagster.studies.catalogue import CATALOGUE
from em_dagster.studies.files import can_be_had, data_root, fetched
from em_dagster.studies.profile import Profile


@dataclass(frozen=True)
class Plan:
    """A profile in a home. `only` keeps the cells whose partition key has all of these pieces."""

    profile: Profile
    home: Home
    only: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        """The asset group, which also starts each asset's key."""
        return f"study_{self.profile.name}"

    @property
    def folder(self) -> Path:
        """Where the tables are written."""
        return self.home.folder("studies") / self.profile.name

    @cached_property
    def available(self) -> set[str]:
        """The sets that are here or can be downloaded."""
        return {name for name, entry in CATALOGUE.items() if can_be_had(entry.folder, self.home)}


def where_to_get(name: str, home: Home) -> str:
    """Return the message for a set that is missing."""
    entry = CATALOGUE[name]
    place = data_root(home) / entry.folder
    return f"{name} ({entry.title}) is not here. Get it from {entry.publisher}, and put its files in {place}."


def set_folder(name: str, home: Home) -> Path:
    """Return the folder of a set's files, after downloading any that are missing."""
    if not can_be_had(CATALOGUE[name].folder, home):
        raise InputError(where_to_get(name, home))
    return fetched(CATALOGUE[name].folder, home)
