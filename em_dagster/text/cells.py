"""A side's values in normal form, each with what its column says about it."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from em_dagster.entities import NAME, EntitySet
from em_dagster.text.normal_forms import normal_cells
from em_dagster.text.tokens import tokens

PROSE_TOKENS = 16  # a column whose cells average more is a description, which two sources rarely share
MAX_VALUES = 50  # of one entity in one column, so that a hub costs no more than that
VALUES_COMPARED = 4  # of a list, each against each; longer lists are compared by their tokens
NUMERIC_SHARE = 0.9  # of a column's cells that must be numbers for it to be a quantity
# A leading zero or many digits make an identifier, whose size means nothing.
QUANTITY = re.compile(r"-?(0|[1-9]\d{0,5})(\.\d+)?")


def described_cells(entities: EntitySet, other: EntitySet) -> pd.DataFrame:
    """entity, column, value, text, short, number and holders, in the order of the entities.

    `holders` counts the cells of the column with the same text. It is 0 for a value that is not compared.
    """
    cells = _comparable(entities, other).sort_values("entity", kind="stable", ignore_index=True)
    (code, texts), column = pd.factorize(cells["text"].to_numpy(object)), pd.factorize(cells["column"])[0]
    place = cells.groupby([cells["entity"], column]).cumcount().to_numpy()
    number = np.array([*map(quantity, texts)], float)[code]
    numeric = np.bincount(column, (place == 0) & ~np.isnan(number)) >= NUMERIC_SHARE * np.bincount(column, place == 0)
    value, compared = pd.factorize(column * len(texts) + code)[0], place < VALUES_COMPARED
    lengths = np.array([len(tokens(text)) for text in texts], int)[code]
    return cells.assign(
        short=_short(cells["column"], lengths, entities.is_graph and other.is_graph),
        number=np.where(numeric[column], number, np.nan),
        holders=(np.bincount(value, compared)[value] * compared).astype(np.int32),
    )


def quantity(text: str) -> float:
    return float(text) if QUANTITY.fullmatch(text) else np.nan


def _comparable(entities: EntitySet, other: EntitySet) -> pd.DataFrame:
    attributes = entities.attributes
    if len(entities.edges) and not len(other.edges) and other.attributes["column"].nunique() > 1:
        # What a graph says with an edge, a table says with the neighbour's name in a column.
        edges = entities.edges
        named = {
            "entity": edges["head"],
            "column": edges["relation"].astype(object),
            "value": entities.names[edges["tail"]],
        }
        attributes = pd.concat([attributes, pd.DataFrame(named).assign(language="")], ignore_index=True)
    # Of a value in several languages, keep those that the other side speaks, if there are any.
    spoken = attributes["language"].isin({"", *other.attributes["language"].unique()})
    attributes = attributes[spoken | ~spoken.groupby([attributes["entity"], attributes["column"]]).transform("any")]
    return normal_cells(attributes.groupby(["entity", "column"]).head(MAX_VALUES)[["entity", "column", "value"]])


def _short(columns: pd.Series, lengths: np.ndarray, by_name: bool) -> np.ndarray:
    """Which cells identify their entity: the name in a graph, and in a table all but its descriptions."""
    if by_name and (columns == NAME).any():
        return (columns == NAME).to_numpy()
    usual = pd.Series(lengths).groupby(columns.to_numpy()).transform("mean").to_numpy()
    short = usual <= PROSE_TOKENS
    # Where the short columns hold only a brand or a price, the briefest of the long ones is the title.
    if not short.all() and not (usual[short] >= 2).any():
        short |= usual == usual[~short].min()
    return short
