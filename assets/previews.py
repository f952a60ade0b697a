"""The first rows of an asset's value, as the UI shows them."""

from __future__ import annotations

from typing import Any

import dagster as dg
import numpy as np
import pandas as pd

from em_dagster.core.strings import arrow, objects, with_objects
from em_dagster.reading.entities import EntitySet
from em_dagster.stages.records import Records

ROWS, CHARACTERS = 40, 200  # of a preview, and of one of its cells


def preview(frame: pd.DataFrame) -> dg.MetadataValue[Any]:
    """Return the frame as table metadata, and not as Markdown, so that users' text stays text."""
    frame = with_objects(frame)
    rows = frame.astype(str).mask(frame.isna(), "").map(lambda cell: cell[:CHARACTERS]).to_dict("records")
    schema = dg.TableSchema([dg.TableColumn(name) for name in frame.columns])
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], schema)


def with_ids(frame: pd.DataFrame, records: Records) -> pd.DataFrame:
    """The columns left and right hold positions. Put the user's ids in their place."""
    sides = {name: side for name, side in (("left", records.left), ("right", records.right)) if name in frame}
    named = frame.assign(**{name: _ids(side, frame[name]) for name, side in sides.items()})
    return named.rename(columns={name: f"{name}_id" for name in sides})


def cells_of(*sides: EntitySet) -> pd.DataFrame:
    """The id, column and value of each side's first cells."""
    firsts = [(side, side.attributes[: ROWS // len(sides)]) for side in sides]
    shown = [
        pd.DataFrame({"id": _ids(side, cells["entity"]), **with_objects(cells[["column", "value"]])})
        for side, cells in firsts
    ]
    return pd.concat(shown, ignore_index=True)


def _ids(side: EntitySet, positions: pd.Series) -> np.ndarray:
    return objects(arrow(side.records["id"]).take(positions.to_numpy(int)))
