"""Triples, from whatever format, into an EntitySet."""

from __future__ import annotations

import hashlib
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import unquote

import numpy as np
import pandas as pd

from em_dagster.config.matching import Reading
from em_dagster.core.errors import InputError
from em_dagster.reading.entities import NAME, EntitySet, in_canonical_order
from em_dagster.reading.tables import without_ignored

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
TYPES = {f"{RDF}type", "rdf:type", "type", "a"}
LIST_LINKS = {f"{RDF}first", f"{RDF}rest"}
NAMES = {"label", "preflabel", "name", "title"}  # local names, so any vocabulary's will do
POINTERS = {"sameas", "exactmatch", "seealso"}  # their objects are other people's ids, not entities of this graph
SCHEMA = re.compile(r"https?://www\.w3\.org/(2002/07/owl|2000/01/rdf-schema|1999/02/22-rdf-syntax-ns)#"
                    r"(\w*Property|Class|Ontology|Restriction|Datatype|Axiom)")  # fmt: skip
MAX_FOLDED = 20  # a graph may grow this many times over by copying shared blank nodes to each owner


def local_name(iri: str) -> str:
    """Return the readable end of an IRI. Under /resource/ and its like, a slash is part of the name, as in PL/I."""
    if not re.match(r"[A-Za-z][\w+.-]*://|urn:", iri):
        return iri
    iri = re.sub(r"#(id|this|me|it)$", "", iri)  # these only tell a thing from its web page
    known = re.match(r"https?://[^/]+/(?:resource|wiki|entity|property|ontology)/([^#]+)$", iri)
    return unquote(known[1] if known else re.split(r"[/#]" if "/" in iri else ":", iri.rstrip("/#"))[-1])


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

    def build(self, source: str, reading: Reading) -> EntitySet:
        """Return the graph as an EntitySet, without classes and properties, and with owned blank nodes inlined."""
        ids = np.array(list(self._nodes), object)
        columns = np.array([_column(predicate) for predicate in self._predicates], object)
        links = np.frombuffer(self._links, np.int32).reshape(-1, 3)
        typing = np.array([predicate in TYPES for predicate in self._predicates], bool)[links[:, 1]]
        pointing = np.array([column.casefold() in POINTERS for column in columns], bool)[links[:, 1]]
        types, pointers, links = links[typing], links[pointing], links[~typing & ~pointing]

        literals = [(node, columns[p], value, language) for node, p, value, language in self._literals if value]
        classes = {kind: local_name(ids[kind]) for kind in np.unique(types[:, 2]) if not ids[kind].startswith("_:")}
        literals += [(node, "type", classes[kind], "") for node, _, kind in types if kind in classes]
        literals += [(node, columns[p], ids[to], "") for node, p, to in pointers if not ids[to].startswith("_:")]
        attributes = pd.DataFrame(literals, columns=["entity", "column", "value", "language"]).astype({"entity": int})
        relations = pd.Categorical(columns).take(links[:, 1])
        edges = pd.DataFrame({"head": links[:, 0], "relation": relations, "tail": links[:, 2]})

        is_entity = np.ones(len(ids), bool)
        is_entity[pointers[:, 2]] = False
        is_entity[np.concatenate([links[:, 0], links[:, 2], pointers[:, 0], attributes["entity"]])] = True
        is_entity[types[:, 2]] = False
        is_entity[types[np.isin(types[:, 2], [kind for kind in classes if SCHEMA.fullmatch(ids[kind])]), 0]] = False
        is_entity[
            [self._nodes[key] for key in [*self._predicates, f"{RDF}nil"] if key in self._nodes and ":" in key]
        ] = False

        blank = np.array([key.startswith("_:") for key in ids], bool)
        if blank.any():
            owned = blank & np.isin(np.arange(len(ids)), links[:, 2])
            attributes, edges = _inline_blank_nodes(source, attributes, edges, owned)
            is_entity &= ~owned
            _name_by_content(ids, attributes, blank & is_entity)
        unnamed = np.setdiff1d(np.flatnonzero(is_entity & ~blank), attributes["entity"][attributes["column"] == NAME])
        names = [local_name(key).replace("_", " ") for key in ids[unnamed]]
        named = pd.DataFrame({"entity": unnamed, "column": NAME, "value": names, "language": ""})
        attributes = pd.concat([attributes, named]) if len(named) else attributes

        wanted = _of_type(source, reading.type, ids, types)
        position, present = np.cumsum(is_entity) - 1, {*attributes["column"].unique(), *edges["relation"].unique()}
        attributes = without_ignored(attributes[is_entity[attributes["entity"]]], "column", reading.ignore)
        edges = without_ignored(edges[is_entity[edges["head"]] & is_entity[edges["tail"]]], "relation", reading.ignore)
        return in_canonical_order(
            source,
            sorted({*columns, *present}),
            pd.DataFrame({"id": ids[is_entity], "row": 0, "wanted": wanted[is_entity]}),
            attributes.assign(entity=position[attributes["entity"]]),
            edges.assign(head=position[edges["head"]], tail=position[edges["tail"]]),
        )


