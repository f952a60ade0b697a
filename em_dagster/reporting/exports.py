"""Optional exports, which put the sources' own columns beside the results."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from em_dagster.core.strings import with_objects
from em_dagster.fields.base import Field
from em_dagster.reading.entities import EntitySet

LIST_SEPARATOR = "; "
INDIVISIBLE = ("address", "premises", "coordinates", "birth_date")  # types whose parts only make sense together
CLUSTER = "\0cluster"  # no column of the user's starts with a NUL


def wide(entities: EntitySet) -> pd.DataFrame:
    """Return a table with a row for each id, and the source's columns in order. A list's values share one cell."""
    cells = entities.attributes.astype({"column": object, "value": object})
    lists = cells.duplicated(["entity", "column"], keep=False)
    together = cells[lists].groupby(["entity", "column"], as_index=False)["value"].agg(LIST_SEPARATOR.join)
    cells = pd.concat([cells[~lists], together]) if lists.any() else cells
    table = cells.pivot(index="entity", columns="column", values="value")
    columns = [name for name in dict.fromkeys([*entities.columns, *table]) if name in table]
    return table.reindex(index=range(len(entities)), columns=columns).set_axis(entities.ids).astype(object).fillna("")


def joined_matches(matches: pd.DataFrame, left: EntitySet, right: EntitySet) -> pd.DataFrame:
    """Return the matches with both records' columns, prefixed left_ and right_."""
    matches = with_objects(matches)
    for side, entities in (("left", left), ("right", right)):
        matches = matches.join(wide(entities).add_prefix(f"{side}_"), on=f"{side}_id", rsuffix="_original")
    return matches


def joined_clusters(clusters: pd.DataFrame, sources: dict[str, EntitySet]) -> pd.DataFrame:
    """Return the cluster table with each record's own columns, sorted by cluster."""
    rows = pd.concat({name: wide(entities) for name, entities in sources.items()}).fillna("")
    table = with_objects(clusters).join(rows, on=["source", "id"], rsuffix="_original")
    return table.sort_values(["cluster_id", "source", "id"], ignore_index=True)


def merged(clusters: pd.DataFrame, records: EntitySet, fields: Sequence[Field]) -> pd.DataFrame:
    """Return one record for each cluster. Each column has its commonest value there and, in a tie, the longest.

    The columns of an address, a location or a birth date all come from one record, the one that fills most of them.
    """
    clusters = with_objects(clusters)
    cluster = with_objects(records.records[["source", "id"]]).merge(clusters, how="left")["cluster_id"].to_numpy()
    cells = wide(records).set_axis(pd.Index(cluster, name=CLUSTER))
    together = [[name for names in each.left.values() for name in names] for each in fields if each.type in INDIVISIBLE]
    alone = [[name] for name in cells if not any(name in names for names in together)]
    chosen = {name: column for names in together + alone for name, column in _best_values(cells[names]).items()}
    table = clusters.groupby("cluster_id").size().to_frame("records")
    for name in cells:
        shown = f"{name}_original" if name in ("records", "cluster_id") else name
        table[shown] = chosen[name].reindex(table.index, fill_value="")
    return table.reset_index()


def _best_values(cells: pd.DataFrame) -> pd.DataFrame:
    """Return each cluster's fullest row of these columns, and of those the commonest and then the longest."""
    rows = cells.reset_index().value_counts().reset_index(name="\0votes")
    lengths = rows[cells.columns].map(len)
    rows = rows.assign(**{"\0filled": (lengths > 0).sum(axis=1), "\0length": lengths.sum(axis=1)})
    best = rows.sort_values(["\0filled", "\0votes", "\0length", *cells]).drop_duplicates(CLUSTER, keep="last")
    return best.set_index(CLUSTER)[cells.columns]
