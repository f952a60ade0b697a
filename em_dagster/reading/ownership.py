"""Describing an entity by the nodes that belong to it: its blank nodes, its labels as nodes, and its events."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from em_dagster.core.errors import InputError
from em_dagster.reading.entities import NAME, SYNONYM
from em_dagster.reading.iris import readable_names

MAX_FOLDED = 20  # a graph may grow this many times over by copying shared blank nodes to each owner
MOSTLY = 0.8  # the share of a class's nodes, or of a predicate's objects, that must belong to one owner each
MOST_OWNED = 5  # nodes of a class for each owner, in the mean. With more, they are things in their own right
DEEPEST = 4  # links between an entity and a node that it owns
# The names of the relations and classes that say of a node that it is only a text.
TEXT_RELATIONS = rf"(?i)^(?:{SYNONYM}|has(?:broad|narrow)synonym|hasdefinition|hasdbxref)$"
TEXT_CLASSES = r"(?i)(?:^|_)(?:title|(?:linguistic_)?appellation|identifier|label|synonym|definition)$"
CONTENT = re.compile(rf"^(?P<column>{NAME}|{SYNONYM}|hasDefinition)\.(?:{NAME}|literalForm|value)$")


def text_nodes(attributes: pd.DataFrame, edges: pd.DataFrame, ids: np.ndarray) -> np.ndarray:
    """Return a mask of the nodes that only hold a text of the one node that points at them, such as a synonym."""
    typing, size = attributes["column"] == "type", len(ids)
    columns = attributes[~typing].drop_duplicates(["entity", "column"])
    counts = (np.bincount(each, minlength=size) for each in (edges["head"], edges["tail"], columns["entity"]))
    leaf = np.all([count == wanted for count, wanted in zip(counts, (0, 1, 1), strict=True)], axis=0)
    relations = edges["relation"].cat
    by_relation = np.asarray(relations.categories.str.contains(TEXT_RELATIONS), bool)[relations.codes]
    classes = attributes[typing].groupby("value")["entity"]
    said = np.zeros(size, bool)
    said[edges["tail"][by_relation & (leaf | (np.bincount(edges["head"], minlength=size) == 0))[edges["tail"]]]] = True
    for _, nodes in (each for each in classes if re.search(TEXT_CLASSES, each[0]) and leaf[each[1]].mean() >= MOSTLY):
        said[nodes[leaf[nodes]]] = True
    # A labelled leaf may be a thing of its own. One with any other text is not, unless its owner has a name too.
    named = np.isin(np.arange(size), columns["entity"][columns["column"] == NAME])
    bare = (leaf & ~named)[edges["tail"]] & (~named[edges["head"]] | (edges["relation"] == NAME))
    # Nor is it a text if both have names in their IRIs, and no other node has that one: Heat has the artist Braxton.
    own, owner = (pd.Series(readable_names(ids[edges[end][bare]])) for end in ("tail", "head"))
    bare[bare] = ((own == "") | (owner == "") | own.duplicated(keep=False)).to_numpy(bool)
    said[edges["tail"][bare & (bare.groupby(edges["relation"], observed=True).transform("mean") >= MOSTLY)]] = True
    return said


def plain_columns(attributes: pd.DataFrame) -> pd.DataFrame:
    """File the text of a label, a synonym or a definition that was a node as if it had been a literal."""
    names = {name: CONTENT.sub(r"\g<column>", name) for name in attributes["column"].unique()}
    return attributes.assign(column=attributes["column"].map(names))


def owners(
    edges: pd.DataFrame, kind: np.ndarray, roots: np.ndarray, dependent: np.ndarray, facts: np.ndarray
) -> pd.DataFrame:
    """Return, by node, the owner of each `dependent` one that belongs to one of the `roots`, and the path from that.

    `kind` numbers each node's class. A class is owned by way of one relation, in either direction, if nearly each of
    its nodes has one owner that way, and an owner has few. The nodes that were just placed then own further ones.
    Nodes with more `facts` than their owner are owned only one to one: an author does not own her books.
    """
    near = edges[dependent[edges["head"]] | dependent[edges["tail"]]].astype({"relation": object})
    steps = pd.concat(
        [
            pd.DataFrame({"node": near["tail"], "by": near["head"], "step": near["relation"]}),
            pd.DataFrame({"node": near["head"], "by": near["tail"], "step": near["relation"] + " of"}),
        ]
    )
    steps, sizes = steps[dependent[steps["node"]]], np.bincount(kind[dependent], minlength=kind.max(initial=0) + 1)
    first = steps["by"][roots[steps["by"]]].unique()
    placed = pd.DataFrame({"owner": first, "path": ""}, index=first)
    for _ in range(DEEPEST):
        found = steps[~steps["node"].isin(placed.index)].join(placed, "by", "inner")
        found = found.assign(kind=kind[found["node"]]).drop_duplicates(["node", "step", "owner"])
        found = found[~found.duplicated(["node", "step"], keep=False)]
        way = found.assign(surplus=facts[found["node"]] - facts[found["owner"]]).groupby(["kind", "step"])
        most = np.where(way["surplus"].transform("mean") > 0, 1 / MOSTLY, MOST_OWNED)
        count, holders = way["node"].transform("size"), way["owner"].transform("nunique")
        found = found.assign(each=count / holders)[(count >= MOSTLY * sizes[found["kind"]]) & (count <= most * holders)]
        found = found.sort_values(["each", "step", "path"]).drop_duplicates("node").set_index("node")
        if not len(found):
            break
        placed = pd.concat(
            [placed, found[["owner"]].assign(path=(found["path"] + "." + found["step"]).str.lstrip("."))]
        )
    return placed[placed["path"] != ""]


def folded(
    attributes: pd.DataFrame, edges: pd.DataFrame, placed: pd.DataFrame, size: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the values and links of the nodes that `owners` has placed to their owners, under dotted names."""
    owner, prefix = np.arange(size), np.full(size, "", object)
    owner[placed.index], prefix[placed.index] = placed["owner"], placed["path"] + "."
    attributes = attributes[(prefix[attributes["entity"]] == "") | (attributes["column"] != "type")]
    entity, (head, tail) = attributes["entity"].to_numpy(), (edges[end].to_numpy() for end in ("head", "tail"))
    relation = prefix[head] + edges["relation"].to_numpy(object)
    moved = pd.DataFrame({"head": owner[head], "relation": relation, "tail": owner[tail]})
    attributes = attributes.assign(entity=owner[entity], column=prefix[entity] + attributes["column"].to_numpy(object))
    return attributes, moved[(owner[head] != owner[tail]) | (head == tail)]


def inlined(
    source: str, attributes: pd.DataFrame, edges: pd.DataFrame, owned: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Copy the `owned` nodes' values and edges to those that point at them, under names such as address.city."""
    values, links = defaultdict(list), defaultdict(list)
    for node, *value in attributes[owned[attributes["entity"]]].itertuples(index=False):
        values[node].append(value)
    for head, relation, tail in edges[owned[edges["head"]] | owned[edges["tail"]]].itertuples(index=False):
        links[head].append((relation, tail))

    def dotted(path: str, name: str) -> str:
        return ".".join(filter(None, (path, name)))

    def reach(owner: int) -> Iterator[tuple[str, int]]:
        """Yield each owned node under the owner once, by its shortest path, and the entities that they point to."""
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
