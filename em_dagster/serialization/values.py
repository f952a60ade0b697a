"""The default scheme: a record's values, with no column names and no markers."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.entities import NAME, EntitySet

MAX_CHARACTERS = 2000  # of one entity's text: more than an encoder reads
MAX_VALUES = 50  # of one entity; a hub's first few already fill that text
PROSE_CHARACTERS = 100  # a column whose values average more is a description


def column_order(entities: EntitySet) -> list[str]:
    """The name or the most telling column leads and descriptions close, in whatever order the file had them."""
    by_column = entities.attributes.groupby("column")["value"]
    length = by_column.agg(lambda values: values.str.len().mean()).astype(float)
    columns = pd.DataFrame(
        {
            "unnamed": ~(entities.is_graph & (length.index == NAME)),
            "prose": length > PROSE_CHARACTERS,
            "dull": -length * by_column.nunique(),
        }
    )
    return list(columns.sort_values(list(columns), kind="stable").index)


def value_texts(entities: EntitySet) -> np.ndarray:
    cells = entities.attributes
    place = pd.Index(column_order(entities)).get_indexer(cells["column"])
    cells = cells.iloc[np.lexsort((place, cells["entity"]))].drop_duplicates(["entity", "value"])
    cells = cells.groupby("entity").head(MAX_VALUES)
    return joined(cells["entity"].to_numpy(), cells["value"].to_numpy(), len(entities), " ", MAX_CHARACTERS)


def joined(owner: np.ndarray, parts: np.ndarray, size: int, separator: str, limit: int | None = None) -> np.ndarray:
    """Each owner's parts as one text. `owner` is sorted."""
    bounds = np.searchsorted(owner, np.arange(size + 1))
    return np.array([separator.join(parts[bounds[at] : bounds[at + 1]])[:limit] for at in range(size)], object)
