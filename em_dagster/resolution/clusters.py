"""Every record once, with the id of the group that its matches put it in."""

from __future__ import annotations

import hashlib

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from em_dagster.entities import EntitySet
from em_dagster.matrices import incidence


def cluster(left: EntitySet, right: EntitySet, matches: pd.DataFrame) -> pd.DataFrame:
    """source, id and cluster_id. A cluster is named after its first member, so other records do not affect its id."""
    sides = [
        entities.records[entities.wanted].assign(source=side) for side, entities in (("left", left), ("right", right))
    ]
    records = pd.concat(sides).sort_values(["source", "id"], ignore_index=True)
    keys = pd.Index(records["source"] + "\0" + records["id"])
    a, b = (keys.get_indexer(f"{side}\0" + matches[f"{side}_id"]) for side in ("left", "right"))
    group = connected_components(incidence(a, b, (len(keys), len(keys))), directed=False)[1]
    first = np.unique(group, return_index=True)[1]
    names = np.array(["c" + hashlib.sha256(key.encode()).hexdigest()[:16] for key in keys[first]], object)
    table = records[["source", "id"]].assign(cluster_id=names[group])
    return table.assign(row=records["row"].astype("Int64").mask(records["row"] == 0)) if records["row"].any() else table
