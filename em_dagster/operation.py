"""The settings that say where a job's data lives, and when and where the job runs."""

from __future__ import annotations

import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from em_dagster.errors import InputError
from em_dagster.options import Spec, Variable

CPU, GPU, COORDINATOR = "cpu", "gpu", "coordinator"  # a cluster's queues; the last one's steps are sent nowhere


class Database(Spec):
    """A SQLAlchemy URL. The password is read from the variable whenever a connection is made."""

    url: str
    password_variable: Variable | None = None

    @field_validator("url")
    @classmethod
    def _without_password(cls, url: str) -> str:
        if not re.match(r"[\w+]+://", url):
            raise ValueError("give a URL such as postgresql+psycopg://me@host/shop or sqlite:///shop.db")
        if re.search(r"://[^/@]*:.*@|(?i:password|pwd|passwd|secret|token)(=|%3D)", url):
            raise ValueError("it is saved with the job, so it may hold no password. Use password_variable")
        return url

    def password(self, what: str) -> str | None:
        if self.password_variable and self.password_variable not in os.environ:
            raise InputError(f"The password_variable of {what} is {self.password_variable}, which is not set. Set it.")
        return os.environ[self.password_variable] if self.password_variable else None

    def anchored(self, folder: Path) -> Self:
        found = re.fullmatch(r"(sqlite[\w+]*:///)(.+)", self.url)
        return self.but(url=f"{found[1]}{(folder / Path(found[2]).expanduser()).resolve()}") if found else self


class Table(Database):
    """A source. `table` may be schema.table."""

    table: str | None = None
    query: str | None = None

    @model_validator(mode="after")
    def _one(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either table or query")
        return self

    @property
    def stem(self) -> str:
        return self.table or "query"

    def __str__(self) -> str:
        return f"the table {self.table} in {self.url}" if self.table else f"the query on {self.url}"


class Destination(Database):
    """The results become the tables PREFIX_matches, PREFIX_clusters and so on. The prefix may be schema.prefix."""

    prefix: str | None = Field(default=None, pattern=r"^(\w+\.)?[A-Za-z]\w{0,49}$")


class Schedule(Spec):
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
    """The files are looked at every `seconds`, and must be the same twice in a row."""

    seconds: int = Field(default=30, ge=1)


class Server(Database):
    EXAMPLE: ClassVar[str]
    PATTERN: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _of_its_kind(cls, values: Any) -> Any:
        values = {"url": values} if isinstance(values, str) else values
        if isinstance(values, dict) and not re.fullmatch(cls.PATTERN, str(values.get("url"))):
            raise ValueError(f"give a URL such as {cls.EXAMPLE}")
        return values


class Broker(Server):
    EXAMPLE = "redis://host:6379/0"
    PATTERN = r"rediss?://[^/?]+(/\d*)?(\?.*)?"


class Instance(Server):
    EXAMPLE = "postgresql://me@host:5432/dagster"
    PATTERN = r"postgresql://[^/@]+@(\[[\w:]+\]|[^/:]+)(:\d{1,5})?/[^/?]+(\?.*)?"


class Cluster(Spec):
    """`artifacts` is an fsspec URL, whose keys its driver reads from the environment.

    A step fails once no worker has answered for it in `patience` seconds.
    """

    broker: Broker
    instance: Instance
    artifacts: str
    s3_endpoint: str | None = Field(default=None, pattern=r"^https?://[^@?]+$")
    shards: int = Field(default=4, ge=1, le=1000)
    patience: int = Field(default=60, ge=10)

    @model_validator(mode="after")
    def _a_place_and_no_secret(self) -> Self:
        if not re.fullmatch(r"file:///[^?]+|(?!file:)\w+://([^/:@?]+@)?[^/@?]+(/[^@?]*)?", self.artifacts):
            raise ValueError("artifacts should be a URL with no key in it, such as s3://bucket/path or file:///mnt/x")
        if self.s3_endpoint and not self.artifacts.startswith("s3://"):
            raise ValueError("s3_endpoint is for artifacts at an s3:// URL")
        return self

    @staticmethod
    def check_installed() -> None:
        if not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
            raise InputError("A cluster needs more packages. In a checkout, run: pip install '.[cluster]'")


Place = Annotated[
    Annotated[Path, Tag("[file]")] | Annotated[Table, Tag("[table]")],
    Discriminator(lambda value: "[table]" if isinstance(value, dict | Table) else "[file]"),
]
