"""Records from JSON, JSON Lines and plain lines of text."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from em_dagster.errors import InputError
from em_dagster.limits import MAX_DEPTH

Numbered = list[tuple[int, object]]
BLANK = re.compile(r"\s*")


def line_records(text: str) -> Numbered:
    return [(line, value) for line, value in enumerate(re.split(r"\r\n|\r|\n", text), 1) if value.strip()]


def json_records(path: Path, text: str) -> Numbered:
    """Accepts an array of records, an object round one such array, an object of ids or of columns, or JSON Lines."""
    documents = _documents(path, text)
    if len(documents) != 1:
        return documents
    document = documents[0][1]
    if isinstance(document, dict) and _holds_columns(document):
        columns = {
            name: cells if isinstance(cells, dict) else dict(enumerate(cells)) for name, cells in document.items()
        }
        document = [{name: cells[row] for name, cells in columns.items()} for row in next(iter(columns.values()))]
    elif isinstance(document, dict) and not any(key.casefold() == "id" for key in document):
        document = _unwrapped(path, document)
    return list(enumerate(document, 1)) if isinstance(document, list) else documents


def _documents(path: Path, text: str) -> Numbered:
    # Numbers stay text, so that 1.10 and 9007199254740993 survive.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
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


def _holds_columns(document: dict[str, Any]) -> bool:
    """Whether it is a table stored by column: equally long lists, or pandas' default {column: {row: value}}."""
    values = list(document.values())
    if len(values) > 1 and all(isinstance(cells, list) and len(cells) == len(values[0]) for cells in values):
        return not any(isinstance(cell, dict) for cells in values for cell in cells)
    if values and all(isinstance(cells, dict) and cells and cells.keys() == values[0].keys() for cells in values):
        return all(row.isdigit() for row in values[0])
    return False


def _unwrapped(path: Path, document: dict[str, object]) -> object:
    arrays = [
        key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if len(arrays) > 1:
        raise InputError(f"{path} holds several lists of records ({', '.join(arrays)}). Save one to a file of its own.")
    if arrays:
        return document[arrays[0]]
    if len(document) == 1 and isinstance(inner := next(iter(document.values())), dict | list):
        return _unwrapped(path, inner) if isinstance(inner, dict) else inner
    records = [{"id": key, **value} for key, value in document.items() if isinstance(value, dict)]
    return records if len(records) == len(document) else document
