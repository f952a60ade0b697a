"""Triples, from whatever format, into an EntitySet."""

from __future__ import annotations

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pandas as pd

from em_dagster.config.matching import Reading
from em_dagster.reading import vocabularies
from em_dagster.reading.entities import NAME, SYNONYM, EntitySet, in_canonical_order
from em_dagster.reading.iris import id_of, in_words, local_name, namespaces, readable_names, resolved
from em_dagster.reading.naming import with_found_names
from em_dagster.reading.ownership import folded, inlined, owners, plain_columns, text_nodes
from em_dagster.reading.tables import without_ignored
from em_dagster.reading.vocabularies import BUILT_IN, CLASSES, POINTERS, PROPERTIES, SCHEMA, TYPES, column_of_predicate

MOST_ROOTS = 8  # nameless classes that are tried as owners
NAMED_SHARE = 0.3  # of a class's nodes that must have a name, for the class to be one of named things


class GraphBuilder:
    """Collects triples as integers, so that millions fit in memory. A blank node's id starts with `_:`."""

    def __init__(self) -> None:
        self._nodes: dict[str, int] = {}
        self._predicates: dict[str, int] = {}
        self._links = array("i")
        self._literals: list[tuple[int, int, str, str]] = []

    def node(self, key: str) -> int:
        """Return a node's number, and add the node if it is new."""
        return self._nodes.setdefault(key, len(self._nodes))

    def _predicate(self, key: str) -> int:
        return self._predicates.setdefault(key, len(self._predicates))

    def link(self, head: str, predicate: str, tail: str) -> None:
        self._links.extend((self.node(head), self._predicate(predicate), self.node(tail)))

    def literal(self, subject: str, predicate: str, value: str, language: str = "") -> None:
        self._literals.append((self.node(subject), self._predicate(predicate), value.strip(), language))

    def build(self, source: str, reading: Reading, all_entities: bool = False) -> EntitySet:
        """Return the graph as an EntitySet. Unless its nodes are `all_entities`, some are folded into their owners."""
        ids, predicates = np.array([*map(id_of, self._nodes)], object), list(self._predicates)
        head, predicate, tail = np.frombuffer(self._links, np.int32).reshape(-1, 3).T
        links = pd.DataFrame(
            {"head": head, "predicate": pd.Categorical.from_codes(predicate, predicates), "tail": tail}
        )
        columns = [*map(column_of_predicate, predicates)]
        literals = [(node, columns[p], value, language) for node, p, value, language in self._literals if value]
        nodes = _Nodes(source, ids, vocabularies.with_restrictions_as_links(links, ids), literals)
        wanted = nodes.everything if reading.type is None else nodes.of_type(reading.type)
        asked = ~nodes.everything if reading.type is None else wanted
        nodes.fold_values(~nodes.everything if all_entities else ~asked)
        nodes.choose_entities([self._nodes[key] for key in predicates if key in self._nodes and ":" in key], asked)
        nodes.name_by_iris()
        if not all_entities:
            nodes.describe(asked)
        kept, attributes, edges = nodes.is_entity, nodes.attributes, nodes.edges

        position, present = np.cumsum(kept) - 1, {*attributes["column"].unique(), *edges["relation"].unique()}
        attributes = without_ignored(attributes[kept[attributes["entity"]]], "column", reading.ignore)
        edges = without_ignored(edges[kept[edges["head"]] & kept[edges["tail"]]], "relation", reading.ignore)
        records = {
            "id": ids,
            "row": 0,
            "wanted": wanted,
            "property": nodes.is_property,
            "mentioned": nodes.is_mentioned,
        }
        return in_canonical_order(
            source,
            sorted({*columns, *present}),
            pd.DataFrame(records | {"iri": [resolved(key, source) for key in self._nodes]})[kept],
            attributes.assign(entity=position[attributes["entity"]]),
            edges.assign(head=position[edges["head"]], tail=position[edges["tail"]]),
        )


