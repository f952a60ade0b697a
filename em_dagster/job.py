"""The job spec. Flags, YAML files and Python calls all fill these same models."""

from __future__ import annotations

import hashlib
import keyword
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from em_dagster.adjudication.options import Judging, Segmenting
from em_dagster.options import Embedding, FineTuning, LLM2Vec, Reading, Sdea, Spec, Walks

FORMAT_VERSION = 1
Cardinality = Literal["one-to-one", "many-to-one", "one-to-many", "many-to-many"]
RESERVED = re.compile(
    r"context|conf|config|meta|dict|(input_|output_)?arg_dict|int|str|float|bool|input|output|type|__.*"
)
Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")


class Settings(Spec):
    """Everything about a job but its files."""

    id: str | None = None
    left_id: str | None = None
    right_id: str | None = None
    left_type: str | None = None
    right_type: str | None = None
    left_sheet: str | None = None
    right_sheet: str | None = None
    type: str | None = None
    ignore: tuple[str, ...] = ()
    encoding: str | None = None
    cardinality: Literal["auto"] | Cardinality = "auto"
    encoder: str = "auto"
    embed_limit: int | None = Field(default=None, ge=0)
    llm2vec: LLM2Vec | None = None
    scheme: Literal["auto", "values", "fixed", "random", "valid", "plain", "span", "json", "walks"] = "values"
    walks: Walks = Walks()
    fine_tune: FineTuning | None = None
    sdea: Sdea | None = None
    left_vectors: Path | None = None
    right_vectors: Path | None = None
    segmenter: Segmenting = Segmenting()
    judge: Judging | None = None

    @field_validator("ignore", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @field_validator("scheme", mode="before")
    @classmethod
    def _not_pairwise(cls, scheme: Any) -> Any:
        if scheme == "pairwise":
            raise ValueError("pairwise writes two records as one text, but the encoder embeds each alone. Use fixed")
        return scheme

    @field_validator("llm2vec", mode="before")
    @classmethod
    def _needs_a_model(cls, recipe: Any, info: ValidationInfo) -> Any:
        if recipe is None or recipe is False:
            return None
        if info.data.get("encoder") in ("auto", "none"):
            raise ValueError("name a decoder as the encoder, such as HuggingFaceTB/SmolLM2-135M-Instruct")
        return {} if recipe is True else recipe

    @field_validator("fine_tune", "sdea", mode="before")
    @classmethod
    def _needs_an_encoder(cls, spec: Any, info: ValidationInfo) -> Any:
        if spec is None or spec is False:
            return None
        if info.data.get("encoder") == "none":
            raise ValueError("it needs an encoder")
        if isinstance(spec, dict) and "mntp" in str(spec.get("objectives")) and not info.data.get("llm2vec"):
            raise ValueError("the objective mntp is for decoders, with llm2vec")
        return {} if spec is True else spec

    @field_validator("judge", mode="before")
    @classmethod
    def _cross_encoder_by_name(cls, judge: Any) -> Any:
        return {"cross_encoder": True} if judge in ("cross-encoder", "cross_encoder") else judge

    @model_validator(mode="after")
    def _one_source_of_vectors(self) -> Self:
        if (self.left_vectors is None) != (self.right_vectors is None):
            raise ValueError("give both left_vectors and right_vectors, which may be one file")
        if sum(map(bool, (self.left_vectors, self.sdea, self.fine_tune or self.llm2vec))) > 1:
            raise ValueError("vectors from files, sdea, and fine_tune or llm2vec exclude each other")
        return self

    @property
    def embedding(self) -> Embedding:
        return Embedding(encoder=self.encoder, limit=self.embed_limit, llm2vec=self.llm2vec)

    def reading(self, side: Side) -> Reading:
        return Reading(
            id=getattr(self, f"{side}_id") or self.id,
            type=getattr(self, f"{side}_type") or self.type,
            sheet=getattr(self, f"{side}_sheet"),
            ignore=self.ignore,
            encoding=self.encoding,
        )


class Job(Settings):
    version: Literal[1] = 1
    name: str = Field(default="", pattern=r"^[A-Za-z0-9_]{0,80}$")
    left: Path
    right: Path
    out: Path
    labels: Path | None = None
    truth: Path | None = None

    @field_validator("name", mode="before")
    @classmethod
    def _as_asset_key(cls, name: Any) -> Any:
        return re.sub(r"[- ]", "_", name) if isinstance(name, str) else name

    @field_validator("name")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if keyword.iskeyword(name) or RESERVED.fullmatch(name):
            raise ValueError(f"Dagster reserves the name '{name}'; choose another")
        return name

    @model_validator(mode="before")
    @classmethod
    def _not_from_the_future(cls, values: Any) -> Any:
        version = values.get("version") if isinstance(values, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError(f"it has version {version}, and this release reads {FORMAT_VERSION}; upgrade em-dagster")
        return values

    def anchored(self, folder: Path) -> Job:
        """The same job with absolute paths and a name, so that it means the same from any folder."""
        paths = {key: (folder / path.expanduser()).resolve() for key, path in self if isinstance(path, Path)}
        inputs = paths["left"], paths["right"]
        stems = (re.sub(r"[^a-z0-9]+", "_", path.name.split(".")[0].lower())[:24] for path in inputs)
        digest = hashlib.sha256(b"\0".join(map(bytes, inputs))).hexdigest()[:8]

        def model(name: str) -> str:
            local = folder / Path(name).expanduser()
            return str(local.resolve()) if name not in ("auto", "none") and local.is_dir() else name

        recipe = self.llm2vec and self.llm2vec.but(adapters=tuple(map(model, self.llm2vec.adapters)))
        judge = self.judge
        if judge and judge.local:
            judge = judge.but(local=model(judge.local))
        elif judge and judge.cross_encoder:
            judge = judge.but(cross_encoder=judge.cross_encoder.but(model=model(judge.cross_encoder.model)))
        name = self.name or "_".join([*stems, digest])
        return self.but(**paths, name=name, encoder=model(self.encoder), llm2vec=recipe, judge=judge)


def load_job(path: Path) -> Job:
    """Read a job file. Its relative paths start from its own folder."""
    return Job.from_yaml(path).anchored(path.parent)
