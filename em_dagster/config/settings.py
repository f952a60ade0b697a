"""The settings that a job file and the Python call share: all but the job's files and how it is run."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from em_dagster.config.encoders import AUTO_TOKENS, Embedding, FineTuning, LLM2Vec, Sdea, Walks
from em_dagster.config.judges import Judging, Segmenting
from em_dagster.config.matching import FieldSetting, Reading, Rules, Threshold
from em_dagster.config.spec import Spec
from em_dagster.core.errors import InputError

Cardinality = Literal["one-to-one", "many-to-one", "one-to-many", "many-to-many"]
Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")
DEDUPE_ONLY = ("one_per_source", "merged")
MATCH_ONLY = (
    *(f"{side}_{key}" for side in SIDES for key in ("id", "type", "sheet", "vectors")),
    *("cardinality", "embed_limit", "fine_tune", "sdea"),
)


class Settings(Spec):
    """All of a job's settings but its files and how it is run."""

    id: str | None = None
    left_id: str | None = None
    right_id: str | None = None
    left_type: str | None = None
    right_type: str | None = None
    left_sheet: str | None = None
    right_sheet: str | None = None
    type: str | None = None
    sheet: str | None = None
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
    cut: float | None = Field(default=None, gt=0, lt=1)
    precision: float | None = Field(default=None, gt=0, lt=1)
    rules: Rules = Rules()
    fields: dict[str, FieldSetting] = {}  # noqa: RUF012  Pydantic copies it
    one_per_source: bool = False
    joined: bool = False
    merged: bool = False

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
    def _consistent(self) -> Self:
        if (self.left_vectors is None) != (self.right_vectors is None):
            raise ValueError("give both left_vectors and right_vectors, which may be one file")
        if sum(map(bool, (self.left_vectors, self.sdea, self.fine_tune or self.llm2vec))) > 1:
            raise ValueError("vectors from files, sdea, and fine_tune or llm2vec exclude each other")
        if self.cut and self.precision:
            raise ValueError("give either cut or precision")
        return self

    def check_kind(self, dedupe: bool) -> None:
        """Refuse any setting that would do nothing in this kind of job, dedupe or match."""
        for key in MATCH_ONLY if dedupe else DEDUPE_ONLY:
            if getattr(self, key) != Settings.model_fields[key].default:
                raise InputError(f"{key} is a setting of {'match' if dedupe else 'dedupe'} jobs. Leave it out.")
        named = [*self.rules.must_agree, *self.rules.must_not_differ, *self.rules.must_match]
        if dedupe and (self.scheme == "auto" or not all(isinstance(column, str) for column in named)):
            raise InputError("A dedupe job has no scheme auto, and its rules name one column each.")

    @property
    def needs_all_records(self) -> bool:
        """Whether the job has a step that needs all the records, and so cannot run incrementally."""
        return bool(self.sdea or self.left_vectors or self.scheme == "auto")

    @property
    def threshold(self) -> Threshold:
        return Threshold(cut=self.cut, precision=self.precision)

    @property
    def embedding(self) -> Embedding:
        tokens = AUTO_TOKENS if (self.encoder, self.scheme) == ("auto", "values") else None
        required = bool(self.fine_tune) or self.scheme != "values" or self.segmenter.over == "embeddings"
        return Embedding(
            encoder=self.encoder, limit=self.embed_limit, llm2vec=self.llm2vec, max_tokens=tokens, required=required
        )

    def reading(self, side: Side) -> Reading:
        """Return the settings for reading one side. The side's own keys win over the shared ones."""
        return Reading(
            id=getattr(self, f"{side}_id") or self.id,
            type=getattr(self, f"{side}_type") or self.type,
            sheet=getattr(self, f"{side}_sheet") or self.sheet,
            ignore=self.ignore,
            encoding=self.encoding,
        )
