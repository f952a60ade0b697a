"""The job spec. Flags, YAML files and Python calls all fill these same models."""

from __future__ import annotations

import difflib
import hashlib
import keyword
import re
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from em_dagster.errors import InputError

FORMAT_VERSION = 1
Cardinality = Literal["one-to-one", "many-to-one", "one-to-many", "many-to-many"]
RESERVED = re.compile(
    r"context|conf|config|meta|dict|(input_|output_)?arg_dict|int|str|float|bool|input|output|type|__.*"
)
Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Reading(Spec):
    """How to read one source."""

    id: str | None = None
    ignore: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None
    type: str | None = None


class Walks(Spec):
    """The paper's M walks of L steps from each entity. `count: all` takes its whole neighbourhood."""

    count: int | Literal["all"] = 10
    length: int = Field(default=1, ge=1, le=10)
    seed: int = Field(default=0, ge=0)

    @field_validator("count")
    @classmethod
    def _in_range(cls, count: int | str) -> int | str:
        if isinstance(count, int) and not 1 <= count <= 1000:
            raise ValueError("give a number from 1 to 1000, or all")
        return count


class LLM2Vec(Spec):
    """Use the encoder, a decoder, by the LLM2Vec recipe. Its LoRA adapters are merged in the order given."""

    adapters: tuple[str, ...] = ()
    instruction: str = (  # that of Yin et al., appendix B.2
        "Given a description of a real-world entity, "
        "retrieve the most relevant entities that match or align with the given entity."
    )


class FineTuning(Spec):
    """Contrastive training of the encoder. The defaults are sentence-transformers' usual ones."""

    epochs: int = Field(default=3, ge=1)
    patience: int = Field(default=2, ge=1)
    pairs: int = Field(default=2000, ge=10)
    batch_size: int = Field(default=16, ge=1)
    accumulation: int = Field(default=1, ge=1)
    learning_rate: float = Field(default=5e-5, gt=0, lt=1)
    gradient_checkpointing: bool = False
    seed: int = Field(default=0, ge=0, lt=2**31)


class Embedding(Spec):
    """How to embed."""

    encoder: str = "auto"
    limit: int | None = None
    llm2vec: LLM2Vec | None = None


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

    @field_validator("fine_tune", mode="before")
    @classmethod
    def _needs_a_bi_encoder(cls, spec: Any, info: ValidationInfo) -> Any:
        if spec is None or spec is False:
            return None
        if info.data.get("encoder") == "none" or info.data.get("llm2vec"):
            raise ValueError("it needs an encoder, and one that is not used through llm2vec")
        return {} if spec is True else spec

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

    @classmethod
    def checked(cls, values: dict[str, Any], where: str) -> Self:
        """Validate, and word each fault for the person who typed it."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = []
            for fault in error.errors():
                key = ".".join(map(str, fault["loc"][:2]))
                if fault["type"] == "extra_forbidden":
                    within: dict[str, type[Spec]] = {"walks": Walks, "llm2vec": LLM2Vec, "fine_tune": FineTuning}
                    known = within.get(key.partition(".")[0], cls).model_fields
                    close = difflib.get_close_matches(str(fault["loc"][-1]).lower(), known, 1)
                    hint = f"did you mean '{close[0]}'?" if close else f"the keys are {', '.join(known)}"
                    faults.append(f"unknown key '{key}'; {hint}")
                else:
                    faults.append(f"{key}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": "))
            raise InputError(f"{where}: {'. '.join(faults)}") from None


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

        recipe = self.llm2vec and self.llm2vec.model_copy(update={"adapters": tuple(map(model, self.llm2vec.adapters))})
        name = self.name or "_".join([*stems, digest])
        return self.model_copy(update={**paths, "name": name, "encoder": model(self.encoder), "llm2vec": recipe})

    def as_yaml(self) -> str:
        values = {"version": self.version, **self.model_dump(mode="json", exclude_defaults=True)}
        return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def load_job(path: Path) -> Job:
    """Read a job file. Its relative paths start from its own folder."""
    try:
        values = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path of the job file.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path}: a job file holds keys and values, at least left, right and out.")
    return Job.checked(values, str(path)).anchored(path.parent)
