"""Connecting to a database, and reading a table or a query, through SQLAlchemy."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from em_dagster.config.databases import Database, Table
from em_dagster.core.errors import InputError


def read_table(source: Table) -> pd.DataFrame:
    """Read a table or query. Values keep the driver's types, or an integer beside a NULL would become a float."""
    import sqlalchemy as sa

    with connected(source, str(source), writing=False) as connection:
        if source.table:
            schema, _, name = source.table.rpartition(".")
            rows = connection.execute(sa.select(sa.text("*")).select_from(sa.table(name, schema=schema or None)))
        else:
            rows = connection.execution_options(no_parameters=True).exec_driver_sql(source.query)
        return pd.DataFrame([tuple(row) for row in rows], columns=list(rows.keys()), dtype=object)


@contextmanager
def connected(database: Database, what: str, writing: bool) -> Iterator[Any]:
    """Yield a connection in a transaction, which is rolled back unless it is committed."""
    import sqlalchemy as sa

    password = database.password(what)
    try:
        url = sa.make_url(database.url).set(password=password)
        sqlite = url.get_backend_name() == "sqlite"
        if sqlite and not writing and not Path(url.database or "").is_file():
            raise InputError(f"{url.database} does not exist. Check the URL.")
        with sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True).connect() as connection:
            if sqlite:  # its driver would otherwise commit CREATE and DROP at once
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield connection
    except ImportError as error:
        raise InputError(f"{what} needs a driver: {error}. Install it, such as psycopg for PostgreSQL.") from None
    except (sa.exc.SQLAlchemyError, ValueError) as error:
        cause = " ".join(str(getattr(error, "orig", None) or error).split())[:300]
        cause = cause.replace(password, "***") if password else cause
        raise InputError(f"Could not {'write to' if writing else 'read'} {what}: {cause}") from None
