"""Models in MLflow's registry."""

from __future__ import annotations

import hashlib
import re
import shutil
import tempfile
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from em_dagster.core.errors import InputError
from em_dagster.resources.mlflow_client import open_client
from em_dagster.resources.tracking_process import uses_mlflow
from em_dagster.storage.atomic import linked
from em_dagster.storage.checksums import CHECKSUMS, damaged_file, seal
from em_dagster.storage.home import Home
from em_dagster.storage.model_settings import SETTINGS_FILE, settings_of, write_settings

MODEL_URI = re.compile(r"models:/(?P<name>\w+)(?:@(?P<alias>[\w-]+)|/(?P<version>\d+))")
ALIAS = "champion"
INSIDE = "data/model"  # where MLflow keeps the model's own files
LOADER = "em_dagster.resources.models"  # by name, since it imports the whole engine


@dataclass(frozen=True)
class Version:
    """The fields of MLflow's ModelVersion that are used here."""

    name: str
    version: str
    source: str
    run_id: str
    tags: dict[str, str]
    creation_timestamp: int

    @classmethod
    def of(cls, found: Any) -> Version:
        return cls(found.name, str(found.version), found.source, found.run_id, found.tags, found.creation_timestamp)


@dataclass(frozen=True)
class Registry:
    """The home's own model registry, or that of the tracking server at `uri`."""

    home: Home
    uri: str | None = None

    @staticmethod
    def names(job: str) -> tuple[str, ...]:
        """Return the names under which a job registers its models."""
        return job, f"{job}_encoder", f"{job}_cross_encoder"

    @cached_property
    def client(self) -> Any:
        return open_client(self.home.folder("mlflow"), self.uri)

    @uses_mlflow
    def open(self) -> None:
        """Make or check the store, and load all that MLflow needs to use it."""
        self.client.search_registered_models(max_results=1)

    @uses_mlflow
    def versions(self, name: str) -> list[Version]:
        """Return a model's versions, the newest first."""
        versions = map(Version.of, self.client.search_model_versions(f"name = '{name}'"))
        return sorted(versions, key=lambda found: -int(found.version))

    @uses_mlflow
    def aliases(self, name: str) -> dict[str, str]:
        found = self.client.search_registered_models(f"name = '{name}'")
        aliases = self.client.get_registered_model(name).aliases if found else {}
        return {alias: str(number) for alias, number in aliases.items()}

    @uses_mlflow
    def champion(self, name: str) -> str:
        """Return the champion's folder, which may be damaged, or an empty string if there is none yet."""
        return str(self._folder(self._version(f"models:/{name}@{ALIAS}"))) if ALIAS in self.aliases(name) else ""

    @uses_mlflow
    def promote(self, name: str, number: str) -> None:
        self.client.set_registered_model_alias(name, ALIAS, self._version(f"models:/{name}/{number}").version)

    def locate(self, model: str) -> str:
        """Return the folder of a models:/NAME@ALIAS or models:/NAME/VERSION. Other names pass through."""
        if not model.startswith("models:"):
            return model
        settings_of(folder := self._folder(self._version(model)))
        return str(folder)

    @uses_mlflow
    def owned(self, job: str, name: str) -> list[Version]:
        """Return the versions that the job's own runs registered, the newest first, without copies of them."""
        experiment = self.client.get_experiment_by_name(job)
        place = f"{experiment.artifact_location.rstrip('/')}/" if experiment else None
        return [each for each in self.versions(name) if place and each.source.startswith(place) and "key" in each.tags]

    @uses_mlflow
    def copies(self, found: Version) -> list[str]:
        """Return the other versions, of any model, that have their files in this one's folder."""
        queries = f"run_id = '{found.run_id}'", f"source_path = '{found.source}'"
        others = {
            (each.name, str(each.version)) for query in queries for each in self.client.search_model_versions(query)
        }
        sharing = [both for both in others if self.client.get_model_version_download_uri(*both) == found.source]
        return sorted(f"models:/{name}/{number}" for name, number in {*sharing} - {(found.name, found.version)})

    @uses_mlflow
    def find(self, job: str, name: str, key: str) -> str | None:
        """Return the job's undamaged version with this key, if it has one."""
        return next(
            (each.version for each in self.owned(job, name) if each.tags["key"] == key and self._is_whole(each)),
            None,
        )

    @uses_mlflow
    def register(self, run: str, name: str, key: str, folders: Mapping[str, Path], settings: dict[str, Any]) -> str:
        """Register the files of `folders`, each at its place, and return the version. A `key` is registered once."""
        client, info = self.client, self.client.get_run(run).info
        job = client.get_experiment(info.experiment_id).name
        owned = self.owned(job, name)
        if not owned and self.versions(name):
            raise InputError(f"The registry has a model {name} that is not this job's. Give the job another name.")
        if number := self.find(job, name, key):
            return number
        import mlflow.pyfunc

        place = f"{name}-{key}" if any(known.run_id == run for known in owned) else name
        source, settings = f"{info.artifact_uri}/{place}", dict(settings)
        signature = _signature(settings.pop("columns", {}))
        with tempfile.TemporaryDirectory(prefix=".", dir=self.home.own("cache")) as scratch:
            data, saved = Path(scratch, "model"), _local(source) or Path(scratch, "saved")
            data.mkdir()
            write_settings(data, settings)
            needs = [f"em-dagster=={version('em-dagster')}"]
            with warnings.catch_warnings(action="ignore"):  # that it has no example, which would be a user's record
                mlflow.pyfunc.save_model(saved, LOADER, str(data), pip_requirements=needs, signature=signature)
            for inner, folder in folders.items():
                skipped = shutil.ignore_patterns(SETTINGS_FILE, CHECKSUMS)
                shutil.copytree(
                    folder, saved / INSIDE / inner, ignore=skipped, copy_function=linked, dirs_exist_ok=True
                )
            seal(saved / INSIDE)
            if not _local(source):
                client.log_artifacts(run, str(saved), place)
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)
        return str(client.create_model_version(name, source, run, {"key": key, "kind": settings["kind"]}).version)

    @uses_mlflow
    def prune(self, job: str, name: str, keep: int, in_use: Collection[str]) -> None:
        """Delete all but the job's newest versions. One with an alias or a copy, or named in `in_use`, stays."""
        aliased = self.aliases(name).values()
        for old in self.owned(job, name)[keep:]:
            named = old.version in aliased or f"models:/{name}/{old.version}" in in_use
            if not named and not self.copies(old):
                self.delete(old)

    @uses_mlflow
    def delete(self, found: Version) -> None:
        """Delete a version with its files."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        self.client.delete_model_version(found.name, found.version)
        if folder := _local(found.source):
            shutil.rmtree(folder, ignore_errors=True)
        else:
            get_artifact_repository(found.source, self.client.tracking_uri).delete_artifacts()
            shutil.rmtree(self._download_folder(found.source), ignore_errors=True)

    @uses_mlflow
    def _folder(self, found: Version) -> Path:
        source = self.client.get_model_version_download_uri(found.name, found.version)
        saved = _local(source) or self._download_folder(source)
        if not saved.exists() and self.uri and not _local(source):
            with tempfile.TemporaryDirectory(prefix=".", dir=saved.parent) as folder:
                Path(self.client.download_artifacts(found.run_id, source.rpartition("/")[2], folder)).rename(saved)
        return saved / INSIDE

    def _is_whole(self, found: Version) -> bool:
        folder = self._folder(found)
        return (folder / SETTINGS_FILE).is_file() and not damaged_file(folder)

    @uses_mlflow
    def _version(self, model: str) -> Version:
        client, uri = self.client, MODEL_URI.fullmatch(model)
        from mlflow.exceptions import MlflowException

        if not uri:
            raise InputError(f"The model {model} should read models:/NAME@ALIAS or models:/NAME/VERSION.")
        try:
            if uri["alias"]:
                return Version.of(client.get_model_version_by_alias(uri["name"], uri["alias"]))
            return Version.of(client.get_model_version(uri["name"], uri["version"]))
        except MlflowException:
            names = ", ".join(known.name for known in client.search_registered_models()) or "no models"
            where = self.uri or self.home.root
            raise InputError(f"The model {model} is not in the registry of {where}, which has {names}.") from None

    def _download_folder(self, source: str) -> Path:
        return self.home.own("cache") / hashlib.sha256(f"{self.uri} {source}".encode()).hexdigest()[:24]


def _signature(columns: Mapping[str, bool]) -> Any:
    """Return a signature with each column in its usual letter cases, since MLflow drops any that it lacks."""
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, Schema

    spelled = {
        each: text for name, text in columns.items() for each in (name, name.lower(), name.upper(), name.title())
    }
    specs = [ColSpec("string" if text else AnyType(), name, required=False) for name, text in spelled.items() if name]
    return ModelSignature(Schema(specs)) if specs else None


def _local(uri: str) -> Path | None:
    parts = urlsplit(uri)
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None
