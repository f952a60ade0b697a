"""The shape that every source is read into. A table is a graph with no edges."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.core.arrays import order_by, positions_in, ranges
from em_dagster.core.compiled import in_threads, parts
from em_dagster.core.errors import InputError
from em_dagster.core.hashing import hashes, mixed
from em_dagster.core.limits import MAX_CELL
from em_dagster.core.strings import (
    arrow,
    categorical,
    changed_where,
    coded,
    column_of,
    dictionary_encoded,
    encoded,
    joined_with,
    objects,
    sort_ranks,
)

TEXTS = ("column", "value", "language")
TERMS = ["Class", "Concept", "ObjectProperty", "DatatypeProperty", "Property"]
NAME, SYNONYM = "name", "synonym"  # the columns under which a graph entity's labels are filed


@dataclass(frozen=True)
class EntitySet:
    """The entities of one source. Everything refers to an entity by its position in `records`.

    records:    id; row (its place in the file if the id is a hash, else 0); wanted (False outside the job's
                type); content (a hash of its values); for a table, document (the record as JSON in its own shape or,
                for a flat row, only the list of its headers); for a graph, property, mentioned (and never
                described) and iri (in full, if its id is a relative one)
    attributes: entity, and the categoricals column, value and language. Nesting is a dotted column, and a list is
                several rows
    edges:      head, relation, tail
    columns:    every column and relation, in the source's order with the ignored ones
    aliases:    the column of each header that was renamed when sources were pooled; the records then have a source
    """

    source: str
    is_graph: bool
    records: pd.DataFrame
    attributes: pd.DataFrame
    edges: pd.DataFrame
    columns: list[str]
    aliases: dict[str, str] = field(default_factory=dict)
    skipped_lines: int = 0  # above the header

    def __post_init__(self) -> None:
        if self.edges["relation"].dtype != "category":  # Parquet forgets it of an empty column
            self.edges["relation"] = self.edges["relation"].astype("category")
        if not isinstance(self.records["id"].dtype, pd.ArrowDtype):
            self.records["id"] = column_of(self.records["id"].to_numpy(object))
        for name in TEXTS:
            if self.attributes[name].dtype != "category":
                self.attributes[name] = categorical(*coded(self.attributes[name]))

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def ids(self) -> np.ndarray:
        return objects(arrow(self.records["id"]))

    @cached_property
    def has_several_sources(self) -> bool:
        return "source" in self.records and self.records["source"].nunique() > 1

    @cached_property
    def shown_ids(self) -> pa.Array:
        """The ids as the outputs show them: source:id if there are several sources, so that they are unique."""
        ids = arrow(self.records["id"])
        return joined_with(":", self.records["source"], ids) if self.has_several_sources else ids

    @cached_property
    def id_order(self) -> np.ndarray:
        """Each record's rank when the records are sorted by id."""
        return sort_ranks(self.shown_ids)

    @cached_property
    def digests(self) -> np.ndarray:
        """A hash of each record, which is equal for records with the same values in the same columns."""
        total, entity = np.zeros(len(self), np.uint64), self.attributes["entity"].to_numpy()
        (column, names), (value, values) = (codes_and_texts(self.attributes[name]) for name in ("column", "value"))
        of_name, of_value = hashes(names), hashes(values)
        for part in parts(len(entity)):
            np.add.at(total, entity[part], mixed(of_name[column[part]], of_value[value[part]]))
        return total

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """A hash of each record, which changes with its id, any of its values, its edges or its neighbours' values."""
        own = mixed(hashes(self.shown_ids), self.digests)
        if not len(self.edges):
            return own
        relations, total = self.edges["relation"].array, own.copy()
        relation, (head, tail) = (
            hashes(relations.categories.to_numpy())[relations.codes],
            self.edges[["head", "tail"]].to_numpy().T,
        )
        np.add.at(total, head, mixed(relation, own[tail]))
        np.add.at(total, tail, mixed(own[head], relation))
        return total

    def rows_by_column(self) -> dict[str, np.ndarray]:
        """Return the rows of `attributes` that each filled column has."""
        columns = self.attributes["column"].array
        ends = np.cumsum(np.bincount(columns.codes, minlength=len(columns.categories)))
        groups = zip(columns.categories, np.split(np.argsort(columns.codes, kind="stable"), ends), strict=False)
        return {name: rows for name, rows in groups if len(rows)}

    def documents(self) -> list[dict[str, Any]]:
        """Return each of a table's records in its own shape."""
        values = list[dict[str, str]]({} for _ in range(len(self)))
        cells = (texts[codes] for codes, texts in (coded(self.attributes[name]) for name in ("column", "value")))
        for entity, column, value in zip(self.attributes["entity"].tolist(), *cells, strict=True):
            values[entity][column] = value
        return [
            {name: own.get(self.aliases.get(name) or name, "") for name in shape} if isinstance(shape, list) else shape
            for shape, own in zip(map(json.loads, objects(arrow(self.records["document"]))), values, strict=True)
        ]

    @cached_property
    def languages(self) -> set[str]:
        return set(coded(self.attributes["language"])[1])

    @cached_property
    def column_count(self) -> int:
        return int(self.attributes["column"].nunique())

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.searchsorted(self.attributes["entity"].to_numpy(), np.arange(len(self) + 1))

    def take(self, positions: np.ndarray) -> EntitySet:
        """Return only these entities, with no edges. The time taken does not grow with the number of the others."""
        first, counts = self._starts[positions], self._starts[positions + 1] - self._starts[positions]
        rows = ranges(first, counts)
        cells = (coded(self.attributes[name].array[rows]) for name in TEXTS)
        attributes = cell_frame(np.repeat(np.arange(len(positions), dtype=np.int32), counts), *cells)
        records = self.records.take(positions)
        records.index = pd.RangeIndex(len(records))
        return replace(self, records=records, attributes=attributes, edges=self._no_edges)

    @cached_property
    def _no_edges(self) -> pd.DataFrame:
        return self.edges[:0].copy()

    def without(self, dropped: np.ndarray) -> EntitySet:
        """Return the set without the entities in the mask `dropped`, and without their values and edges."""
        kept, edges = self.take(np.flatnonzero(~dropped)), self.edges
        position, edges = np.cumsum(~dropped) - 1, edges[~dropped[edges["head"]] & ~dropped[edges["tail"]]]
        moved = {end: position[edges[end]].astype(np.int32) for end in ("head", "tail")}
        return replace(kept, edges=edges.assign(**moved).reset_index(drop=True))

    def positions(self, shown_ids: Any) -> np.ndarray:
        """Return the position of the record with each of these `shown_ids`, or -1."""
        if not len(shown_ids):
            return np.zeros(0, np.int64)
        order, hashed = self._by_id
        return np.append(order, -1)[positions_in(hashed, hashes(shown_ids))]

    @cached_property
    def _by_id(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(hashed := hashes(self.shown_ids))
        return order, hashed[order]

    @cached_property
    def of_terms(self) -> bool:
        """Whether this is an ontology or a thesaurus: most of its entities are classes, properties or concepts."""
        cells = self.attributes
        return self.is_graph and 2 * int(cells["value"][cells["column"] == "type"].isin(TERMS).sum()) > len(self)

    @property
    def from_graph(self) -> bool:
        """Whether the records are a graph's entities, even if a dedupe job has made a table of them."""
        return "iri" in self.records

    @property
    def full_iris(self) -> dict[str, str]:
        """The IRI of each id that is a relative one."""
        own = self.records[self.records["iri"].fillna("") != ""] if self.from_graph else {"id": [], "iri": []}
        return dict(zip(own["id"], own["iri"], strict=True))

    @property
    def wanted(self) -> np.ndarray:
        """A mask of the entities to match: those of the job's rdf:type, if it names one."""
        return self.records["wanted"].to_numpy()

    @property
    def names(self) -> np.ndarray:
        """One name for each graph entity, English if there is a choice."""
        names = self.attributes[self.attributes["column"] == NAME]
        foreign = ~names["language"].isin(["en", ""]).to_numpy()
        first = names.iloc[np.argsort(foreign, kind="stable")].drop_duplicates("entity")
        return first.set_index("entity")["value"].astype(object).reindex(range(len(self)), fill_value="").to_numpy()


def cell_frame(entity: np.ndarray, *texts: tuple[np.ndarray, np.ndarray | pa.Array]) -> pd.DataFrame:
    """Return an EntitySet's `attributes`, from the codes and the distinct texts of each of TEXTS."""
    cells = {name: categorical(*own) for name, own in zip(TEXTS, texts, strict=True)}
    return pd.DataFrame({"entity": entity, **cells}, copy=False)


def stacked_records(first: EntitySet, second: EntitySet) -> EntitySet:
    """Return the records of `first` followed by those of `second`, with no edges."""
    x, y = first.attributes, second.attributes
    entity = np.concatenate([x["entity"].to_numpy(), y["entity"].to_numpy() + len(first)])
    cells = (dictionary_encoded(pa.concat_arrays([arrow(x[name]), arrow(y[name])])) for name in TEXTS)
    records = pd.DataFrame({"id": column_of([*first.ids, *second.ids])}, copy=False)
    return replace(second, records=records, attributes=cell_frame(entity, *cells))


def codes_and_texts(cells: pd.Series) -> tuple[np.ndarray, pa.Array]:
    """Return a column's codes and distinct texts, in any order. Of a categorical's texts, some may be unused."""
    return (cells.array.codes, arrow(cells.array.categories)) if cells.dtype == "category" else encoded(cells)


def in_canonical_order(
    source: str, columns: list[str], records: pd.DataFrame, attributes: pd.DataFrame, edges: pd.DataFrame | None = None
) -> EntitySet:
    """Build an EntitySet ordered by a hash of each entity's content, so that file order and ids break no tie.

    A source is a graph if `edges` is given, even with none in it.
    """
    is_graph = edges is not None
    if edges is None:
        edges = pd.DataFrame(columns=["head", "relation", "tail"])
    texts = {name: codes_and_texts(attributes[name]) for name in TEXTS}
    entity = attributes["entity"].to_numpy(np.int32)
    rows = _distinct_in_order(entity, *texts.values())
    entity, codes = entity[rows], {name: own[rows] for name, (own, _) in texts.items()}
    edges = edges.astype({"head": "int32", "relation": "category", "tail": "int32"}).drop_duplicates()
    head, tail = edges["head"].to_numpy(), edges["tail"].to_numpy()

    content, values = np.zeros(len(records), np.uint64), texts["value"][1]
    too_long = np.asarray(pc.utf8_length(values)) > MAX_CELL
    for at in np.flatnonzero(too_long[codes["value"]])[:1] if too_long.any() else ():
        raise InputError(
            f"{source}: the {texts['column'][1][codes['column'][at]]} of '{records['id'].iloc[entity[at]]}' has more "
            f"than {MAX_CELL:,} characters. Shorten it, or leave the column out with --ignore."
        )
    of_value = hashes(
        changed_where(values, pc.invert(pc.string_is_ascii(values)), str.casefold, pc.ascii_lower(values))
    )
    for part in parts(len(entity)):
        np.add.at(content, entity[part], of_value[codes["value"][part]])
    neighbourhood = np.zeros(len(records), np.uint64)
    np.add.at(neighbourhood, head, content[tail])
    np.add.at(neighbourhood, tail, ~content[head])
    ids = arrow(records["id"])
    order = order_by(content, lambda tied: [neighbourhood[tied], hashes(ids.take(tied))])
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order))

    relation = edges["relation"].cat.remove_unused_categories()
    relation = relation.cat.reorder_categories(sorted(relation.cat.categories))
    starts = np.searchsorted(entity, np.arange(len(order) + 1, dtype=np.int32))
    sizes = np.diff(starts)[order]

    def moved(part: slice) -> list[np.ndarray]:
        rows = ranges(starts[order[part]], sizes[part])
        return [own[rows] for own in codes.values()]

    cells = {"entity": np.repeat(np.arange(len(order), dtype=np.int32), sizes)}
    for (name, (_, names)), *own in zip(texts.items(), *in_threads(moved, parts(len(order))), strict=True):
        cells[name] = _used(np.concatenate(own), names, in_arrow=name == "value")
    edges = edges.assign(head=position[head], relation=relation, tail=position[tail])
    return EntitySet(
        source,
        is_graph,
        records.astype({"row": "int64", "wanted": bool})
        .assign(id=column_of(ids), content=content)
        .iloc[order]
        .reset_index(drop=True),
        pd.DataFrame(cells, copy=False),
        edges.sort_values(["head", "relation", "tail"], ignore_index=True),
        columns,
    )


def _used(codes: np.ndarray, texts: pa.Array, in_arrow: bool) -> pd.Categorical:
    """Return a categorical with only the texts that the codes use, so that an ignored column leaves no trace."""
    used = np.zeros(len(texts), bool)
    used[codes] = True
    if not used.all():
        codes, texts = (np.cumsum(used, dtype=np.int32) - 1)[codes], texts.filter(used)
    return categorical(codes, texts if in_arrow else objects(texts))


def _distinct_in_order(entity: np.ndarray, *columns: tuple[np.ndarray, pa.Array]) -> np.ndarray | slice:
    """Return the first row of each distinct cell, sorted by entity and then by the texts of the coded columns."""
    (codes, names), *others = columns
    rank = sort_ranks(names).astype(codes.dtype)[codes]
    if ((entity[1:] > entity[:-1]) | ((entity[1:] == entity[:-1]) & (rank[1:] > rank[:-1]))).all():
        return slice(None)
    keys = entity.astype(np.int64) << 32 | rank
    order = order_by(keys, lambda tied: [sort_ranks(texts)[own[tied]] for own, texts in others])
    return order[np.any([np.diff(key[order], prepend=-1) != 0 for key in (keys, *(own for own, _ in others))], axis=0)]
