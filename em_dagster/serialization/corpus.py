"""One side's entities as text, by the job's scheme."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from em_dagster.config.encoders import Walks
from em_dagster.reading.entities import EntitySet
from em_dagster.serialization import schemes
from em_dagster.serialization.schemes import Record
from em_dagster.serialization.values import value_texts
from em_dagster.serialization.walks import walk_texts

WRITERS: dict[str, Callable[[Record], str]] = {
    "fixed": schemes.fixed,
    "random": partial(schemes.shuffled, seed=0),
    "valid": schemes.valid,
    "plain": schemes.plain,
    "span": schemes.span_typed,
    "json": schemes.as_json,
}


def serialize(entities: EntitySet, scheme: str, walks: Walks) -> pd.DataFrame:
    """Return a row for each entity: id, text, scheme, and foreign (it has language tags, and none is English).

    An entity with no values has no text, in any scheme.
    """
    if scheme == "values":
        texts = value_texts(entities)
    elif scheme == "walks":
        texts = walk_texts(entities, walks)
    else:
        filled = np.isin(np.arange(len(entities)), entities.attributes["entity"])
        write = json.dumps if scheme == "pairwise" else WRITERS[scheme]  # the cross-encoder joins two such records
        texts = np.where(filled, np.array([write(record) for record in records_of(entities)], object), "")
    entity, language = entities.attributes["entity"], entities.attributes["language"]
    foreign = np.isin(np.arange(len(entities)), np.setdiff1d(entity[language != ""], entity[language == "en"]))
    return pd.DataFrame({"id": entities.ids, "text": texts, "scheme": scheme}, dtype=object).assign(foreign=foreign)


def records_of(entities: EntitySet) -> list[Record]:
    """Return each entity as a nested record. A table's records have all its columns, so that a missing value shows."""
    if not entities.is_graph:
        documents = entities.documents()
        present = {name for document in documents for name in document}
        order = dict.fromkeys(name for column in entities.columns for name in (column, column.split(".")[0]))
        blank = dict.fromkeys([*(name for name in order if name in present), *sorted(present)])
        return [blank | document for document in documents]
    values: list[dict[str, list[schemes.Value]]] = [{} for _ in range(len(entities))]
    for entity, column, value in entities.attributes[["entity", "column", "value"]].itertuples(index=False):
        values[entity].setdefault(column, []).append(value)
    return [{name: cells if len(cells) > 1 else cells[0] for name, cells in record.items()} for record in values]
