"""The settings of the segmenter and the judge."""

from __future__ import annotations

import re
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from em_dagster.config.encoders import FineTuning
from em_dagster.config.spec import Spec, Variable

Prompt = Literal["default", "paper", "yes-no", "yes-no-neighbours"]
Scheme = Literal["values", "fixed", "random", "pairwise", "valid", "plain", "span", "json", "walks"]
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"


class Segmenting(Spec):
    """Settings of the segmenter, Seg-Align's Algorithm 1. `alpha` and `beta` are gaps, or quantiles such as 10%."""

    over: Literal["ranking", "embeddings"] = "ranking"
    k: int = Field(default=10, ge=2, le=100)
    alpha: float | str = "10%"
    beta: float | str = "10%"
    theta: int = Field(default=200, ge=1)

    @field_validator("alpha", "beta")
    @classmethod
    def _gap_or_quantile(cls, value: float | str) -> float | str:
        if isinstance(value, str) and not re.fullmatch(r"(100|\d\d?(\.\d+)?) ?%", value):
            raise ValueError("give a gap as a number, or a quantile such as 10%")
        return value


class CrossEncoding(Spec):
    """Settings of a cross-encoder that acts as the judge."""

    model: str = CROSS_ENCODER
    scheme: Scheme = "values"
    max_tokens: int = Field(default=256, ge=16)
    fine_tune: FineTuning | None = FineTuning()

    @field_validator("fine_tune", mode="before")
    @classmethod
    def _on_or_off(cls, spec: Any) -> Any:
        return {} if spec is True else None if spec is False else spec


class Judging(Spec):
    """Settings of the judge. It is exactly one of `endpoint` with `model`, `local`, and `cross_encoder`."""

    endpoint: str | None = None
    model: str | None = None
    key_variable: Variable | None = None
    local: str | None = None
    cross_encoder: CrossEncoding | None = None
    prompt: Prompt = "default"
    options: int = Field(default=10, ge=2, le=20)
    max_calls: int | None = Field(default=None, ge=1)
    max_tokens: int | None = Field(default=None, ge=1)
    reply_tokens: int = Field(default=32, ge=1)
    concurrency: int = Field(default=4, ge=1, le=64)
    timeout: float = Field(default=60, gt=0)
    retries: int = Field(default=2, ge=0, le=10)

    @field_validator("cross_encoder", mode="before")
    @classmethod
    def _on_or_off(cls, spec: Any) -> Any:
        return {} if spec is True else None if spec is False else spec

    @field_validator("endpoint")
    @classmethod
    def _plain_url(cls, endpoint: str | None) -> str | None:
        url = urlsplit(endpoint or "")
        if endpoint is not None and (url.scheme not in ("http", "https") or not url.hostname):
            raise ValueError("give a URL such as http://127.0.0.1:8080/v1")
        if url.username or url.password or url.query:
            raise ValueError("it is saved with the job, so it may hold no password or query. Use key_variable")
        return endpoint

    @model_validator(mode="after")
    def _one_judge(self) -> Self:
        if (self.endpoint is None) != (self.model is None):
            raise ValueError("name both the model and the endpoint that records may be sent to")
        if sum(kind is not None for kind in (self.endpoint, self.local, self.cross_encoder)) != 1:
            raise ValueError("give one of endpoint with model, local, or cross_encoder")
        return self

    @property
    def name(self) -> str:
        """The name of the judge's model."""
        return self.cross_encoder.model if self.cross_encoder else str(self.local or self.model)

    @property
    def pair_by_pair(self) -> bool:
        """Whether the judge scores one pair at a time, and does not choose from a list of candidates."""
        return bool(self.cross_encoder) or self.prompt.startswith("yes-no")
