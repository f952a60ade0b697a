"""Settings for running a job on a Celery cluster."""

from __future__ import annotations

import re
from importlib.util import find_spec
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from em_dagster.config.databases import Database
from em_dagster.config.spec import Spec
from em_dagster.core.errors import InputError

CPU, GPU = "cpu", "gpu"  # the queues of a cluster's workers


def coordinator_queue(job: str) -> str:
    """Return the queue for the job's steps that stay on the machine that started it."""
    return f"coordinator-{job}"


class Server(Database):
    """A server's connection settings, which may be given as just a URL. The URL must match PATTERN."""

    EXAMPLE: ClassVar[str]
    PATTERN: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _check_url(cls, values: Any) -> Any:
        values = {"url": values} if isinstance(values, str) else values
        if isinstance(values, dict) and not re.fullmatch(cls.PATTERN, str(values.get("url"))):
            raise ValueError(f"give a URL such as {cls.EXAMPLE}")
        return values


class Broker(Server):
    """The Redis server that is Celery's message broker."""

    EXAMPLE = "redis://host:6379/0"
    PATTERN = r"rediss?://[^/?]+(/\d*)?(\?.*)?"


class Instance(Server):
    """The PostgreSQL database that holds the Dagster instance."""

    EXAMPLE = "postgresql://me@host:5432/dagster"
    PATTERN = r"postgresql://[^/@]+@(\[[\w:]+\]|[^/:]+)(:\d{1,5})?/[^/?]+(\?.*)?"


class Cluster(Spec):
    """Settings for running a job on Celery workers.

    `artifacts` is an fsspec URL, whose driver reads its keys from the environment. A step fails once no worker has
    answered for it in `patience` seconds.
    """

    broker: Broker
    instance: Instance
    artifacts: str
    s3_endpoint: str | None = Field(default=None, pattern=r"^https?://[^@?]+$")
    shards: int = Field(default=4, ge=1, le=1000)
    patience: int = Field(default=60, ge=10)

    @model_validator(mode="after")
    def _check_artifacts(self) -> Self:
        if not re.fullmatch(r"file:///[^?]+|(?!file:)\w+://([^/:@?]+@)?[^/@?]+(/[^@?]*)?", self.artifacts):
            raise ValueError("artifacts should be a URL with no key in it, such as s3://bucket/path or file:///mnt/x")
        if self.s3_endpoint and not self.artifacts.startswith("s3://"):
            raise ValueError("s3_endpoint is for artifacts at an s3:// URL")
        return self

    @staticmethod
    def check_installed() -> None:
        if not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
            raise InputError("A cluster needs more packages. In a checkout, run: pip install '.[cluster]'")
