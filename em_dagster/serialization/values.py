"""The default scheme: a record's values, with no column names and no markers."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.core.arrays import places_among_equals
from em_dagster.core.strings import arrow, found_in, objects
from em_dagster.reading.entities import NAME, EntitySet, codes_and_texts

MAX_CHARACTERS = 2000  # in one entity's text: more than an encoder reads
MAX_VALUES = 50  # written for one entity; a hub's first few already fill its text
PROSE_CHARACTERS = 100  # a column whose values average more is a description


def column_order(entities: EntitySet) -> list[str]:
    """Return the columns with the name or most informative first and descriptions last, whatever the file's order.

    The terms of an ontology or a thesaurus have only their names: definitions would set one side apart.
    """
    if entities.of_terms:
        return [NAME]
    (code, values), by_column = codes_and_texts(entities.attributes["value"]), entities.rows_by_column()
    lengths, names = np.asarray(pc.utf8_length(values)), sorted(by_column)
    length = pd.Series([lengths[code[by_column[name]]].mean() for name in names], names, float)
    distinct = np.array([len(pd.unique(code[by_column[name]])) for name in names])
    columns = pd.DataFrame(
        {
            "unnamed": ~(entities.is_graph & (length.index == NAME)),
            "prose": length > PROSE_CHARACTERS,
            "dull": -length * distinct,
        }
    )
    return list(columns.sort_values(list(columns), kind="stable").index)


def value_texts(entities: EntitySet, order: list[str] | None = None) -> np.ndarray:
    """Return each entity's distinct values as one text: those of the columns in `order`, or all in `column_order`."""
    entity, (code, values) = entities.attributes["entity"].to_numpy(), codes_and_texts(entities.attributes["value"])
    column, names = codes_and_texts(entities.attributes["column"])
    owner, place = entity.astype(np.int64) << 32, found_in(names, order or column_order(entities))[column]
    rows = np.argsort(owner | place, kind="stable")[(place < 0).sum() :]  # a place of -1 sorts first
    rows = rows[places_among_equals((owner | code)[rows]) == 0]
    rows = rows[places_among_equals(entity[rows]) < MAX_VALUES]
    return joined(entity[rows], values.take(code[rows]), len(entities), " ", MAX_CHARACTERS)


def joined(
    owner: np.ndarray, parts: np.ndarray | pa.Array, size: int, separator: str, limit: int | None = None
) -> np.ndarray:
    """Join the parts of each of `size` owners into one text. `owner` gives each part's owner, and is sorted."""
    bounds = np.searchsorted(owner, np.arange(size + 1))
    texts = pc.binary_join(pa.LargeListArray.from_arrays(bounds, arrow(parts)), pa.scalar(separator, pa.large_string()))
    return objects(pc.utf8_slice_codeunits(texts, 0, limit) if limit else texts)
