"""Walk serialization (Yin et al., section 3.2): "Louvre located in Paris, Paris is a Place." for each walk.

The paper leaves the sampling open. Here a walk follows edges in either direction, and states each fact as it
was stored. First steps are drawn without replacement, no step returns along the edge just taken, and an entity
with no edges is its description alone. Draws depend on the seed and on content, not on file order.
"""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from em_dagster.config.encoders import Walks
from em_dagster.reading.entities import EntitySet
from em_dagster.serialization.values import joined, value_texts

WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[_.]")


def walk_texts(entities: EntitySet, walks: Walks) -> np.ndarray:
    """Return each entity's text: its values, followed by a sentence for each random walk from it."""
    if not entities.is_graph:
        return _sampled_attributes(entities, walks)
    edges, names = entities.edges, entities.names
    head, tail, relation = edges["head"].to_numpy(), edges["tail"].to_numpy(), edges["relation"].cat.codes.to_numpy()
    verbs = np.array([WORD_BREAK.sub(" ", name).lower() for name in edges["relation"].cat.categories], object)
    content = entities.records["content"].to_numpy()
    identity = _draw(content[head] + _draw(content[tail], 0) + pd.util.hash_array(verbs)[relation], walks.seed)

    # A step is an edge taken from one of its ends, and each entity's steps are contiguous, in the order drawn.
    inward = np.flatnonzero(head != tail)
    edge, start, end = np.r_[np.arange(len(head)), inward], np.r_[head, tail[inward]], np.r_[tail, head[inward]]
    order = np.lexsort((identity[edge], start))
    edge, start, end = edge[order], start[order], end[order]
    first = np.searchsorted(start, np.arange(len(entities) + 1))

    def facts(steps: np.ndarray) -> np.ndarray:
        return names[head[edge[steps]]] + " " + verbs[relation[edge[steps]]] + " " + names[tail[edge[steps]]]

    step = np.arange(len(edge))
    if walks.count != "all":
        step = step[step - first[start] < walks.count]
    root, sentences, walking = start[step], facts(step), np.arange(len(step))
    for depth in range(1, walks.length):
        onward = np.diff(first)[end[step]] > 1
        step, walking = step[onward], walking[onward]
        base, degree = first[end[step]], np.diff(first)[end[step]]
        pick = (_draw(identity[edge[step]] + content[root[walking]], depth) % (degree - 1).astype(np.uint64)).astype(
            int
        )
        step = base + np.where(edge[base + pick] == edge[step], degree - 1, pick)
        sentences[walking] += ", " + facts(step)

    paragraphs = joined(root, sentences + ".", len(entities), " ")
    described = value_texts(entities)
    return np.where(
        paragraphs == "", described, np.where(described == names, paragraphs, described + ". " + paragraphs)
    )


def _sampled_attributes(entities: EntitySet, walks: Walks) -> np.ndarray:
    """Return a table's texts, where a walk is one attribute: M of them, written as in the random-order scheme."""
    cells = entities.attributes
    parts = ("[COL] " + cells["column"].astype(object) + " [VAL] " + cells["value"].astype(object)).to_numpy(object)
    owner = cells["entity"].to_numpy()
    order = np.lexsort(
        (_draw(pd.util.hash_array(parts) + entities.records["content"].to_numpy()[owner], walks.seed), owner)
    )
    if walks.count != "all":
        order = order[np.arange(len(order)) - np.searchsorted(owner, owner) < walks.count]
    return joined(owner[order], parts[order], len(entities), " ")


def _draw(keys: np.ndarray, seed: int) -> np.ndarray:
    """Return a pseudo-random number for each key, which depends only on the key and the seed."""
    return pd.util.hash_array(pd.util.hash_array(keys) + np.uint64(seed))
