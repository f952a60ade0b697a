"""Picks the reader for a source."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa

from em_dagster.config.databases import Table
from em_dagster.config.matching import Reading
from em_dagster.config.settings import Settings, Side
from em_dagster.core.errors import InputError
from em_dagster.core.files import kind, opened, read_text
from em_dagster.reading import rdf
from em_dagster.reading.database import read_table
from em_dagster.reading.documents import Numbered, json_records, line_records
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.frames import ArrowTable, from_arrow, numbered, read_parquet
from em_dagster.reading.grids import SKIPPED, read_grid
from em_dagster.reading.layouts import layout_of, layout_records
from em_dagster.reading.markup import xml_records
from em_dagster.reading.obo import read_obo
from em_dagster.reading.parts import check_exists, files_of, partition_values, root_of, unzipped
from em_dagster.reading.sheets import SPREADSHEETS
from em_dagster.reading.tables import from_frame, from_records, is_ignored
from em_dagster.reading.triples import from_triple_table, read_layout, triple_columns

Given: TypeAlias = str | PathLike[str] | pd.DataFrame | ArrowTable  # a source, as the Python call takes it
Source: TypeAlias = Path | Table | pd.DataFrame
GRIDS = (".csv", ".tsv", ".tab", ".psv", *SPREADSHEETS)
PARQUET = (".parquet", ".pq")
JSON = (".json", ".jsonl", ".ndjson")
KNOWN = sorted({*GRIDS, *PARQUET, *JSON, *rdf.FORMATS, ".txt"})
# What makes a JSON or an XML file RDF. Scraped records that only point at schema.org stay records.
RDF_SIGNS = {
    ".json": re.compile(rb'.{0,1000}"@context"\s*:\s*\{', re.S),
    ".xml": re.compile(rb".*22-rdf-syntax-ns", re.S),
}
OPENING = 2**16  # bytes of a file in which those are sought
NOTES = re.compile(r"readme.*|licen[cs]e([-_][^.]*)?(\.txt|\.rst)?|.*\.(md|pdf|html|crc|md5|sha\d+)|\w+sums", re.I)


def read_source(source: Source, side: Side, reading: Reading) -> EntitySet:
    """Read a file, folder, pattern, database table or DataFrame. `side` picks the half of a benchmark's folder."""
    if isinstance(source, pd.DataFrame):
        return _from_table(f"the {side} DataFrame", numbered(source), reading)
    if isinstance(source, Table):
        return _from_table(str(source), numbered(read_table(source)), reading)
    check_exists(source)
    if kind(source) == ".zip" and source.is_file():
        with unzipped(source) as folder:
            inner = [*{folder / file.relative_to(folder).parts[0] for file in files_of(folder)}]
            whole = inner[0] if len(inner) == 1 and inner[0].is_dir() and "=" not in inner[0].name else folder
            return replace(read_source(whole, side, reading), source=str(source))
    if source.is_dir() and layout_of(source):
        return from_records(str(source), layout_records(source, side, reading.encoding), reading)
    if source.is_dir() and (any(source.glob("ent_ids_?")) or any(source.glob("rel_triples_?"))):
        return read_layout(source, side, reading.encoding).build(str(source), reading, all_entities=True)
    files = [source] if source.is_file() else _parts(source)
    if kind(source) == ".obo" and source.is_file():
        return read_obo(source, reading.encoding).build(str(source), reading)
    if all(map(_is_rdf, files)):
        return rdf.read_rdf(*files).build(str(source), reading)
    parts = [_rows(file, reading) for file in files]
    rows = parts[0] if source.is_file() else _stacked(source, files, parts)
    if not isinstance(rows, pd.DataFrame):
        return from_records(str(source), rows, reading)
    skipped = sum(part.attrs.pop(SKIPPED, 0) for part in parts if isinstance(part, pd.DataFrame))
    return replace(_from_table(str(source), rows, reading), skipped_lines=skipped)


def _is_rdf(path: Path) -> bool:
    if kind(path) in rdf.FORMATS and not path.stat().st_size:
        return False
    if kind(path) not in RDF_SIGNS:
        return kind(path) in rdf.FORMATS
    with opened(path) as stream:
        return bool(RDF_SIGNS[kind(path)].match(stream.read(OPENING)))


def _rows(path: Path, reading: Reading) -> pd.DataFrame | Numbered:
    extension = kind(path)
    if not path.stat().st_size:
        raise InputError(f"{path} is empty, as a failed export would leave it. Export it again.")
    if extension in GRIDS:
        return read_grid(path, [reading.id or "id"], reading.encoding, reading.sheet)
    if extension in PARQUET:
        return numbered(read_parquet(path))
    if extension in JSON:
        return json_records(path, read_text(path, reading.encoding))
    if extension == ".xml":
        return xml_records(path, read_text(path, reading.encoding))
    if extension == ".txt":
        text = read_text(path, reading.encoding)
        if "id" in text.partition("\n")[0].strip().casefold().split("\t"):  # a spreadsheet's "save as text"
            return read_grid(path, ["id"], reading.encoding)
        return line_records(text)
    known = ", ".join([*KNOWN, ".obo", ".zip"])
    raise InputError(f"{path}: its extension does not tell its format. Rename it to end in one of {known}.")


