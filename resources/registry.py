"""Models in MLflow's registry."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.errors import InputError
from em_dagster.resources import models
from em_dagster.resources.tracking import TrackedRun, open_client

MODEL_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>[^/]+)|/(?P<version>\d+))")
ALIAS = "champion"
INSIDE = "data/model"  # where MLflow keeps the model's own files


def log_checkpoint(run: TrackedRun, checkpoint: Checkpoint, name: str, settings: dict[str, Any]) -> None:
    """Log the curves. A checkpoint that won on validation is registered, once, and becomes the champion."""
    for objective, losses in checkpoint.losses.items():
        run.log_curve(f"{name}.{objective}.loss", losses)
        run.log_curve(f"{name}.{objective}.validation_mrr", checkpoint.scores[objective])
    if checkpoint.folder:
        folder = Path(checkpoint.folder)
        if new := register(run, name, folder, folder.parent.name, settings | {"base": checkpoint.base}):
            run.client.set_registered_model_alias(name, ALIAS, new)


def register(run: TrackedRun, name: str, folder: Path, key: str, settings: dict[str, Any]) -> str | None:
    """The new version that holds the folder's files, or None if `key` is registered already."""
    import mlflow.pyfunc

    client = run.client
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    if client.search_model_versions(f"name = '{name}' and tags.key = '{key}'"):
        return None
    source = f"{client.get_run(run.id).info.artifact_uri}/{name}"
    with tempfile.TemporaryDirectory() as scratch:
        data, saved = Path(scratch, "model"), _local(source)
        data.mkdir()
        (data / models.SETTINGS_FILE).write_text(json.dumps({"format": models.FORMAT_VERSION, **settings}, indent=1))
        needs = [f"em-dagster=={version('em-dagster')}"]
        mlflow.pyfunc.save_model(saved, loader_module=models.__name__, data_path=str(data), pip_requirements=needs)
    shutil.copytree(folder, saved / INSIDE, copy_function=_linked, dirs_exist_ok=True)
    return str(client.create_model_version(name, source, run.id, {"key": key, "kind": settings["kind"]}).version)


def _linked(source: str, target: str) -> None:
    """A checkpoint is hundreds of megabytes and never changes, so the two share their disk space where they can."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _local(uri: str) -> Path:
    return Path(url2pathname(urlsplit(uri).path))


def local_model(model: str, store: Path) -> str:
    """The folder of a models:/NAME@ALIAS or models:/NAME/VERSION in the home's registry. Other names pass through."""
    if not model.startswith("models:"):
        return model
    client, uri = open_client(store), MODEL_URI.fullmatch(model)
    from mlflow.exceptions import MlflowException

    if not uri:
        raise InputError(f"The model {model} should read models:/NAME@ALIAS or models:/NAME/VERSION.")
    try:
        if uri["alias"]:
            found = client.get_model_version_by_alias(uri["name"], uri["alias"])
        else:
            found = client.get_model_version(uri["name"], uri["version"])
    except MlflowException:
        names = ", ".join(known.name for known in client.search_registered_models()) or "no models"
        raise InputError(f"The model {model} is not in the registry in {store}, which has {names}.") from None
    folder = _local(found.source) / INSIDE
    models.settings_of(folder)
    return str(folder)
