"""A benchmark's files: in the user's data folder, or downloaded from pinned commits and checked."""

from __future__ import annotations

import csv
import os
from functools import cache
from importlib.resources import files
from pathlib import Path

from em_dagster.core.errors import InputError
from em_dagster.storage.home import Home

DATA_VARIABLE, MIRROR_VARIABLE = "EM_DAGSTER_DATA", "EM_DAGSTER_DATA_MIRROR"
GITHUB = "https://raw.githubusercontent.com"


@cache
def pinned(folder: str) -> list[dict[str, str]]:
    """Return the file, sha256 and address (repository, commit and path) of each download in the folder."""
    rows = csv.DictReader((files(__package__) / "files.tsv").read_text("utf-8").splitlines(), delimiter="\t")
    return [row for row in rows if row["file"].startswith(f"{folder}/")]


def data_root(home: Home) -> Path:
    named = os.environ.get(DATA_VARIABLE)
    return Path(named).expanduser().resolve() if named else home.folder("data")


def can_be_had(folder: str, home: Home) -> bool:
    return (data_root(home) / folder).is_dir() or bool(pinned(folder) and not os.environ.get(DATA_VARIABLE))


def fetched(folder: str, home: Home) -> Path:
    """Return the folder's path, with any missing file downloaded, unless the user has named a data folder."""
    import pooch

    root, mirror = data_root(home), os.environ.get(MIRROR_VARIABLE, GITHUB).rstrip("/")
    pooch.get_logger().setLevel("WARNING")
    for row in [] if os.environ.get(DATA_VARIABLE) else pinned(folder):
        path, url = root / row["file"], f"{mirror}/{row['address']}"
        try:
            pooch.retrieve(url, f"sha256:{row['sha256']}", path.name, path.parent)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{url} could not be downloaded whole ({' '.join(str(error).split())[:200]}). "
                f"Try again, or put the files under {folder} in a folder that {DATA_VARIABLE} names."
            ) from None
    return root / folder
