"""The shape that every source is read into. A table is a graph with no edges."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.core.errors import InputError
from em_dagster.core.limits import MAX_CELL
from em_dagster.core.strings import categorical, coded, hashes, sort_ranks

TEXTS = ("column", "value", "language")
NAME = "name"  # the column under which a graph entity's labels are filed


@dataclass(frozen=True)
class EntitySet:
    """The entities of one source. Everything refers to an entity by its position in `records`.

    records:    id; row (its place in the file if the id is a hash, else 0); wanted (False outside the job's
                type); content (a hash of its values); for a table, document (the record as JSON, in its own shape)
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
        self.edges["relation"] = self.edges["relation"].astype("category")  # Parquet forgets it of an empty column
        for name in TEXTS:
            if self.attributes[name].dtype != "category":
                self.attributes[name] = categorical(*coded(self.attributes[name]))

    def __len__(self) -> int:
        return len(self.records)

    @property
    def ids(self) -> np.ndarray:
        return self.records["id"].to_numpy()

    @cached_property
    def has_several_sources(self) -> bool:
        return "source" in self.records and self.records["source"].nunique() > 1

    @cached_property
    def shown_ids(self) -> np.ndarray:
        """The ids as the outputs show them: source:id if there are several sources, so that they are unique."""
        return (self.records["source"] + ":" + self.records["id"]).to_numpy() if self.has_several_sources else self.ids

    @cached_property
    def id_order(self) -> np.ndarray:
        """Each record's rank when the records are sorted by id."""
        return sort_ranks(self.shown_ids)

    @cached_property
    def digests(self) -> np.ndarray:
        """A hash of each record, which is equal for records with the same values in the same columns."""
        total, cells = np.zeros(len(self), np.uint64), self.attributes
        np.add.at(
            total, cells["entity"], pd.util.hash_pandas_object(cells[["column", "value"]], index=False).to_numpy()
        )
        return total

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """A hash of each record, which changes with its id or any of its values."""
        return pd.util.hash_array(hashes(self.shown_ids) + self.digests)

    @cached_property
    def languages(self) -> set[str]:
        return set(self.attributes["language"].unique())

    @cached_property
    def column_count(self) -> int:
        return int(self.attributes["column"].nunique())

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.searchsorted(self.attributes["entity"].to_numpy(), np.arange(len(self) + 1))

    def take(self, positions: np.ndarray) -> EntitySet:
        """Return only these entities, with no edges. The time taken does not grow with the number of the others."""
        first, counts = self._starts[positions], self._starts[positions + 1] - self._starts[positions]
        rows = np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        cells = {name: np.asarray(self.attributes[name].array[rows], object) for name in TEXTS}
        attributes = pd.DataFrame({"entity": np.repeat(np.arange(len(positions), dtype=np.int32), counts), **cells})
        records = self.records.iloc[positions].reset_index(drop=True)
        return replace(self, records=records, attributes=attributes, edges=self.edges[:0].copy())

    def without(self, dropped: np.ndarray) -> EntitySet:
        """Return the set without the entities in the mask `dropped`, and without their values and edges."""
        kept, edges = self.take(np.flatnonzero(~dropped)), self.edges
        position, edges = np.cumsum(~dropped) - 1, edges[~dropped[edges["head"]] & ~dropped[edges["tail"]]]
        moved = {end: position[edges[end]].astype(np.int32) for end in ("head", "tail")}
        return replace(kept, edges=edges.assign(**moved).reset_index(drop=True))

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


def stacked_records(first: EntitySet, second: EntitySet) -> EntitySet:
    """Return the records of `first` followed by those of `second`, with no edges."""
    later = second.attributes.assign(entity=second.attributes["entity"] + len(first))
    cells = pd.concat(
        [each.astype(dict.fromkeys(TEXTS, object)) for each in (first.attributes, later)], ignore_index=True
    )
    return replace(second, records=pd.DataFrame({"id": np.r_[first.ids, second.ids]}), attributes=cells)


def in_canonical_order(
    source: str, columns: list[str], records: pd.DataFrame, attributes: pd.DataFrame, edges: pd.DataFrame | None = None
) -> EntitySet:
    """Build an EntitySet ordered by a hash of each entity's content, so that file order and ids break no tie.

    A source is a graph if `edges` is given, even with none in it.
    """
    is_graph = edges is not None
    if edges is None:
        edges = pd.DataFrame(columns=["head", "relation", "tail"])
    texts = {name: coded(attributes[name]) for name in TEXTS}
    entity = attributes["entity"].to_numpy(np.int32)
    rows = _distinct_in_order(entity, *(sort_ranks(names)[codes] for codes, names in texts.values()))
    edges = edges.astype({"head": "int32", "relation": "category", "tail": "int32"}).drop_duplicates()
    head, tail = edges["head"].to_numpy(), edges["tail"].to_numpy()

    content = np.zeros(len(records), np.uint64)
    code, values = texts["value"]
    for at in np.flatnonzero(np.array([len(value) > MAX_CELL for value in values], bool)[code])[:1]:
        raise InputError(
            f"{source}: the {attributes['column'].iloc[at]} of '{records['id'].iloc[entity[at]]}' has more than "
            f"{MAX_CELL:,} characters. Shorten it, or leave the column out with --ignore."
        )
    np.add.at(content, entity[rows], hashes(np.array([value.casefold() for value in values], object))[code[rows]])
    neighbourhood = np.zeros(len(records), np.uint64)
    np.add.at(neighbourhood, head, content[tail])
    np.add.at(neighbourhood, tail, ~content[head])
    order = np.lexsort((hashes(records["id"].to_numpy(object)), neighbourhood, content))
    position = np.argsort(order).astype("int32")

    relation = edges["relation"].cat.remove_unused_categories()
    relation = relation.cat.reorder_categories(sorted(relation.cat.categories))
    rows = rows[np.argsort(position[entity[rows]], kind="stable")]
    cells = {name: categorical(codes[rows], names) for name, (codes, names) in texts.items()}
    edges = edges.assign(head=position[head], relation=relation, tail=position[tail])
    return EntitySet(
        source,
        is_graph,
        records.astype({"id": object, "row": "int64", "wanted": bool})
        .assign(content=content)
        .iloc[order]
        .reset_index(drop=True),
        pd.DataFrame({"entity": position[entity[rows]], **cells}),
        edges.sort_values(["head", "relation", "tail"], ignore_index=True),
        columns,
    )


def _distinct_in_order(*keys: np.ndarray) -> np.ndarray:
    """Return the index of the first row with each combination of the keys, sorted by the keys."""
    table = pa.table({str(at): key for at, key in enumerate(keys)})
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names]).to_numpy().astype(np.int64)
    return order[np.any([np.diff(key[order], prepend=-1) != 0 for key in keys], axis=0)]
