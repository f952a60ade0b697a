"""A source's cells as a table of folded columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.config.matching import ColumnType
from em_dagster.core.arrays import places_among_equals
from em_dagster.core.compiled import in_threads, int32, parts
from em_dagster.fields.amounts import read_amount
from em_dagster.fields.dates import Order, read_date
from em_dagster.fields.values import ITEMS, Table, Texts
from em_dagster.reading.entities import EntitySet, codes_and_texts
from em_dagster.text.normal_forms import folded_strings

MOST_ITEMS = 12  # items that are read from a list in one cell
TIME_OF_DAY = r"(t|,? )\d\d?:\d\d[-+:.\d apmzutc]*$"  # without it, a million timestamps are a few thousand days
NOT_PLAIN = r"[^\d.-]|.-|\..*\.|^-?\.|\.(\d*0)?$|^-$"  # what a number that is in normal form does not have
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
            return texts.replaced(TIME_OF_DAY).mapped(
                lambda text: (
                    read_date(text.partition(ITEMS)[0], self.order, birth, self.serial)
                    or (text if birth and text.isdigit() else "")
                )
            )
        if self.type in ("amount", "latitude", "longitude"):
            read = partial(read_amount, decimal_comma=self.decimal_comma)
            return texts.replaced(r" \| .*").mapped(read, where="" if self.decimal_comma else NOT_PLAIN)
        return texts


def folded_table(entities: EntitySet) -> Table:
    """Return the entities' cells as a Table of lower-case ASCII columns, with each list joined into one value."""
    order = {name: at for at, name in enumerate(entities.columns)}
    by_column = sorted(entities.rows_by_column().items(), key=lambda item: order.get(item[0], len(order)))
    (code, values), entity = codes_and_texts(entities.attributes["value"]), entities.attributes["entity"].to_numpy()
    folded = pa.concat_arrays(in_threads(lambda part: _folded(values[part]), parts(len(values))))
    # Values that folding left as they were are still distinct, and need not be encoded again.
    changed = np.asarray(pc.not_equal(values, folded))

    def column(rows: np.ndarray) -> Texts:
        at, used = pd.factorize(code[rows])
        texts = Texts.of(folded.take(used), at) if changed[used].any() else Texts(int32(at), folded.take(used))
        return _by_entity(texts, entity[rows], len(entities))

    columns = in_threads(column, [rows for _, rows in by_column])
    return Table(
        len(entities), {name: texts for (name, _), texts in zip(by_column, columns, strict=True) if texts.distinct}
    )


def _folded(values: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(folded_strings(values), UNKNOWN, "")


def _by_entity(texts: Texts, entity: np.ndarray, size: int) -> Texts:
    """Return a column with a value for each of `size` entities, from one with a value for each cell."""
    place = places_among_equals(entity)
    items = []
    for at in range(min(place.max() + 1, MOST_ITEMS)):
        codes, own = np.full(size, -1, np.int32), place == at
        codes[entity[own]] = texts.codes[own]
        items.append(Texts(codes, texts.strings))
    return Texts.joined(items)


def normal_table(table: Table, columns: Sequence[Column]) -> Table:
    """Return the table with its dates and amounts in normal form, and without its noise columns."""
    return Table(
        table.size, {column.name: column.normal(table.column(column.name)) for column in columns if not column.noise}
    )
