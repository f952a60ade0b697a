"""Settings for the database tables that a job reads and writes."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from em_dagster.config.spec import Spec, Variable
from em_dagster.core.errors import InputError


class Database(Spec):
    """A database, by its SQLAlchemy URL. The password is read from the environment at each connection."""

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
        """Return the password from the environment, if there is one. `what` names the database in an error."""
        if self.password_variable and self.password_variable not in os.environ:
            raise InputError(f"The password_variable of {what} is {self.password_variable}, which is not set. Set it.")
        return os.environ[self.password_variable] if self.password_variable else None

    def anchored(self, folder: Path) -> Self:
        """Return a copy in which a SQLite path is absolute, starting from `folder`."""
        found = re.fullmatch(r"(sqlite[\w+]*:///)(.+)", self.url)
        return self.but(url=f"{found[1]}{(folder / Path(found[2]).expanduser()).resolve()}") if found else self


class Table(Database):
    """A database table or query to read. `table` may be schema.table."""

    table: str | None = None
    query: str | None = None

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either table or query")
        return self

    @property
    def stem(self) -> str:
        """The short name that it has as a source, as a file has its stem."""
        return self.table or "query"

    def __str__(self) -> str:
        return f"the table {self.table} in {self.url}" if self.table else f"the query on {self.url}"


class Destination(Database):
    """The database that gets the results, as PREFIX_matches, PREFIX_clusters and so on. PREFIX may be schema.name."""

    prefix: str | None = Field(default=None, pattern=r"^(\w+\.)?[A-Za-z]\w{0,49}$")


Place = Annotated[
    Annotated[Path, Tag("[file]")] | Annotated[Table, Tag("[table]")],
    Discriminator(lambda value: "[table]" if isinstance(value, dict | Table) else "[file]"),
]
