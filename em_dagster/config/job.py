"""A job: its settings, its sources and outputs, and when and where it runs."""

from __future__ import annotations

import hashlib
import keyword
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, field_validator, model_validator

from em_dagster.config.cluster import Cluster
from em_dagster.config.databases import Destination, Place, Table
from em_dagster.config.settings import Settings
from em_dagster.config.triggers import Schedule, Watch
from em_dagster.core.errors import InputError

FORMAT_VERSION = 1
RESERVED = re.compile(
    r"context|conf|config|meta|dict|(input_|output_)?arg_dict|int|str|float|bool|input|output|type|__.*"
    r"|catalogue|study_.*"
)
T = TypeVar("T")


class Job(Settings):
    """A job's settings together with its sources, its outputs, and when and where it runs."""

    version: Literal[1] = 1
    name: str = Field(default="", pattern=r"^[A-Za-z0-9_]{0,80}$")
    left: Place | None = None
    right: Place | None = None
    sources: tuple[Place, ...] | dict[str, Place] = ()
    out: Path
    labels: Place | None = None
    truth: Place | None = None
    write_to: Destination | None = None
    schedule: Schedule | None = None
    watch: Watch | None = None
    allow_shrinking: bool = False
    model: str | None = Field(default=None, pattern=r"^models:/")
    retrain: bool = False
    keep_versions: int = Field(default=5, ge=1)
    tracking_uri: str | None = Field(default=None, pattern=r"^https?://[^@?]+$")
    cluster: Cluster | None = None

    @field_validator("sources", mode="before")
    @classmethod
    def _one_source_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str | Path) or (isinstance(value, dict) and "url" in value) else value

    @field_validator("watch", mode="before")
    @classmethod
    def _on_or_off(cls, spec: Any) -> Any:
        return {} if spec is True else None if spec is False else spec

    @model_validator(mode="after")
    def _consistent_job(self) -> Self:
        if [bool(self.left), bool(self.right)] != [not self.sources] * 2:
            raise ValueError("give left and right to match them, or sources to deduplicate")
        if self.model and self.retrain:
            raise ValueError("a job that names its model cannot retrain")
        if self.cluster and not self.tracking_uri:
            raise ValueError("a cluster needs tracking_uri, an MLflow server that all its machines reach")
        if self.watch and not self.files:
            raise ValueError("watch follows files, and this job has none. Use schedule")
        self.check_kind(dedupe=bool(self.sources))
        return self

    @property
    def inputs(self) -> dict[str, Path | Table]:
        """The sources by name."""
        return {"left": self.left, "right": self.right} if self.left and self.right else named_sources(self.sources)

    @property
    def models(self) -> list[str]:
        """The job's model, encoder and judge names, any of which may refer to a registered model."""
        return [self.model or "", self.encoder, self.judge.name if self.judge else ""]

    @property
    def files(self) -> list[Path]:
        """The paths of all the job's inputs that are files or folders."""
        given = [*self.inputs.values(), self.labels, self.truth, self.left_vectors, self.right_vectors]
        return [path for path in given if isinstance(path, Path)]

    @field_validator("name", mode="before")
    @classmethod
    def _as_asset_key(cls, name: Any) -> Any:
        return re.sub(r"[- ]", "_", name) if isinstance(name, str) else name

    @field_validator("name")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if keyword.iskeyword(name) or RESERVED.fullmatch(name):
            raise ValueError(f"Dagster or the studies reserve the name '{name}'; choose another")
        return name

    @model_validator(mode="before")
    @classmethod
    def _supported_version(cls, values: Any) -> Any:
        version = values.get("version") if isinstance(values, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError(f"it has version {version}, and this release reads {FORMAT_VERSION}; upgrade em-dagster")
        return values

    def anchored(self, folder: Path) -> Job:
        """Return the job with absolute paths and a name, so that it means the same from any folder."""

        def absolute(value: Any) -> Any:
            if isinstance(value, Path):
                return (folder / value.expanduser()).resolve()
            return value.anchored(folder) if isinstance(value, Table | Destination) else value

        paths = {key: absolute(value) for key, value in self if isinstance(value, Path | Table | Destination)}
        paths["sources"] = {name: absolute(source) for name, source in self.inputs.items()} if self.sources else ()
        inputs = self.but(**paths).inputs.values()
        stems = [re.sub(r"[^a-z0-9]+", "_", _stem(source).lower())[:24] for source in inputs][:2]
        listed = b"\0".join(bytes(each) if isinstance(each, Path) else repr(each).encode() for each in inputs)
        digest = hashlib.sha256(b"dedupe" * bool(self.sources) + listed).hexdigest()[:8]

        def model(name: str) -> str:
            local = folder / Path(name).expanduser()
            return str(local.resolve()) if name not in ("auto", "none") and local.is_dir() else name

        recipe = self.llm2vec and self.llm2vec.but(adapters=tuple(map(model, self.llm2vec.adapters)))
        judge = self.judge
        if judge and judge.local:
            judge = judge.but(local=model(judge.local))
        elif judge and judge.cross_encoder:
            judge = judge.but(cross_encoder=judge.cross_encoder.but(model=model(judge.cross_encoder.model)))
        name = self.name or re.sub(r"^(study_|__)", r"job_\1", "_".join([*stems, digest]))
        return self.but(**paths, name=name, encoder=model(self.encoder), llm2vec=recipe, judge=judge)


def _stem(source: object) -> str:
    return (
        source.name.split(".")[0] if isinstance(source, Path) else source.stem if isinstance(source, Table) else "rows"
    )


def named_sources(sources: Sequence[T] | Mapping[str, T]) -> dict[str, T]:
    """Name a dedupe job's sources after their files or tables. Equal names get -2, -3 and so on."""
    if not sources:
        raise InputError("There is no source to deduplicate. Give at least one.")
    if isinstance(sources, Mapping):
        return dict(sources)
    stems = [*map(_stem, sources)]
    occurrences = [stems[: at + 1].count(stem) for at, stem in enumerate(stems)]
    named = {
        stem if occurrence == 1 else f"{stem}-{occurrence}": source
        for stem, occurrence, source in zip(stems, occurrences, sources, strict=True)
    }
    if len(named) < len(sources):
        raise InputError(f"The sources' names ({', '.join(stems)}) clash. Give sources as a mapping from names.")
    return named


def load_job(path: Path) -> Job:
    """Read a job file. Its relative paths start from its own folder."""
    return Job.from_yaml(path).anchored(path.parent)