class _Nodes:
    """A graph's nodes on their way to being entities. The methods are called in the order in which they stand."""

    def __init__(
        self, source: str, ids: np.ndarray, links: pd.DataFrame, literals: list[tuple[int, str, str, str]]
    ) -> None:
        self._source, self._ids, self.everything = source, ids, np.ones(len(ids), bool)
        predicates = links["predicate"].cat
        columns = np.array([*map(column_of_predicate, predicates.categories)], object)
        typing = links["predicate"].isin(TYPES).to_numpy()
        pointing = np.array([column.casefold() in POINTERS for column in columns], bool)[predicates.codes]
        self._types, self._pointers, self._links = links[typing], links[pointing], links[~typing & ~pointing]
        self._blank = np.array([key.startswith("_:") for key in ids], bool)

        typed, pointers = (each[~self._blank[each["tail"]]] for each in (self._types, self._pointers))
        classes = {kind: local_name(ids[kind]) for kind in typed["tail"].unique()}
        literals += [(node, "type", classes[kind], "") for node, kind in zip(typed["head"], typed["tail"], strict=True)]
        literals += [
            (node, column_of_predicate(key), ids[to], "") for node, key, to in pointers.itertuples(index=False)
        ]
        self.attributes = pd.DataFrame(literals, columns=["entity", "column", "value", "language"]).astype(
            {"entity": int}
        )
        relations = pd.Categorical(columns).take(self._links["predicate"].cat.codes.to_numpy())
        self.edges = pd.DataFrame({"head": self._links["head"], "relation": relations, "tail": self._links["tail"]})
        self.is_property = self._typed(PROPERTIES)
        described = self._mask(self.attributes["entity"][self.attributes["column"] != "type"], self._links["head"])
        self.is_mentioned = ~described

    def _mask(self, *nodes: np.ndarray | pd.Series | list[int]) -> np.ndarray:
        return np.bincount(np.concatenate(nodes).astype(int), minlength=len(self._ids)) > 0

    def _typed(self, classes: Collection[str]) -> np.ndarray:
        kinds = [kind for kind in self._types["tail"].unique() if self._ids[kind] in classes]
        return self._mask(self._types["head"][self._types["tail"].isin(kinds)])

    def of_type(self, name: str) -> np.ndarray:
        return vocabularies.of_type(self._source, name, self._ids, self._types, self._links)

    def fold_values(self, may_fold: np.ndarray) -> None:
        """Fold in the blank nodes that something points at and, of those that `may_fold`, the nodes that are texts."""
        self._owned = self._blank & self._mask(self._links["tail"])
        if may_fold.any() and len(self.edges):
            self._owned |= may_fold & text_nodes(self.attributes, self.edges, self._ids)
        if self._owned.any():
            told = self.attributes[~(self._owned[self.attributes["entity"]] & (self.attributes["column"] == "type"))]
            attributes, self.edges = inlined(self._source, told, self.edges, self._owned)
            self.attributes = plain_columns(attributes).reset_index(drop=True)

    def choose_entities(self, predicates: list[int], asked: np.ndarray) -> None:
        """Classes and properties are entities if they outnumber the other things, or are `asked` for by type."""
        ids, links = self._ids, self._links
        kept = ~self._mask(self._pointers["tail"])
        kept |= self._mask(links["head"], links["tail"], self._pointers["head"], self.attributes["entity"])
        kept &= (
            ~self._owned
            & ~(self._blank & self.is_mentioned)
            & ~np.array([key.startswith(BUILT_IN) for key in ids], bool)
        )
        built_in = {key for key in ids[self._types["tail"].unique()] if SCHEMA.fullmatch(key)}
        schema = self._typed(built_in) | self._mask(self._types["tail"], predicates)
        self._terms = kept & ~self._blank & (self._typed(CLASSES) | self.is_property)
        things = kept & ~schema & ~self.is_mentioned
        self._terms &= (self._terms.sum() > things.sum()) | (self._terms & asked).any()
        cells = self.attributes[self.attributes["column"] == vocabularies.OBSOLETE]
        obsolete = cells["entity"][cells["value"].isin(["true", "1"])]
        self.is_entity = (kept & ~schema) | (self._terms & ~self._mask(obsolete))
        _name_by_content(ids, self.attributes, self._blank & self.is_entity)

    def name_by_iris(self) -> None:
        """Give an entity with no label the end of its IRI for a name, unless that is a key."""
        cells = self.attributes
        joined = cells["column"].isin([NAME, SYNONYM]) & self._terms[cells["entity"]]
        cells.loc[joined, "value"] = cells["value"][joined].str.replace("_", " ")
        unnamed = np.flatnonzero(self.is_entity & ~self._blank & ~self._named)
        if len(unnamed):
            names = readable_names(self._ids[unnamed])
            names[self._terms[unnamed]] = [*map(in_words, names[self._terms[unnamed]])]
            named = pd.DataFrame({"entity": unnamed, "column": NAME, "value": names, "language": ""})
            self.attributes = pd.concat([cells, named[names != ""]], ignore_index=True)

    @property
    def _named(self) -> np.ndarray:
        return self._mask(self.attributes["entity"][self.attributes["column"] == NAME])

    def describe(self, asked: np.ndarray) -> None:
        """Find the names of the classes that have none. Fold the nodes that are still nameless into their owners."""
        own = self.is_entity & ~self.is_mentioned & ~self._terms
        if not (own & ~self._named).any():
            return
        kind = self._kinds(own)

        def in_nameless_class() -> np.ndarray:
            share = pd.Series(self._named[own]).groupby(kind[own]).mean().reindex(kind).to_numpy()
            return own & ~self._named & (share < NAMED_SHARE)

        def with_names(by_values_alone: bool) -> pd.DataFrame:
            return with_found_names(self.attributes, np.where(in_nameless_class(), kind, -1), by_values_alone)

        self.attributes = with_names(False)
        guessed, nameless = with_names(True), in_nameless_class()
        nameable = self._mask(guessed["entity"][guessed["column"] == NAME])
        protected = np.isin(kind, kind[nameless & nameable])
        facts = np.bincount(
            np.r_[self.attributes["entity"], self.edges["head"], self.edges["tail"]], minlength=len(kind)
        )
        self._fold(kind, (own | self._terms) & (~nameless | asked), nameless & ~protected & ~asked, facts)
        # Where no class of a group has a sure name, the one that most is said of owns the others.
        waiting = nameless & ~asked
        for best in pd.Series(facts[waiting]).groupby(kind[waiting]).mean().nlargest(MOST_ROOTS).index:
            waiting &= self.is_entity
            roots, waiting = waiting & (kind == best), waiting & (kind != best)
            self._fold(kind, roots, waiting, np.where(protected & waiting, facts.max() + 1, facts))
        own &= self.is_entity
        self.attributes = with_names(True)

    def _fold(self, kind: np.ndarray, roots: np.ndarray, dependent: np.ndarray, facts: np.ndarray) -> None:
        if roots.any() and dependent.any() and len(placed := owners(self.edges, kind, roots, dependent, facts)):
            self.attributes, self.edges = folded(self.attributes, self.edges, placed, len(self._ids))
            self.is_entity[placed.index] = False

    def _kinds(self, among: np.ndarray) -> np.ndarray:
        """Number each node's class. An untyped node's is its namespace, with the commonest of its predicates."""
        typed = self.attributes[self.attributes["column"] == "type"]
        names = typed.sort_values("value").groupby("entity")["value"].sum().reindex(range(len(self._ids)))
        untyped = np.flatnonzero(among & names.isna())
        said = [
            self.attributes[["entity", "column"]],
            self.edges[["head", "relation"]].set_axis(["entity", "column"], axis=1),
        ]
        used = pd.concat([each.astype({"column": object}) for each in said]).drop_duplicates()
        used = used.assign(count=used.groupby("column")["entity"].transform("size")).sort_values(["count", "column"])
        usual = (
            used.drop_duplicates("entity", keep="last").set_index("entity")["column"].reindex(untyped, fill_value="")
        )
        spaces = namespaces(pd.Series(self._ids[untyped], untyped, object))
        return pd.factorize(names.astype(object).fillna(spaces + " " + usual).fillna(""))[0]


def _name_by_content(ids: np.ndarray, attributes: pd.DataFrame, ownerless: np.ndarray) -> None:
    """Give each blank node that nothing owns an id hashed from its values, since its label changes with each parse."""
    content = defaultdict(list)
    for node, *value in attributes[ownerless[attributes["entity"]]].itertuples(index=False):
        content[node].append(value)
    seen: dict[str, int] = defaultdict(int)
    for node in np.flatnonzero(ownerless):
        digest = hashlib.sha256(repr(sorted(content[node])).encode()).hexdigest()[:16]
        seen[digest] += 1
        ids[node] = f"_:h{digest}-{seen[digest]}"