def _parts(source: Path) -> list[Path]:
    """Return the data files of a folder or a pattern, which must be of one format. Notes beside them are skipped."""
    files = files_of(source)
    data = [file for file in files if not NOTES.fullmatch(file.name)]
    formats = {kind(file) for file in data if not file.name.startswith("_")}
    data = [file for file in data if kind(file) in formats] or data  # without the likes of _manifest.json
    if len(kinds := sorted({kind(file) for file in data})) != 1 or kinds[0] not in KNOWN:
        listed = ", ".join(file.name for file in files[:10]) or "no file"
        raise InputError(
            f"{source} is neither the parts of one table, all in one format, nor a benchmark's folder: "
            f"it has {listed}. Name one file, or a pattern such as *.csv."
        )
    return [file for file in data if file.stat().st_size or not file.name.startswith("part-")] or data


def _stacked(source: Path, files: Sequence[Path], parts: Sequence[pd.DataFrame | Numbered]) -> pd.DataFrame | Numbered:
    """Concatenate the files' rows into one table, numbered on through the files, with any partition columns."""
    _check_alike(files, parts)
    values, frames, spelling = [partition_values(file, root_of(source)) for file in files], [], dict[str, str]()
    for part, partition in zip(parts, values, strict=True):
        if not isinstance(part, pd.DataFrame):
            continue
        names = [str(name).casefold() for name in part.columns]
        part = part.set_axis([spelling.setdefault(*both) for both in zip(names, part.columns, strict=True)], axis=1)
        occurrence = pd.Series(names).groupby(names).cumcount()  # so that columns of one name line up in their order
        part = part.astype(object).set_axis(pd.MultiIndex.from_arrays([part.columns, occurrence]), axis=1)
        for column in partition.keys() - spelling.values():
            part[column, 0] = partition[column]
        frames.append(part)
    if len(frames) == len(parts):
        return numbered(pd.concat(frames).droplevel(1, axis=1))
    if frames:
        raise InputError(f"Only some files of {source} have a header. Give them as sources of their own.")
    records = (
        partition | record if isinstance(record, dict) else record
        for part, partition in zip(parts, values, strict=True)
        for _, record in part
    )
    return list(enumerate(records, 1))


def _check_alike(files: Sequence[Path], parts: Sequence[pd.DataFrame | Numbered]) -> None:
    """Refuse files that are no parts of one table. A part may lack some columns, but not most."""
    seen = set[str]()
    for file, part in zip(files, parts, strict=True):
        if isinstance(part, pd.DataFrame):
            columns = set(part.columns)
        else:
            columns = {name for _, record in part if isinstance(record, dict) for name in record}
        names = {str(name).casefold() for name in columns}
        if seen and names and 2 * len(seen & names) <= min(len(seen), len(names)):
            raise InputError(f"{file} has other columns than {files[0].name}. Give them as sources of their own.")
        seen |= names


def check_settings_apply(left: EntitySet, right: EntitySet, settings: Settings) -> None:
    """Refuse an `ignore` or `type` that names nothing, or a typo would let in what the user meant to leave out."""
    columns = sorted({*left.columns, *right.columns})
    for name in settings.ignore:
        if columns and not any(is_ignored(column, [name]) for column in columns):
            raise InputError(
                f"Neither {left.source} nor {right.source} has a column '{name}' to ignore. "
                f"Give --ignore one of {', '.join(columns[:50])}."
            )
    if settings.type and not (left.from_graph or right.from_graph):
        raise InputError("The sources are tables, which have no rdf:type. Leave out --type.")
    for entities, kind_wanted in ((left, settings.left_type), (right, settings.right_type)):
        if kind_wanted and not entities.is_graph:
            raise InputError(f"{entities.source} is a table, which has no rdf:type. Leave out its type.")


def _from_table(name: str, table: pd.DataFrame, reading: Reading) -> EntitySet:
    columns = None if reading.id else triple_columns(table)
    if columns:
        return from_triple_table(name, table[columns]).build(name, reading)
    return from_frame(name, table, reading)


def as_source(given: Any) -> Source:
    if isinstance(given, pd.DataFrame):
        return given
    if isinstance(given, str | PathLike) and isinstance(path := fspath(given), str) and path and "\0" not in path:
        return Path(path).expanduser()
    try:
        if isinstance(given, ArrowTable):
            return from_arrow(pa.table(given))
    except (pa.ArrowException, ValueError, OSError) as error:
        raise InputError(f"The {type(given).__name__} could not be read as a table: {error}.") from None
    raise InputError(f"A source is a path, or a table of pandas, Arrow, Polars or DuckDB, and not {given!r:.60}.")
