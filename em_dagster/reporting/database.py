"""Writing a job's results to database tables."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from itertools import count
from typing import Any

import pandas as pd

from em_dagster.config.databases import Destination
from em_dagster.core.errors import InputError
from em_dagster.reading.database import connected

BATCH_ROWS = 10_000


def write_tables(tables: Mapping[str, pd.DataFrame], destination: Destination, job: str) -> list[str]:
    """Replace the job's tables, all or none, and return their names."""
    import sqlalchemy as sa

    schema, _, prefix = (destination.prefix or job[:50]).rpartition(".")
    with connected(destination, destination.url, writing=True) as connection:
        longest = connection.dialect.max_identifier_length
        for suffix, frame in tables.items():
            name, frame = (
                _shortened(f"{prefix}_{suffix}", longest),
                frame.set_axis(_column_names(frame, longest), axis=1),
            )
            # A constraint that is always true, named after the job and the table, marks the table as the job's.
            mark = "em_dagster_" + hashlib.sha256(f"{job} {name}".encode()).hexdigest()[:16]
            kinds = {"f": sa.Float, "i": sa.BigInteger, "b": sa.Boolean}
            columns = [sa.Column(column, kinds.get(cells.dtype.kind, sa.Text)) for column, cells in frame.items()]
            table = sa.Table(name, sa.MetaData(), *columns, sa.CheckConstraint("1 = 1", mark), schema=schema or None)
            inspector = sa.inspect(connection)
            if inspector.has_table(name, table.schema):
                if mark not in [check["name"] for check in inspector.get_check_constraints(name, table.schema)]:
                    raise InputError(
                        f"{destination.url} has a table {name} that the job {job} did not create, so nothing was "
                        "written. Choose another prefix under write_to."
                    )
                if [column["name"] for column in inspector.get_columns(name, table.schema)] == list(frame):
                    connection.execute(table.delete())  # which keeps the grants and views on it
                else:
                    table.drop(connection)
            table.create(connection, checkfirst=True)
            for start in range(0, len(frame), BATCH_ROWS):
                rows = frame[start : start + BATCH_ROWS]
                rows = rows.astype(object).where(rows.notna(), None)
                if connection.dialect.name == "postgresql":  # whose text cannot hold a NUL
                    rows = rows.apply(lambda cells: pd.Series([*map(_without_nul, cells)], cells.index, object))
                connection.execute(table.insert(), rows.to_dict("records"))
        connection.commit()
    return [_shortened(f"{prefix}_{suffix}", longest) for suffix in tables]


def _without_nul(value: Any) -> Any:
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


def _shortened(name: str, longest: int, ending: str = "") -> str:
    """Cut a name to `longest` bytes. PostgreSQL would cut it itself, and the table would then not be recognised."""
    return _without_nul(name).encode()[: longest - len(ending)].decode(errors="ignore") + ending


def _column_names(frame: pd.DataFrame, longest: int) -> list[str]:
    """Return column names that are distinct in any letter case, as most databases want: a repeat ends in _2, _3..."""
    names: dict[str, str] = {}
    for column in frame.columns:
        options = (_shortened(column, longest, f"_{turn}" * (turn > 1)) for turn in count(1))
        name = next(option for option in options if option.casefold() not in names)
        names[name.casefold()] = name
    return list(names.values())
