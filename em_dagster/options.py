"""The groups of settings within a job or a study, each as the stage that uses it takes them."""

from __future__ import annotations

import difflib
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from em_dagster.errors import InputError
from em_dagster.limits import MAX_DEPTH
from em_dagster.reading.files import read_text

MOST_ALIASES = 30
Objective = Literal["mntp", "simcse", "supervised"]
Role = Literal["identity", "identifier", "shared", "noise"]
ColumnType = Literal[
    "given_name", "middle_name", "family_name", "full_name", "name_suffix", "sex",
    "birth_date", "birth_year", "birth_month", "birth_day",
    "organisation", "address", "house_number", "flat", "postcode", "town", "latitude", "longitude", "coordinates",
    "phone", "email", "url", "identifier", "date", "year", "amount",
    "model", "size", "colour", "pack", "title", "authors", "pages", "text", "category",
]  # fmt: skip


def _a_name_and_no_secret(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("give the name of an environment variable, in capitals, and not the secret itself")
    return name


Variable = Annotated[str, AfterValidator(_a_name_and_no_secret)]


class _Strict(yaml.SafeLoader):
    """YAML lets a second key silently replace the first, and aliases of aliases grow without bound."""

    aliases = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.aliases += self.check_event(yaml.AliasEvent)
        if self.aliases > MOST_ALIASES:
            raise yaml.YAMLError(f"it has more than {MOST_ALIASES} aliases")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} has '{key.value}' a second time. Keep one")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @classmethod
    def checked(cls, values: dict[str, Any], where: str) -> Self:
        """Validate, and word each fault for the person who typed it."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = []
            for fault in error.errors():
                path = [str(part) for part in fault["loc"] if "[" not in str(part)]
                if fault["type"] == "extra_forbidden":
                    known = cls._keys_under(path[:-1])
                    close = difflib.get_close_matches(path[-1].lower(), known, 1)
                    hint = f"did you mean '{close[0]}'?" if close else f"the keys are {', '.join(known)}"
                    faults.append(f"unknown key '{'.'.join(path)}'; {hint}")
                else:
                    faults.append(f"{'.'.join(path)}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": "))
            raise InputError(f"{where}: {'. '.join(faults)}") from None

    @classmethod
    def _keys_under(cls, path: list[str]) -> list[str]:
        for at, name in enumerate(path):
            if field := cls.model_fields.get(name):
                kinds = [field.annotation]
                for kind in kinds:
                    if isinstance(kind, type) and issubclass(kind, Spec):
                        return kind._keys_under(path[at + 1 :])
                    kinds += get_args(kind)
        return list(cls.model_fields)

    @classmethod
    def from_yaml(cls, path: Path) -> Self:
        try:
            values = yaml.load(read_text(path), _Strict)
        except RecursionError:
            raise InputError(
                f"{path} is nested more than {MAX_DEPTH} levels deep. Check that it is the right file."
            ) from None
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
        if not isinstance(values, dict):
            raise InputError(f"{path}: the file should hold keys and values, such as {next(iter(cls.model_fields))}.")
        return cls.checked(values, str(path))

    def as_yaml(self) -> str:
        values = self.model_dump(mode="json", include={"version"}) | self.model_dump(mode="json", exclude_defaults=True)
        return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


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
    """How to train. The defaults are sentence-transformers' usual ones."""

    objectives: tuple[Objective, ...] = Field(default=("supervised",), min_length=1)
    epochs: int = Field(default=3, ge=1)
    steps: int | None = Field(default=None, ge=1)
    patience: int = Field(default=2, ge=1)
    pairs: int = Field(default=2000, ge=10)
    batch_size: int = Field(default=16, ge=1)
    accumulation: int = Field(default=1, ge=1)
    learning_rate: float = Field(default=5e-5, gt=0, lt=1)
    warm_up: float = Field(default=0.1, ge=0)  # a share of the steps or, from 1 up, their number
    scale: float = Field(default=20.0, gt=0)  # of the cosines in the cross-entropy
    word_embeddings: bool = False  # they are most of a multilingual model, and a few pairs touch few of them
    gradient_checkpointing: bool = False
    seed: int = Field(default=0, ge=0, lt=2**31)


class Sdea(Spec):
    """The training of SDEA's two stages. `first_token` pools as SDEA does, which takes far more training."""

    first_token: bool = False
    text: FineTuning = FineTuning()
    neighbours: FineTuning = FineTuning(epochs=4, batch_size=64, learning_rate=3e-3, pairs=10_000)


class Embedding(Spec):
    """How to embed."""

    encoder: str = "auto"
    limit: int | None = None
    llm2vec: LLM2Vec | None = None
    max_tokens: int | None = None


class FieldSetting(Spec):
    """What a column is to be taken for. Either may be left to inference."""

    type: ColumnType | None = None
    role: Role | None = None

    @model_validator(mode="before")
    @classmethod
    def _in_short(cls, value: Any) -> Any:
        """As a type, a role, or type:role."""
        if not isinstance(value, str):
            return value
        first, _, role = re.sub(r"[ -]", "_", value.strip().lower()).partition(":")
        if not role and first in get_args(Role) and first != "identifier":
            return {"role": first}
        return {"type": first, "role": role or None}


class Rules(Spec):
    """Each is a column, or its left and right names. A blank breaks `must_agree`, and not `must_not_differ`.

    Records with an equal value in a column of `must_match` are joined.
    """

    must_agree: tuple[str | tuple[str, str], ...] = ()
    must_not_differ: tuple[str | tuple[str, str], ...] = ()
    must_match: tuple[str | tuple[str, str], ...] = ()

    @field_validator("must_agree", "must_not_differ", "must_match", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value


class Cutting(Spec):
    """A fixed cut, or the estimated precision to keep to. With neither, the cut is the best for F1."""

    cut: float | None = None
    precision: float | None = None
