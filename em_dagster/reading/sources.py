"""Picks the reader for a source."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from em_dagster.database import read_table
from em_dagster.entities import EntitySet
from em_dagster.errors import InputError
from em_dagster.job import Settings, Side
from em_dagster.operation import Table
from em_dagster.options import Reading
from em_dagster.reading import rdf
from em_dagster.reading.documents import json_records, line_records
from em_dagster.reading.files import kind, read_text
from em_dagster.reading.grids import SPREADSHEETS, read_grid
from em_dagster.reading.layouts import layout_of, layout_records
from em_dagster.reading.tables import from_frame, from_records, is_ignored, numbered, read_parquet
from em_dagster.reading.triples import from_triple_table, read_layout, triple_columns

Source: TypeAlias = Path | Table | pd.DataFrame
GRIDS = (".csv", ".tsv", ".tab", ".psv", *SPREADSHEETS)
PARQUET = (".parquet", ".pq")
INLINE_CONTEXT = re.compile(r'"@context"\s*:\s*\{')  # scraped records that only point at schema.org stay records
JSON = (".json", ".jsonl", ".ndjson")


def read_source(source: Source, side: Side, reading: Reading) -> EntitySet:
    if isinstance(source, pd.DataFrame):
        return _from_table(f"the {side} DataFrame", numbered(source), reading)
    if isinstance(source, Table):
        return _from_table(str(source), numbered(read_table(source)), reading)
    name, extension = str(source), kind(source)
    if not source.exists():
        raise InputError(f"{source} does not exist. Check the path.")
    if source.is_dir():
        if layout_of(source):
            return from_records(name, layout_records(source, side, reading.encoding), reading)
        return read_layout(source, side, reading.encoding).build(name, reading)
    if not source.stat().st_size:
        raise InputError(f"{source} is empty, as a failed export would leave it. Export it again.")
    if extension in GRIDS:
        keys = [reading.id or "id", "subject", "head"]
        return _from_table(name, read_grid(source, keys, reading.encoding, reading.sheet), reading)
    if extension in PARQUET:
        return _from_table(name, numbered(read_parquet(source)), reading)
    if extension in JSON:
        text = read_text(source, reading.encoding)
        if extension != ".json" or not INLINE_CONTEXT.search(text[:1000]):
            return from_records(name, json_records(source, text), reading)
    if extension in rdf.FORMATS:
        return rdf.read_rdf(source).build(name, reading)
    if extension == ".txt":
        text = read_text(source, reading.encoding)
        if "id" in text.partition("\n")[0].strip().casefold().split("\t"):  # a spreadsheet's "save as text"
            return _from_table(name, read_grid(source, ["id"], reading.encoding), reading)
        return from_records(name, line_records(text), reading)
    known = ", ".join(sorted({*GRIDS, *PARQUET, *JSON, *rdf.FORMATS, ".txt"}))
    raise InputError(f"{source}: its extension does not tell its format. Rename it to end in one of {known}.")


def check_settings_apply(left: EntitySet, right: EntitySet, settings: Settings) -> None:
    """A setting that names nothing is a typo, and to pass over it would match on what the user meant to leave out."""
    columns = sorted({*left.columns, *right.columns})
    for name in settings.ignore:
        if columns and not any(is_ignored(column, [name]) for column in columns):
            raise InputError(
                f"Neither {left.source} nor {right.source} has a column '{name}' to ignore. "
                f"Give --ignore one of {', '.join(columns[:50])}."
            )
    if settings.type and not (left.is_graph or right.is_graph):
        raise InputError(f"{left.source} and {right.source} are tables, which have no rdf:type. Leave out --type.")
    for entities, kind_wanted in ((left, settings.left_type), (right, settings.right_type)):
        if kind_wanted and not entities.is_graph:
            raise InputError(f"{entities.source} is a table, which has no rdf:type. Leave out its type.")


def _from_table(name: str, table: pd.DataFrame, reading: Reading) -> EntitySet:
    columns = None if reading.id else triple_columns(table)
    if columns:
        return from_triple_table(name, table[columns]).build(name, reading)
    return from_frame(name, table, reading)
