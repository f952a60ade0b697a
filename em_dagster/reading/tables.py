"""Records into an EntitySet: which column is the id, and which are evidence."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import groupby
from json.encoder import encode_basestring
from operator import itemgetter

import numpy as np
import pandas as pd

from em_dagster.config.matching import Reading
from em_dagster.core.errors import InputError
from em_dagster.core.limits import check_shape
from em_dagster.core.strings import arrow, categorical, dictionary_encoded, joined_with, objects
from em_dagster.reading.cells import LISTS, SURROGATE, as_text, flattened, half_a_character, shaped
from em_dagster.reading.documents import Numbered
from em_dagster.reading.entities import EntitySet, in_canonical_order


def from_frame(source: str, frame: pd.DataFrame, reading: Reading) -> EntitySet:
    """Build an EntitySet from a DataFrame that is indexed by row number."""
    check_shape(source, *frame.shape)
    columns, seen = [], Counter[str]()
    for number, name in enumerate(map(str, frame.columns)):
        if re.fullmatch(r"|Unnamed: \d+", name):
            name = "" if _counts_rows(frame.iloc[:, number]) else f"column {number + 1}"
        seen[name.casefold()] += 1
        columns.append(name if seen[name.casefold()] == 1 or not name else f"{name} {seen[name.casefold()]}")
    if seen[(reading.id or "id").casefold()] > 1:
        raise InputError(f"{source} has two columns named '{reading.id or 'id'}'. Rename the one that is not the id.")
    header, cells = (
        [name for name in columns if name],
        frame.astype(object).to_numpy()[:, [bool(name) for name in columns]],
    )
    kinds = set(map(type, cells.ravel()))
    if any(issubclass(kind, (Mapping, *LISTS)) for kind in kinds):
        records: Numbered = [
            (row, dict(zip(header, line, strict=True))) for row, line in zip(frame.index, cells, strict=True)
        ]
        return from_records(source, records, reading, header)

    # With no nesting, the cells are the leaves, and no record has to be walked.
    names = np.array([name.strip() for name in header], object)
    try:
        numbers, columns_named = dictionary_encoded(names)
        codes, values = dictionary_encoded(cells.ravel() if kinds <= {str} else [*map(as_text, cells.ravel())])
    except UnicodeEncodeError:
        row, column = next(at for at, cell in np.ndenumerate(cells) if SURROGATE.search(names[at[1]] + as_text(cell)))
        raise half_a_character(f"{source}, row {frame.index[row]}", names[column]) from None
    stripped, values = dictionary_encoded([*map(str.strip, objects(values))])
    codes, values = stripped[codes].reshape(cells.shape), objects(values)
    at, place = np.nonzero((values != "")[codes])
    leaves = {
        "column": categorical(numbers[place], objects(columns_named)),
        "value": categorical(codes[at, place], values),
    }

    def documents(omitted: Callable[[str], bool]) -> np.ndarray:
        quoted = arrow([*map(encode_basestring, values)])
        fields = [
            joined_with(": ", encode_basestring(name), quoted.take(line))
            for name, line in zip(names, codes.T, strict=True)
            if not omitted(name)
        ]
        return objects(joined_with("", "{", joined_with(", ", *fields or [[""] * len(codes)]), "}"))

    return _entities(
        source, frame.index.to_numpy(), list(names), pd.DataFrame({"entity": at, **leaves}), documents, reading
    )


def _counts_rows(cells: pd.Series) -> bool:
    """Whether an unnamed column is the index that pandas and R write. Row order is never evidence."""
    return bool(cells.astype(str).str.fullmatch(r"\d+").all()) and cells.is_unique


def from_records(source: str, records: Numbered, reading: Reading, header: Sequence[str] = ()) -> EntitySet:
    """Build an EntitySet from numbered records, which may be nested."""
    records = [(row, record if isinstance(record, Mapping) else {"text": record}) for row, record in records]
    cells = [
        (at, *leaf) for at, (row, record) in enumerate(records) for leaf in flattened(record, f"{source}, row {row}")
    ]
    leaves = pd.DataFrame(cells, columns=["entity", "column", "value"]).astype({"entity": int})
    columns, rows = (
        list(dict.fromkeys([*header, *leaves["column"].unique()])),
        np.array([row for row, _ in records], int),
    )
    return _entities(
        source,
        rows,
        columns,
        leaves[leaves["value"] != ""],
        lambda omitted: [json.dumps(shaped(record, omitted), ensure_ascii=False) for _, record in records],
        reading,
    )


def _entities(
    source: str,
    rows: np.ndarray,
    columns: list[str],
    leaves: pd.DataFrame,
    documents: Callable[[Callable[[str], bool]], Sequence[str] | np.ndarray],
    reading: Reading,
) -> EntitySet:
    """Build an EntitySet from `leaves` (entity, column, value). `documents` gives each row's JSON less some columns."""
    check_shape(source, 1, len(columns))
    id_columns = {column for column in columns if column.casefold() == (reading.id or "id").casefold()}
    if reading.id and columns and not id_columns:
        raise InputError(f"{source} has no column '{reading.id}' to use as the id. It has {', '.join(columns)}.")
    entity, filled = pd.factorize(leaves["entity"].to_numpy())
    leaves = leaves.assign(entity=entity, language=categorical(np.zeros(len(leaves), np.int8), np.array([""])))
    is_id = leaves["column"].isin(id_columns)
    ids = _checked_ids(source, rows[filled], leaves[is_id]) if id_columns else _hashed_ids(leaves)
    omitted = cache(lambda column: column in id_columns or is_ignored(column, reading.ignore))
    texts = np.asarray(documents(omitted), object)[filled]
    table = pd.DataFrame({"id": ids, "row": rows[filled] * (not id_columns), "wanted": True, "document": texts})
    return in_canonical_order(source, columns, table, without_ignored(leaves[~is_id], "column", reading.ignore))


