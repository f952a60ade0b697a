"""One side's cells in normal form, with statistics of their columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from em_dagster.core.strings import arrow, coded
from em_dagster.reading.entities import NAME, EntitySet
from em_dagster.text.normal_forms import normal_cells
from em_dagster.text.tokens import tokens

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
    def of(cls, cells: pd.DataFrame, texts: np.ndarray, filled: dict[str, int]) -> ColumnStatistics:
        kinds = cells.groupby("column", observed=True).agg(short=("short", "any"), numeric=("number", "count"))
        common = cells.loc[cells["frequency"] > 1, ["column", "code", "frequency"]].drop_duplicates(["column", "code"])
        common = common.assign(text=texts[common.pop("code")]).astype({"column": object})
        return cls(kinds.reset_index().astype({"column": object, "numeric": bool}), common, filled)

    @cached_property
    def _common(self) -> pd.Index:
        return pd.Index(self.common["column"] + "\0" + self.common["text"], dtype=object)

    def describe(self, cells: pd.DataFrame, number: np.ndarray, compared: np.ndarray) -> pd.DataFrame:
        """Return the cells with the columns short, number and frequency, taken from these statistics."""
        column, text = (cells[name].to_numpy(object) for name in ("column", "text"))
        kind = pd.Index(self.kinds["column"], dtype=object).get_indexer(column)
        frequency = np.append(self.common["frequency"], 1)[
            self._common.get_indexer(pd.Index(column + "\0" + text, dtype=object))
        ]
        return cells.assign(
            short=np.append(self.kinds["short"], True)[kind].astype(bool),
            number=np.where(np.append(self.kinds["numeric"], False)[kind], number, np.nan),
            frequency=(frequency * compared).astype(np.int32),
        )


def described_cells(entities: EntitySet, other: EntitySet, known: ColumnStatistics | None = None) -> pd.DataFrame:
    """Return one side's normalised cells in entity order: entity, column, text, short, number and frequency.

    `short` marks a cell that identifies its entity, unlike a description. `frequency` counts the column's cells with
    the same text, and is 0 for a value that is not compared. The column statistics are computed here, unless they are
    `known` from the records that a model was fitted on.
    """
    cells = normal_cells(comparable(entities, other).attributes).sort_values("entity", kind="stable", ignore_index=True)
    (code, texts), column = coded(cells["text"]), coded(cells["column"])[0]
    place, number = _index_in_list(cells), quantities(texts)[code]
    if known:
        return known.describe(cells, number, place < VALUES_COMPARED)
    numeric = np.bincount(column, (place == 0) & ~np.isnan(number)) >= NUMERIC_SHARE * np.bincount(column, place == 0)
    value, compared = pd.factorize(column * len(texts) + code)[0], place < VALUES_COMPARED
    return cells.assign(
        short=_is_short(cells, column, entities.is_graph and other.is_graph),
        number=np.where(numeric[column], number, np.nan),
        frequency=(np.bincount(value, compared)[value] * compared).astype(np.int32),
    )


def quantities(texts: np.ndarray) -> np.ndarray:
    """Return each text as a number, or NaN if it is not a quantity."""
    return np.where(pc.match_substring_regex(arrow(texts), QUANTITY), texts, np.nan).astype(float)


def _index_in_list(cells: pd.DataFrame) -> np.ndarray:
    """Return each cell's index among its entity's cells in the same column."""
    keys = coded(cells["column"])[0].astype(np.int64) | cells["entity"].to_numpy(np.int64) << 32
    order, at = np.argsort(keys, kind="stable"), np.arange(len(keys))
    place = np.empty(len(keys), np.int64)
    place[order] = at - np.maximum.accumulate(at * (np.diff(keys[order], prepend=-1) != 0))
    return place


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
    in_common = attributes["language"].isin({"", *other.languages})
    if not in_common.all():
        by_cell = in_common.groupby([attributes["entity"], attributes["column"]], observed=True)
        attributes = attributes[in_common | ~by_cell.transform("any")]
    attributes = attributes[_index_in_list(attributes) < MAX_VALUES].sort_values(
        "entity", kind="stable", ignore_index=True
    )
    return replace(entities, attributes=attributes, edges=entities.edges[:0].copy())


def _is_short(cells: pd.DataFrame, column: np.ndarray, by_name: bool) -> np.ndarray:
    """Mark the cells that identify their entity: the name in a graph, and in a table all but its descriptions."""
    if by_name and (cells["column"] == NAME).any():
        return (cells["column"] == NAME).to_numpy()
    measured = cells["text"].groupby(column).head(LENGTH_SAMPLE)
    measured_column = column[measured.index]
    mean_tokens = np.bincount(measured_column, np.array([len(tokens(text)) for text in measured], float)) / np.bincount(
        measured_column
    )
    short = mean_tokens <= PROSE_TOKENS
    # Where the short columns hold only a brand or a price, the briefest of the long ones is the title.
    if not short.all() and not (mean_tokens[short] >= 2).any():
        short |= mean_tokens == mean_tokens[~short].min()
    return short[column]
