"""One side's cells in normal form, with statistics of their columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from em_dagster.core.arrays import places_among_equals
from em_dagster.core.hashing import hashes, mixed
from em_dagster.core.strings import matching, objects
from em_dagster.reading.entities import NAME, SYNONYM, EntitySet, codes_and_texts
from em_dagster.text.normal_forms import normal_cells, places_in_lists
from em_dagster.text.tokens import token_counts

PROSE_TOKENS = 16  # a column whose cells average more is a description, which two sources rarely share
MAX_VALUES = 50  # values kept of one entity in one column, which bounds the cost of a hub
VALUES_COMPARED = 4  # values of a list that are compared pairwise; longer lists are compared by their tokens
NUMERIC_SHARE = 0.9  # the share of a column's cells that must be numbers for it to be a quantity
# A leading zero or many digits make an identifier, whose size means nothing.
QUANTITY = r"^-?(0|[1-9]\d{0,5})(\.\d+)?$"
LENGTH_SAMPLE = 20_000  # cells sampled to measure a column's mean length


@dataclass(frozen=True)
class ColumnStatistics:
    """The statistics of one side's columns at the time when a model was fitted."""

    kinds: pd.DataFrame  # column, short and numeric
    common: pd.DataFrame  # column, text and frequency of the values that repeat
    filled: dict[str, int]  # the number of compared values in each of the best-filled columns

    @classmethod
    def of(cls, cells: pd.DataFrame, texts: pa.Array, filled: dict[str, int]) -> ColumnStatistics:
        kinds = cells.groupby("column", observed=True).agg(short=("short", "any"), numeric=("number", "count"))
        common = cells.loc[cells["frequency"] > 1, ["column", "code", "frequency"]].drop_duplicates(["column", "code"])
        common = common.assign(text=objects(texts.take(common.pop("code").to_numpy()))).astype({"column": object})
        return cls(kinds.reset_index().astype({"column": object, "numeric": bool}), common, filled)

    @cached_property
    def _common(self) -> tuple[pd.Index, np.ndarray]:
        """The hashes of the values that repeat, and their frequencies followed by that of any other value."""
        keys = mixed(hashes(self.common["column"].to_numpy()), hashes(self.common["text"].to_numpy()))
        return pd.Index(keys), np.append(self.common["frequency"], 1)

    @cached_property
    def _kinds(self) -> dict[str, tuple[bool, bool]]:
        return {column: (short, numeric) for column, short, numeric in self.kinds.itertuples(index=False)}

    def describe(self, cells: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return for each cell whether its column is short, whether it is numeric, and the frequency of its value."""
        (column, names), (code, texts) = (codes_and_texts(cells[name]) for name in ("column", "text"))
        kinds = np.array([self._kinds.get(name, (True, False)) for name in objects(names)], bool).reshape(-1, 2)
        common, frequency = self._common
        place = common.get_indexer(mixed(hashes(names)[column], hashes(texts)[code]))
        return kinds[column, 0], kinds[column, 1], frequency[place]


def described_cells(entities: EntitySet, other: EntitySet, known: ColumnStatistics | None = None) -> pd.DataFrame:
    """Return one side's normalised cells in entity order: entity, column, text, first, short, number and frequency.

    `first` marks the first cell of a list, and `short` one that identifies its entity, unlike a description.
    `frequency` counts the column's cells with the same text, and is 0 for a value that is not compared. The column
    statistics are computed here, unless they are `known` from the records that a model was fitted on.
    """
    cells = normal_cells(comparable(entities, other).attributes)
    (column, names), (code, texts) = (codes_and_texts(cells[name]) for name in ("column", "text"))
    place, number = places_in_lists(cells["entity"].to_numpy(), column), quantities(texts)[code]
    first, compared = place == 0, place < VALUES_COMPARED
    if known:
        short, numeric, frequency = known.describe(cells)
    else:
        short = _short_columns(column, names, code, texts, entities.is_graph and other.is_graph)[column]
        numeric = (np.bincount(column, first & ~np.isnan(number)) >= NUMERIC_SHARE * np.bincount(column, first))[column]
        value = pd.factorize(column.astype(np.int64) << 32 | code)[0]
        frequency = np.bincount(value, compared)[value]
    number[~numeric] = np.nan
    more = {"first": first, "short": short, "number": number, "frequency": (frequency * compared).astype(np.int32)}
    return pd.DataFrame({name: own.array for name, own in cells.items()} | more, copy=False)


def quantities(texts: pa.Array) -> np.ndarray:
    """Return each text as a number, or NaN if it is not a quantity."""
    numbers, found = np.full(len(texts), np.nan), matching(texts, QUANTITY)
    numbers[found] = texts.filter(found).cast(pa.float64())
    return numbers


def comparable(entities: EntitySet, other: EntitySet) -> EntitySet:
    """Return the entities with only the cells that the `other` side could have too, and no edges."""
    attributes = entities.attributes
    if len(entities.edges) and not len(other.edges) and other.column_count > 1:
        # What a graph says with an edge, a table says with the neighbour's name in a column.
        edges = entities.edges
        named = {
            "entity": edges["head"],
            "column": edges["relation"].astype(object),
            "value": entities.names[edges["tail"]],
        }
        attributes = pd.concat([attributes, pd.DataFrame(named).assign(language="")], ignore_index=True)
    # Of a value in several languages, keep those in a language that the other side has, if there are any.
    if attributes is not entities.attributes or not entities.languages <= {"", *other.languages}:
        in_common = attributes["language"].isin({"", *other.languages})
        by_cell = in_common.groupby([attributes["entity"], attributes["column"]], observed=True)
        attributes = attributes[in_common | ~by_cell.transform("any")]
    entity = attributes["entity"].to_numpy()
    in_order = (entity[1:] >= entity[:-1]).all()
    if not in_order or (entity[MAX_VALUES:] == entity[:-MAX_VALUES]).any():
        listed = places_in_lists(entity, codes_and_texts(attributes["column"])[0]) < MAX_VALUES
        attributes = attributes[listed].sort_values("entity", kind="stable")
    if attributes is entities.attributes and not len(entities.edges):
        return entities
    return replace(entities, attributes=attributes.reset_index(drop=True), edges=entities.edges[:0].copy())


def _short_columns(column: np.ndarray, names: pa.Array, code: np.ndarray, texts: pa.Array, by_name: bool) -> np.ndarray:
    """Mark the columns that identify their entity: the name in a graph, and in a table all but its descriptions."""
    if by_name and (objects(names) == NAME)[column].any():
        return np.isin(objects(names), [NAME, SYNONYM])
    measured = places_among_equals(column) < LENGTH_SAMPLE
    at, used = pd.factorize(code[measured])
    lengths = token_counts(texts.take(used))[0].sum(axis=1)[at]
    total, cells = (np.bincount(column[measured], weights, len(names)) for weights in (lengths, None))
    mean_tokens = total / np.maximum(cells, 1)
    short = mean_tokens <= PROSE_TOKENS
    # Where the short columns hold only a brand or a price, the briefest of the long ones is the title.
    if not short.all() and not (mean_tokens[short] >= 2).any():
        short |= mean_tokens == mean_tokens[~short].min()
    return short