def is_ignored(column: str, ignore: Sequence[str]) -> bool:
    """Whether a column is in `ignore`, or is nested in one that is."""
    return any(f"{column.casefold()}.".startswith(f"{name.casefold()}.") for name in ignore)


def without_ignored(frame: pd.DataFrame, key: str, ignore: Sequence[str]) -> pd.DataFrame:
    """Return the rows whose column or relation, named in `frame[key]`, is not ignored."""
    return frame[~frame[key].isin([name for name in frame[key].unique() if is_ignored(name, ignore)])]


def _checked_ids(source: str, rows: np.ndarray, cells: pd.DataFrame) -> list[str]:
    counts, ids = np.bincount(cells["entity"], minlength=len(rows)), cells["value"].tolist()
    for at in np.flatnonzero(counts != 1)[:1]:
        raise InputError(
            f"{source}, row {rows[at]}: {'several ids' if counts[at] else 'the id is empty'}. "
            "Give the record one id, remove the row, or name another column with --id."
        )
    for at in np.flatnonzero(cells["value"].duplicated())[:1]:
        raise InputError(
            f"{source}, rows {rows[ids.index(ids[at])]} and {rows[at]}: the id '{ids[at]}' is used twice. "
            "Make the ids unique, or name another column with --id."
        )
    return list(ids)


def _hashed_ids(leaves: pd.DataFrame) -> list[str]:
    """Return an id hashed from each record's values, with -2, -3 and so on for identical records.

    Labels refer to these ids, so the recipe is a stored format.
    """
    ids, seen = [], Counter[str]()
    for _, cells in groupby(leaves[["entity", "column", "value"]].to_numpy().tolist(), itemgetter(0)):
        content = json.dumps(sorted((column.casefold(), value) for _, column, value in cells))
        digest = "h" + hashlib.sha256(content.encode()).hexdigest()[:16]
        seen[digest] += 1
        ids.append(digest if seen[digest] == 1 else f"{digest}-{seen[digest]}")
    return ids
