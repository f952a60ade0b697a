"""Optional exports, which put the sources' own columns beside the results."""

from __future__ import annotations

import pandas as pd

from em_dagster.reading.entities import EntitySet

LIST_SEPARATOR = "; "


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
    for side, entities in (("left", left), ("right", right)):
        matches = matches.join(wide(entities).add_prefix(f"{side}_"), on=f"{side}_id", rsuffix="_original")
    return matches


def joined_clusters(clusters: pd.DataFrame, sources: dict[str, EntitySet]) -> pd.DataFrame:
    """Return the cluster table with each record's own columns, sorted by cluster."""
    rows = pd.concat({name: wide(entities) for name, entities in sources.items()}).fillna("")
    table = clusters.join(rows, on=["source", "id"], rsuffix="_original")
    return table.sort_values(["cluster_id", "source", "id"], ignore_index=True)


def merged(clusters: pd.DataFrame, records: EntitySet) -> pd.DataFrame:
    """Return one record for each cluster. Each column has its commonest value there and, in a tie, the longest."""
    cluster = records.records[["source", "id"]].merge(clusters, how="left")["cluster_id"].to_numpy()
    cells = wide(records).set_axis(pd.Index(cluster, name="\0cluster"))
    table = clusters.groupby("cluster_id").size().to_frame("records")
    for name, values in cells.items():
        votes = values[values != ""].rename("value").reset_index().value_counts().reset_index(name="votes")
        votes = votes.assign(length=votes["value"].map(len)).sort_values(["votes", "length", "value"])
        best = votes.drop_duplicates("\0cluster", keep="last").set_index("\0cluster")["value"]
        table[f"{name}_original" if name in ("records", "cluster_id") else name] = best.reindex(
            table.index, fill_value=""
        )
    return table.reset_index()
