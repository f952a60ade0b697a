"""Rows of text cells as a file has them: of any length, and with the header somewhere among them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from em_dagster.core.strings import arrow, stripped, utf8

BLOCK_ROWS = 50_000  # rows that are handled at a time


def as_lists(rows: list[list[str]]) -> pa.LargeListArray:
    return pa.array(rows, pa.large_list(pa.large_string()))


@dataclass(frozen=True)
class Rows:
    """A block of rows: the number of each one's line, and its cells."""

    lines: np.ndarray
    cells: pa.LargeListArray

    def where(self, kept: np.ndarray) -> Rows:
        return self if kept.all() else Rows(self.lines[kept], self.cells.filter(kept))

    def trimmed(self) -> Rows:
        """Return the rows that hold anything, with no white space round their cells."""
        rows = Rows(self.lines, pa.LargeListArray.from_arrays(self.cells.offsets, stripped(self.cells.values)))
        return rows.where(rows.filled_from(0))

    def filled_from(self, place: int) -> np.ndarray:
        """Return which rows hold anything in the cell at this place or a later one."""
        starts, bounds = np.asarray(self.cells.offsets), utf8(self.cells.values)[0]
        return bounds[starts[1:]] > bounds[np.minimum(starts[:-1] + place, starts[1:])]

    def columns(self, width: int) -> list[pa.Array]:
        """Return the cells column by column. A row that is too short is filled up with empty ones."""
        starts, cells = np.asarray(self.cells.offsets), pa.concat_arrays([self.cells.values, arrow([""])])
        places = (starts[:-1] + place for place in range(width))
        return [cells.take(np.where(at < starts[1:], at, len(cells) - 1)) for at in places]
