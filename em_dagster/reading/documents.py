"""Records from JSON, JSON Lines and plain lines of text."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from em_dagster.core.errors import InputError
from em_dagster.core.files import kind
from em_dagster.core.limits import MAX_DEPTH

Numbered = list[tuple[int, object]]  # records, each with its line or row number
BLANK = re.compile(r"\s*")
# The keys under which APIs put their records, and those of what they put beside them.
ENVELOPES = {"data", "records", "results", "result", "rows", "items", "value", "hits", "response", "_embedded"}
ASIDES = {"meta", "metadata", "links", "_links", "errors", "warnings", "schema", "pagination", "paging", "included"}


def line_records(text: str) -> Numbered:
    """Return each line that is not blank, with its number."""
    return [(line, value) for line, value in enumerate(re.split(r"\r\n|\r|\n", text), 1) if value.strip()]


def json_records(path: Path, text: str) -> Numbered:
    """Return the records of JSON Lines, an array, or an object keyed by id or column, perhaps in an envelope."""
    documents = _documents(path, text)
    if len(documents) != 1:
        return documents
    document = documents[0][1]
    if isinstance(document, dict):
        document = None if _is_one_record(path, document) else records_in(path, document)
    return list(enumerate(document, 1)) if isinstance(document, list) else documents


def _documents(path: Path, text: str) -> Numbered:
    """Return each top-level JSON value with the line on which it starts."""

    def unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            for key in [key for key, value in pairs if members[key] != value][:1]:
                raise InputError(f"{path}: an object from line {line} on has the key '{key}' twice. Keep one.")
        return members

    # Numbers stay text, so that 1.10 and 9007199254740993 survive.
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False, object_pairs_hook=unrepeated
    )
    documents: Numbered = []
    line, counted, position = 1, 0, 0
    while (blank := BLANK.match(text, position)) and blank.end() < len(text):
        line, counted = line + text.count("\n", counted, blank.end()), blank.end()
        try:
            document, position = decoder.raw_decode(text, blank.end())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}, column {error.colno}: {error.msg}. Mend the JSON."
            ) from None
        except RecursionError:
            raise InputError(f"{path}, line {line}: nested more than {MAX_DEPTH} levels deep. Flatten it.") from None
        documents.append((line, document))
    return documents


def has_id(value: object) -> bool:
    return isinstance(value, dict) and any(key.casefold() == "id" for key in value)


def _is_one_record(path: Path, document: dict[str, Any]) -> bool:
    """Whether the document is a single record with an id, and not an export or a page that has an id too."""
    if not has_id(document) or _by_column(document):
        return False
    lists = [value for value in document.values() if isinstance(value, list) and value and has_id(value[0])]
    return kind(path) != ".json" or not (lists or ENVELOPES & {key.casefold() for key in document})


def records_in(path: Path, document: dict[str, Any], depth: int = 0) -> list[Any] | None:
    """Return the collection of records that a document holds, at any depth, or None if it has none."""
    if depth > MAX_DEPTH:
        raise InputError(f"{path}: nested more than {MAX_DEPTH} levels deep. Flatten it.")
    if (records := _by_column(document)) is not None:
        return records
    inner: dict[str, Any] = {key: value for key, value in document.items() if isinstance(value, dict | list)}
    wrapped = {key: value for key, value in inner.items() if key.casefold() in ENVELOPES}
    keyed = [{"id": key, **value} for key, value in inner.items() if isinstance(value, dict)]
    keyed = keyed if len(keyed) == len(document) > 1 and not wrapped and not ASIDES & document.keys() else []
    if (
        keyed
        and (depth == 0 or any(map(str.isdigit, "".join(document))))
        and keyed[0].keys() & keyed[1].keys() - {"id"}
    ):
        return keyed
    found = {}
    for key, value in (wrapped or {key: inner[key] for key in inner if key not in ASIDES}).items():
        records = value if isinstance(value, list) else records_in(path, value, depth + 1)
        if records is not None and (wrapped or len(document) == 1 or (records and isinstance(records[0], dict))):
            found[key] = records
    if kind(path) == ".xml":  # where a list of one cannot be told from its item
        shapes = [each[0].keys() for each in inner.values() if isinstance(each, list) and isinstance(each[0], dict)]
        found |= {key: [value] for key, value in inner.items() if isinstance(value, dict) and value.keys() in shapes}
    if len(filled := [key for key in found if found[key]]) > 1:
        raise InputError(f"{path} holds several lists of records ({', '.join(filled)}). Save one to a file of its own.")
    if not found and kind(path) != ".xml" and len(inner) == len(document) == 1:
        keyed = [{"id": key, **value} for key, value in inner.items() if not wrapped] or [*inner.values()]
    return max(found.values(), key=len, default=keyed if keyed and kind(path) != ".xml" else None)


def _by_column(document: dict[str, Any]) -> list[Any] | None:
    """Return the rows of a table stored as pandas can (equal lists, {column: {row: value}}, or split), or None."""
    values, names, rows = list(document.values()), document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and all(isinstance(name, str) for name in names):
        if all(isinstance(row, list) and len(row) == len(set(names)) == len(names) for row in rows):
            return [dict(zip(names, row, strict=True)) for row in rows]
    elif len(values) > 1 and all(isinstance(cells, list) and len(cells) == len(values[0]) for cells in values):
        if not any(isinstance(cell, dict) for cells in values for cell in cells):
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    elif values and all(isinstance(cells, dict) and cells and cells.keys() == values[0].keys() for cells in values):
        records = all(isinstance(cell, dict) for cell in values[0].values())
        if all(row.isdigit() for row in values[0]) and not records:
            return [{name: cells[row] for name, cells in document.items()} for row in values[0]]
    return None
