"""Models in MLflow's registry."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from em_dagster.errors import InputError
from em_dagster.home import Home
from em_dagster.model.contents import SETTINGS_FILE, settings_of, write_settings
from em_dagster.resources import models
from em_dagster.resources.tracking import open_client

MODEL_URI = re.compile(r"models:/(?P<name>\w+)(?:@(?P<alias>[\w-]+)|/(?P<version>\d+))")
ALIAS = "champion"
INSIDE = "data/model"  # where MLflow keeps the model's own files


@dataclass(frozen=True)
class Registry:
    """The home's own, or that of the tracking server at `uri`."""

    home: Home
    uri: str | None = None

    @cached_property
    def client(self) -> Any:
        return open_client(self.home.folder("mlflow"), self.uri)

    def versions(self, name: str) -> list[Any]:
        """The newest first."""
        return sorted(self.client.search_model_versions(f"name = '{name}'"), key=lambda found: -int(found.version))

    def aliases(self, name: str) -> dict[str, str]:
        found = self.client.search_registered_models(f"name = '{name}'")
        aliases = self.client.get_registered_model(name).aliases if found else {}
        return {alias: str(number) for alias, number in aliases.items()}

    def champion(self, name: str) -> str:
        """Its folder, or nothing if there is none yet."""
        return self.locate(f"models:/{name}@{ALIAS}") if ALIAS in self.aliases(name) else ""

    def promote(self, name: str, number: str) -> None:
        self.client.set_registered_model_alias(name, ALIAS, self._version(f"models:/{name}/{number}").version)

    def locate(self, model: str) -> str:
        """The folder of a models:/NAME@ALIAS or models:/NAME/VERSION. Other names pass through."""
        if not model.startswith("models:"):
            return model
        found = self._version(model)
        saved = _local(found.source) or self._download_folder(found)
        if not saved.exists() and self.uri:
            with tempfile.TemporaryDirectory(prefix=".", dir=saved.parent) as folder:
                Path(self.client.download_artifacts(found.run_id, found.name, folder)).rename(saved)
        settings_of(saved / INSIDE)
        return str(saved / INSIDE)

    def register(self, run: str, name: str, key: str, folders: Mapping[str, Path], settings: dict[str, Any]) -> str:
        """The version that holds the files of `folders`, each at its place. A `key` is registered once."""
        client = self.client
        for known in client.search_model_versions(f"name = '{name}' and tags.key = '{key}'"):
            return str(known.version)
        import mlflow.pyfunc

        source = f"{client.get_run(run).info.artifact_uri}/{name}"
        with tempfile.TemporaryDirectory(prefix=".", dir=self.home.own("cache")) as scratch:
            data, saved = Path(scratch, "model"), _local(source) or Path(scratch, "saved")
            data.mkdir()
            write_settings(data, settings)
            needs = [f"em-dagster=={version('em-dagster')}"]
            mlflow.pyfunc.save_model(saved, loader_module=models.__name__, data_path=str(data), pip_requirements=needs)
            for place, folder in folders.items():
                skipped = shutil.ignore_patterns(SETTINGS_FILE)
                shutil.copytree(
                    folder, saved / INSIDE / place, ignore=skipped, copy_function=_linked, dirs_exist_ok=True
                )
            if not _local(source):
                client.log_artifacts(run, str(saved), name)
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)
        return str(client.create_model_version(name, source, run, {"key": key, "kind": settings["kind"]}).version)

    def prune(self, name: str, keep: int, in_use: Collection[str]) -> None:
        """Delete all but the newest versions, with their files. One with an alias, or named in `in_use`, stays."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        aliased = self.aliases(name).values()
        for old in self.versions(name)[keep:]:
            if str(old.version) not in aliased and f"models:/{name}/{old.version}" not in in_use:
                self.client.delete_model_version(name, old.version)
                get_artifact_repository(old.source, self.client.tracking_uri).delete_artifacts()
                shutil.rmtree(self._download_folder(old), ignore_errors=True)

    def _version(self, model: str) -> Any:
        client, uri = self.client, MODEL_URI.fullmatch(model)
        from mlflow.exceptions import MlflowException

        if not uri:
            raise InputError(f"The model {model} should read models:/NAME@ALIAS or models:/NAME/VERSION.")
        try:
            if uri["alias"]:
                return client.get_model_version_by_alias(uri["name"], uri["alias"])
            return client.get_model_version(uri["name"], uri["version"])
        except MlflowException:
            names = ", ".join(known.name for known in client.search_registered_models()) or "no models"
            where = self.uri or self.home.root
            raise InputError(f"The model {model} is not in the registry of {where}, which has {names}.") from None

    def _download_folder(self, found: Any) -> Path:
        return self.home.own("cache") / hashlib.sha256(f"{self.uri} {found.source}".encode()).hexdigest()[:24]


def _linked(source: str, target: str) -> None:
    """A model's files are large and never change, so the two share their disk space where they can."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _local(uri: str) -> Path | None:
    parts = urlsplit(uri)
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None
