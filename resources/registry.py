"""Tuned encoders in MLflow's model registry."""

from __future__ import annotations

import re
import tempfile
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from em_dagster.encoders.pretrained import BiEncoder
from em_dagster.encoders.tuning import Checkpoint
from em_dagster.errors import InputError
from em_dagster.resources.tracking import TrackedRun, open_client

MODEL_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>[^/]+)|/(?P<version>\d+))")
ALIAS = "champion"
FORMAT_VERSION = 1
INSIDE = "model.sentence_transformer"  # where MLflow's flavour keeps the model's own files


def log_checkpoint(run: TrackedRun, checkpoint: Checkpoint, name: str) -> None:
    """Log the curves. A checkpoint that won on validation is registered, once, and becomes the champion."""
    run.log_curve("fine_tune.loss", checkpoint.history.losses)
    run.log_curve("fine_tune.validation_mrr", checkpoint.history.scores)
    if not checkpoint.folder:
        return
    client, key = run.client, Path(checkpoint.folder).parent.name
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    found = client.search_model_versions(f"name = '{name}' and tags.checkpoint = '{key}'")
    if not found:
        import mlflow.sentence_transformers

        needs = [f"{package}=={version(package).partition('+')[0]}" for package in ("sentence-transformers", "torch")]
        with tempfile.TemporaryDirectory() as folder:
            saved = str(Path(folder, "encoder"))
            mlflow.sentence_transformers.save_model(BiEncoder(checkpoint.folder).model, saved, pip_requirements=needs)
            client.log_artifacts(run.id, folder)
        source = f"{client.get_run(run.id).info.artifact_uri}/encoder"
        tags = {"checkpoint": key, "base": checkpoint.base, "format": FORMAT_VERSION}
        client.set_registered_model_alias(name, ALIAS, client.create_model_version(name, source, run.id, tags).version)


def local_model(encoder: str, store: Path) -> str:
    """The folder of a models:/NAME@ALIAS or models:/NAME/VERSION in the home's registry. Other names pass through."""
    if not encoder.startswith("models:"):
        return encoder
    client, uri = open_client(store), MODEL_URI.fullmatch(encoder)
    from mlflow.exceptions import MlflowException

    if not uri:
        raise InputError(f"The encoder {encoder} should read models:/NAME@ALIAS or models:/NAME/VERSION.")
    try:
        if uri["alias"]:
            found = client.get_model_version_by_alias(uri["name"], uri["alias"])
        else:
            found = client.get_model_version(uri["name"], uri["version"])
    except MlflowException:
        names = ", ".join(model.name for model in client.search_registered_models()) or "no models"
        raise InputError(f"The encoder {encoder} is not in the registry in {store}, which has {names}.") from None
    if int(found.tags.get("format", FORMAT_VERSION)) > FORMAT_VERSION:
        raise InputError(f"The encoder {encoder} was saved by a newer release. Upgrade em-dagster.")
    return str(Path(url2pathname(urlsplit(found.source).path), INSIDE))