def _column(predicate: str) -> str:
    """Return the column under which a predicate's values are filed."""
    if predicate in LIST_LINKS:
        return ""
    name = local_name(predicate)
    return NAME if name.rpartition(":")[2].casefold() in NAMES else name


def _of_type(source: str, name: str | None, ids: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Return a mask of the nodes that have the rdf:type `name`, or of all nodes if it is None."""
    if name is None:
        return np.ones(len(ids), bool)
    classes = np.unique(types[:, 2])
    chosen = [kind for kind in classes if ids[kind] == name or local_name(ids[kind]).casefold() == name.casefold()]
    if not chosen:
        present = ", ".join(sorted(ids[classes])[:20]) or "none"
        raise InputError(f"{source} has no entity of type '{name}'. Give --type one of its types: {present}.")
    return np.isin(np.arange(len(ids)), types[np.isin(types[:, 2], chosen), 0])


def _inline_blank_nodes(
    source: str, attributes: pd.DataFrame, edges: pd.DataFrame, owned: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Copy the values and edges of blank nodes to their owners, under dotted names such as address.city."""
    values, links = defaultdict(list), defaultdict(list)
    for node, *value in attributes[owned[attributes["entity"]]].itertuples(index=False):
        values[node].append(value)
    for head, relation, tail in edges[owned[edges["head"]] | owned[edges["tail"]]].itertuples(index=False):
        links[head].append((relation, tail))

    def dotted(path: str, name: str) -> str:
        return ".".join(filter(None, (path, name)))

    def reach(owner: int) -> Iterator[tuple[str, int]]:
        """Yield each blank node under the owner once, by its shortest path, and the entities that they point to."""
        level, seen = [("", owner)], set()
        while level:
            steps = sorted((dotted(path, relation), to) for path, node in level for relation, to in links.get(node, ()))
            level = []
            for path, node in steps:
                if node not in seen:
                    yield path, node
                    if owned[node]:
                        seen.add(node)
                        level.append((path[:200], node))

    new_values, new_edges = [], []
    allowance = MAX_FOLDED * (len(attributes) + len(edges)) + 100_000
    for owner in [node for node in links if not owned[node]]:
        for path, node in reach(owner):
            if owned[node]:
                new_values += [(owner, dotted(path, column), *rest) for column, *rest in values.get(node, ())]
            else:
                new_edges.append((owner, path, node))
            allowance -= 1 + len(values.get(node, ()))
        if allowance < 0:
            raise InputError(f"{source}: many entities share a large tree of blank nodes. Give its root an IRI.")
    if new_values:
        attributes = pd.concat([attributes, pd.DataFrame(new_values, columns=attributes.columns)])
    if new_edges:
        edges = pd.concat([edges.astype({"relation": object}), pd.DataFrame(new_edges, columns=edges.columns)])
    return attributes, edges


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
