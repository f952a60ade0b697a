"""Settings for when a job runs: on a schedule, or when its files change."""

from __future__ import annotations

from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator, model_validator

from em_dagster.config.spec import Spec


class Schedule(Spec):
    """When a job runs: a cron expression in a time zone."""

    cron: str
    timezone: str = "UTC"

    @model_validator(mode="before")
    @classmethod
    def _cron_alone(cls, values: Any) -> Any:
        return {"cron": values} if isinstance(values, str) else values

    @field_validator("timezone")
    @classmethod
    def _known(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"'{name}' is not a time zone such as Europe/Berlin") from None


class Watch(Spec):
    """Run a job when its files change. They are checked every `seconds`, and must be the same twice in a row."""

    seconds: int = Field(default=30, ge=1)
