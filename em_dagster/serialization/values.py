"""The default scheme: a record's values, with no column names and no markers."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.core.strings import arrow, coded, objects
from em_dagster.reading.entities import NAME, EntitySet

MAX_CHARACTERS = 2000  # in one entity's text: more than an encoder reads
MAX_VALUES = 50  # written for one entity; a hub's first few already fill its text
PROSE_CHARACTERS = 100  # a column whose values average more is a description


def column_order(entities: EntitySet) -> list[str]:
    """Return the columns with the name or most informative first and descriptions last, whatever the file's order."""
    cells, (code, values) = entities.attributes, coded(entities.attributes["value"])
    measured = pd.DataFrame({"code": code, "length": np.array([*map(len, values)], int)[code]})
    by_column = measured.groupby(cells["column"], observed=True)
    found = by_column.agg(length=("length", "mean"), kinds=("code", "nunique"))
    length, distinct = (series for _, series in found.set_axis(found.index.astype(object)).sort_index().items())
    columns = pd.DataFrame(
        {
            "unnamed": ~(entities.is_graph & (length.index == NAME)),
            "prose": length > PROSE_CHARACTERS,
            "dull": -length * distinct,
        }
    )
    return list(columns.sort_values(list(columns), kind="stable").index)


def value_texts(entities: EntitySet) -> np.ndarray:
    """Return each entity's distinct values as one text, in `column_order`."""
    cells = entities.attributes
    place = pd.Index(column_order(entities)).get_indexer(cells["column"])
    cells = cells.iloc[np.lexsort((place, cells["entity"]))].drop_duplicates(["entity", "value"])
    cells = cells.groupby("entity").head(MAX_VALUES)
    return joined(cells["entity"].to_numpy(), cells["value"].to_numpy(), len(entities), " ", MAX_CHARACTERS)


def joined(owner: np.ndarray, parts: np.ndarray, size: int, separator: str, limit: int | None = None) -> np.ndarray:
    """Join the parts of each of `size` owners into one text. `owner` gives each part's owner, and is sorted."""
    bounds = np.searchsorted(owner, np.arange(size + 1))
    texts = pc.binary_join(pa.LargeListArray.from_arrays(bounds, arrow(parts)), pa.scalar(separator, pa.large_string()))
    return objects(pc.utf8_slice_codeunits(texts, 0, limit) if limit else texts)
