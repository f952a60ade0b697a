"""Settings for reading a source, typing its columns, hard rules and the threshold."""

from __future__ import annotations

import re
from typing import Any, Literal, get_args

from pydantic import field_validator, model_validator

from em_dagster.config.spec import Spec

Role = Literal["identity", "identifier", "shared", "noise"]
ColumnType = Literal[
    "given_name", "middle_name", "family_name", "full_name", "name_suffix", "sex",
    "birth_date", "birth_year", "birth_month", "birth_day",
    "organisation", "address", "house_number", "flat", "postcode", "town", "latitude", "longitude", "coordinates",
    "phone", "email", "url", "identifier", "date", "year", "amount",
    "model", "size", "colour", "pack", "title", "authors", "pages", "text", "category",
]  # fmt: skip


class Reading(Spec):
    """Settings for reading one source."""

    id: str | None = None
    ignore: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None
    type: str | None = None


class FieldSetting(Spec):
    """A column's type and role, as the job sets them. Either may be left to inference."""

    type: ColumnType | None = None
    role: Role | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        """Accept a string that is a type, a role, or type:role."""
        if not isinstance(value, str):
            return value
        first, _, role = re.sub(r"[ -]", "_", value.strip().lower()).partition(":")
        if not role and first in get_args(Role) and first != "identifier":
            return {"role": first}
        return {"type": first, "role": role or None}


class Rules(Spec):
    """Hard rules on which records may match. Each entry is a column, or its left and right names.

    A blank breaks `must_agree`, but not `must_not_differ`. Records with equal values in `must_match` are joined.
    """

    must_agree: tuple[str | tuple[str, str], ...] = ()
    must_not_differ: tuple[str | tuple[str, str], ...] = ()
    must_match: tuple[str | tuple[str, str], ...] = ()

    @field_validator("must_agree", "must_not_differ", "must_match", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value


class Threshold(Spec):
    """How the threshold is chosen: a fixed `cut`, an estimated `precision` to keep to, or else the best for F1."""

    cut: float | None = None
    precision: float | None = None
