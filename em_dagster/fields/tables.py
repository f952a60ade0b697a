"""A source's cells as a table of folded columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from em_dagster.config.matching import ColumnType
from em_dagster.core.strings import coded
from em_dagster.fields.amounts import read_amount
from em_dagster.fields.dates import Order, read_date
from em_dagster.fields.values import ITEMS, Table, Texts
from em_dagster.reading.entities import EntitySet
from em_dagster.text.normal_forms import folded_values

MOST_ITEMS = 12  # items that are read from a list in one cell
UNKNOWN = r"^(unknown|\[unknown\]|not available|not known|unbekannt|inconnu|desconocido|\.)$"


@dataclass(frozen=True)
class Column:
    """The type of one side's column, and how its dates and numbers are written.

    `noise` is the reason why it is ignored, if it is. A `worded` column's words are searched, and compared as text.
    """

    side: int
    name: str
    type: ColumnType
    noise: str = ""
    worded: bool = True
    order: Order = "unknown"
    serial: bool = False
    decimal_comma: bool = False

    def normal(self, texts: Texts) -> Texts:
        """Return the column's values with its dates and amounts in normal form."""
        if self.type in ("date", "birth_date"):
            birth = self.type == "birth_date"
            return texts.mapped(
                lambda text: (
                    read_date(text.partition(ITEMS)[0], self.order, birth, self.serial)
                    or (text if birth and text.isdigit() else "")
                )
            )
        if self.type in ("amount", "latitude", "longitude"):
            return texts.mapped(lambda text: read_amount(text.partition(ITEMS)[0], self.decimal_comma))
        return texts


def folded_table(entities: EntitySet) -> Table:
    """Return the entities' cells as a Table of lower-case ASCII columns, with each list joined into one value."""
    columns, cells = {}, entities.attributes
    for name, rows in cells.groupby("column", observed=True).indices.items():
        code, values = coded(cells["value"].iloc[rows])
        texts, entity = Texts.of(folded_values(values), code).replaced(UNKNOWN), cells["entity"].to_numpy()[rows]
        place = pd.Series(entity).groupby(entity).cumcount().to_numpy() if (np.diff(entity) <= 0).any() else 0 * entity
        items = np.full((min(place.max() + 1, MOST_ITEMS), len(entities)), -1, np.int32)
        items[place[place < MOST_ITEMS], entity[place < MOST_ITEMS]] = texts.codes[place < MOST_ITEMS]
        if texts.filled.any():
            columns[str(name)] = Texts.joined([Texts(codes, texts.values) for codes in items])
    order = {name: at for at, name in enumerate(entities.columns)}
    return Table(len(entities), dict(sorted(columns.items(), key=lambda item: order.get(item[0], len(order)))))


def normal_table(table: Table, columns: Sequence[Column]) -> Table:
    """Return the table with its dates and amounts in normal form, and without its noise columns."""
    return Table(
        table.size, {column.name: column.normal(table.column(column.name)) for column in columns if not column.noise}
    )
