"""The file beside a model's own that gives its format, its kind, and how to open it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from em_dagster.core.errors import DamagedError, InputError
from em_dagster.storage.checksums import damaged

FORMAT_VERSION = 2
SETTINGS_FILE = "em-dagster.json"


def settings_of(folder: Path) -> dict[str, Any]:
    """Read the settings file of a model's folder. A missing, damaged or newer one is an error."""
    try:
        settings = json.loads((folder / SETTINGS_FILE).read_bytes())
        newer = settings["format"] > FORMAT_VERSION
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedError(f"{folder} holds no em-dagster model. Restore it, or name another version.") from None
    except (ValueError, LookupError, TypeError):
        raise damaged(folder / SETTINGS_FILE) from None
    if newer:
        raise InputError(f"The model in {folder} was saved by a newer release. Upgrade em-dagster.")
    return dict(settings)


def write_settings(folder: Path, settings: dict[str, Any]) -> None:
    (folder / SETTINGS_FILE).write_text(json.dumps({"format": FORMAT_VERSION, **settings}))
