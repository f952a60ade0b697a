"""Records into an EntitySet: which column is the id, and which are evidence."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from json.encoder import encode_basestring_ascii
from operator import itemgetter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.config.matching import Reading
from em_dagster.core.arrays import order_by, places_among_equals, starts_of
from em_dagster.core.compiled import in_threads, parts
from em_dagster.core.errors import InputError
from em_dagster.core.hashing import hashes
from em_dagster.core.limits import check_shape
from em_dagster.core.strings import (
    arrow,
    categorical,
    column_of,
    dictionary_encoded,
    found_in,
    joined_runs,
    joined_with,
    objects,
    sort_ranks,
)
from em_dagster.reading.cells import (
    SURROGATE,
    as_text,
    column_texts,
    flattened,
    half_a_character,
    is_nested,
    shaped,
)
from em_dagster.reading.documents import Numbered
from em_dagster.reading.entities import EntitySet, codes_and_texts, in_canonical_order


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
    header, kept = [name for name in columns if name], [frame.iloc[:, at] for at, name in enumerate(columns) if name]
    if any(map(is_nested, kept)):
        lines = zip(frame.index, *(cells.astype(object) for cells in kept), strict=True)
        return from_records(
            source, [(row, dict(zip(header, line, strict=True))) for row, *line in lines], reading, header
        )

    # With no nesting, the cells are the leaves, and no record has to be walked.
    names = [name.strip() for name in header]
    texts = in_threads(lambda at: _column_texts(source, names[at], kept[at]), range(len(names)))
    id_columns = _id_columns(source, names, reading)
    given = [
        (np.flatnonzero(pc.binary_length(own)), own)
        for name, own in zip(names, texts, strict=True)
        if name in id_columns
    ]
    ids = pd.DataFrame(
        {
            "entity": np.concatenate([np.zeros(0, int), *(filled for filled, _ in given)]),
            "value": column_of(pa.concat_arrays([arrow([]), *(own.take(filled) for filled, own in given)])),
        }
    )
    others = sorted((each for each in zip(names, texts, strict=True) if each[0] not in id_columns), key=itemgetter(0))
    shown = json.dumps([name for name in names if name not in id_columns and not is_ignored(name, reading.ignore)])
    documents = categorical(np.zeros(len(frame), np.int8), np.array([shown], object))
    return _entities(source, frame.index.to_numpy(), names, _leaves(others, len(frame)), ids, documents, reading)


def _column_texts(source: str, name: str, cells: pd.Series) -> pa.Array:
    try:
        name.encode()
        return column_texts(cells)
    except UnicodeEncodeError:
        row = next((row for row, cell in cells.items() if SURROGATE.search(name + as_text(cell))), 1)
        raise half_a_character(f"{source}, row {row}", name) from None


def _leaves(columns: Sequence[tuple[str, pa.Array]], size: int) -> pd.DataFrame:
    """Return the entity, column and value of each filled cell of a table that is given by its named columns."""
    each = in_threads(dictionary_encoded, [texts for _, texts in columns])
    merged, values = dictionary_encoded(pa.concat_arrays([arrow([""]), *(distinct for _, distinct in each)]))
    codes, passed = np.empty((size, len(columns)), np.int32), 1
    for at, (own, distinct) in enumerate(each):
        codes[:, at], passed = merged[passed:][own], passed + len(distinct)
    numbers, names = dictionary_encoded([name for name, _ in columns])
    filled = codes > 0
    cells = {
        "entity": np.repeat(np.arange(size, dtype=np.int32), filled.sum(axis=1)),
        "column": categorical(np.broadcast_to(numbers.astype(np.int16), codes.shape)[filled], objects(names)),
        "value": categorical(codes[filled], values),
    }
    return pd.DataFrame(cells, copy=False)


def _counts_rows(cells: pd.Series) -> bool:
    """Whether an unnamed column is the index that pandas and R write. Row order is never evidence."""
    return bool(cells.astype(object).astype(str).str.fullmatch(r"\d+").all()) and cells.is_unique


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
    id_columns, leaves = _id_columns(source, columns, reading), leaves[leaves["value"] != ""]
    omitted, is_id = (
        cache(lambda name: name in id_columns or is_ignored(name, reading.ignore)),
        leaves["column"].isin(id_columns),
    )
    documents = np.array([json.dumps(shaped(record, omitted), ensure_ascii=False) for _, record in records], object)
    return _entities(source, rows, columns, leaves[~is_id], leaves[is_id], documents, reading)


def _id_columns(source: str, columns: Sequence[str], reading: Reading) -> set[str]:
    check_shape(source, 1, len(columns))
    named = {column for column in columns if column.casefold() == (reading.id or "id").casefold()}
    if reading.id and columns and not named:
        raise InputError(f"{source} has no column '{reading.id}' to use as the id. It has {', '.join(columns)}.")
    return named


def _entities(
    source: str,
    rows: np.ndarray,
    columns: list[str],
    leaves: pd.DataFrame,
    id_cells: pd.DataFrame,
    documents: np.ndarray | pd.Categorical,
    reading: Reading,
) -> EntitySet:
    """Build an EntitySet from its `leaves` (entity, column, value), and those that are ids. Empty rows are left out."""
    filled = np.zeros(len(rows), bool)
    filled[leaves["entity"].to_numpy()] = filled[id_cells["entity"].to_numpy()] = True
    if not filled.all():
        number, rows, documents = np.cumsum(filled) - 1, rows[filled], documents[filled]
        leaves, id_cells = (cells.assign(entity=number[cells["entity"]]) for cells in (leaves, id_cells))
    has_ids = bool(_id_columns(source, columns, reading))
    ids = _checked_ids(source, rows, id_cells) if has_ids else _hashed_ids(leaves)
    table = pd.DataFrame({"id": column_of(ids), "row": rows * (not has_ids), "wanted": True, "document": documents})
    leaves = without_ignored(leaves, "column", reading.ignore).copy(deep=False)
    leaves["language"] = categorical(np.zeros(len(leaves), np.int8), np.array([""]))
    return in_canonical_order(source, columns, table, leaves)


def is_ignored(column: str, ignore: Sequence[str]) -> bool:
    """Whether a column is in `ignore`, or is nested in one that is."""
    return any(f"{column.casefold()}.".startswith(f"{name.casefold()}.") for name in ignore)


def without_ignored(frame: pd.DataFrame, key: str, ignore: Sequence[str]) -> pd.DataFrame:
    """Return the rows whose column or relation, named in `frame[key]`, is not ignored."""
    ignored = [name for name in frame[key].unique() if is_ignored(name, ignore)] if ignore else []
    return frame[~frame[key].isin(ignored)] if ignored else frame


def _checked_ids(source: str, rows: np.ndarray, cells: pd.DataFrame) -> pa.Array:
    counts = np.bincount(cells["entity"], minlength=len(rows))
    for at in np.flatnonzero(counts != 1)[:1]:
        raise InputError(
            f"{source}, row {rows[at]}: {'several ids' if counts[at] else 'the id is empty'}. "
            "Give the record one id, remove the row, or name another column with --id."
        )
    ids = arrow(cells["value"]).take(np.argsort(cells["entity"].to_numpy(), kind="stable"))
    suspect = (np.diff(np.sort(hashes(ids))) == 0).any()
    first = found_in(ids, ids) if suspect else np.arange(len(ids))
    for at in np.flatnonzero(first < np.arange(len(ids)))[:1]:
        raise InputError(
            f"{source}, rows {rows[first[at]]} and {rows[at]}: the id '{ids[at]}' is used twice. "
            "Make the ids unique, or name another column with --id."
        )
    return ids


def _hashed_ids(leaves: pd.DataFrame) -> pa.Array:
    """Return an id hashed from each record's values, with -2, -3 and so on for identical records.

    Labels refer to these ids, so the recipe is a stored format: what is hashed is `json.dumps` of the record's sorted
    pairs of case-folded column and value.
    """
    (column, names), (value, values) = (codes_and_texts(leaves[name]) for name in ("column", "value"))
    folded = np.array([name.casefold() for name in objects(names)], object)
    entity, rank = leaves["entity"].to_numpy(np.int64), np.unique(folded, return_inverse=True)[1]
    order = order_by(entity << 32 | rank[column], lambda rows: [sort_ranks(values.take(value[rows]))])
    quoted = [arrow([*map(encode_basestring_ascii, texts)]) for texts in (folded, objects(values))]
    starts, digests = starts_of(np.bincount(entity)), list[str]()
    for part in parts(len(starts) - 1):
        own = starts[part.start : part.stop + 1]
        rows = order[own[0] : own[-1]]
        pairs = joined_with(", ", quoted[0].take(column[rows]), quoted[1].take(value[rows]))
        contents = joined_with("", "[[", joined_runs("], [", pairs, own - own[0]), "]]").cast(pa.large_binary())
        digests += [hashlib.sha256(content).hexdigest()[:16] for content in objects(contents)]
    ids = joined_with("", "h", digests)
    copy = places_among_equals(dictionary_encoded(ids)[0]) + 1
    return pc.if_else(copy > 1, joined_with("-", ids, pa.array(copy)), ids)
