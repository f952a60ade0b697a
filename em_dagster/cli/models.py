"""The commands on registered models."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from em_dagster.core.errors import InputError
from em_dagster.linker import Linker
from em_dagster.resources.registry import MODEL_URI, Registry, Version
from em_dagster.storage.model_settings import settings_of


def look_up(registry: Registry, uri: str, fields: Sequence[str], most: int) -> str:
    """Return the likeliest records for COLUMN=VALUE fields, as JSON."""
    if wrong := [field for field in fields if "=" not in field]:
        raise InputError(f"'{wrong[0]}' is not COLUMN=VALUE. Put quotes round a value with spaces.")
    row: dict[str, list[str]] = {}
    for column, _, value in (field.partition("=") for field in fields):
        row.setdefault(column, []).append(value)
    found = _linker(registry, uri).predict([row], most).drop(columns="row")
    return json.dumps(
        found.assign(record=found["record"].map(json.loads)).to_dict("records"), indent=2, ensure_ascii=False
    )


def explain_pair(registry: Registry, job: str, left_id: str, right_id: str) -> str:
    """Explain a pair by a model's URI, or by the model of a job's last run, whose outputs the user has."""
    uri = job if job.startswith("models:") else f"models:/{job}/{_versions(registry, job)[0].version}"
    return repr(_linker(registry, uri).explain(left_id, right_id))


def _linker(registry: Registry, uri: str) -> Linker:
    if not MODEL_URI.fullmatch(uri) or settings_of(folder := Path(registry.locate(uri)))["kind"] != "matcher":
        raise InputError(f"{uri} is not a job's model. Give models:/JOB@champion or models:/JOB/VERSION.")
    return Linker.load(folder)


def _versions(registry: Registry, name: str) -> list[Version]:
    if not MODEL_URI.fullmatch(f"models:/{name}/1") or not (versions := registry.versions(name)):
        raise InputError(f"No model is registered as {name}. Give the name of a job that has run.")
    return versions


def list_versions(registry: Registry, name: str, champion: int | None) -> str:
    versions = _versions(registry, name)
    if champion:
        registry.promote(name, str(champion))
    aliases = registry.aliases(name)
    return "\n".join(
        f"models:/{name}/{found.version}  {datetime.fromtimestamp(found.creation_timestamp / 1000):%Y-%m-%d %H:%M}"
        + "".join(f"  @{alias}" for alias, number in aliases.items() if number == found.version)
        for found in versions
    )
