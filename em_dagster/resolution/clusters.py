"""Every record once, with the id of its cluster. A cluster keeps its id from one run of a job to the next."""

from __future__ import annotations

import hashlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from em_dagster.entities import EntitySet
from em_dagster.errors import InputError

FORMAT_VERSION = 1
RECORD = ["source", "id"]


@dataclass(frozen=True)
class Clusters:
    """`table` has source, id and cluster_id, and `changes` has change, cluster_id and earlier_id.

    `ledger` is what the next run needs: the table, with `present`, and the last cluster of each record that has left.
    """

    table: pd.DataFrame
    changes: pd.DataFrame
    ledger: pd.DataFrame


def listed(*sides: EntitySet) -> pd.DataFrame:
    """source, id, row and wanted of a job's records: those of the left and then the right, or of the one set."""
    names = [sides[0].records["source"]] if len(sides) == 1 else ["left", "right"]
    parts = [side.records[["id", "row", "wanted"]].assign(source=name) for side, name in zip(sides, names, strict=True)]
    return pd.concat(parts, ignore_index=True)


def name_clusters(records: pd.DataFrame, groups: np.ndarray, ledger: pd.DataFrame) -> Clusters:
    """An earlier id goes to the cluster with most of its records, and a cluster takes the id that brings it most."""
    records = records.assign(group=groups)[records["wanted"]].sort_values(RECORD, ignore_index=True)
    if ledger["source"].nunique() == records["source"].nunique() == 1:  # a lone file may be renamed, as by date
        ledger = ledger.assign(source=records["source"][0])
    place = pd.Index(ledger["source"] + "\0" + ledger["id"]).get_indexer(
        keys := records["source"] + "\0" + records["id"]
    )
    known = ledger.iloc[place[place >= 0]].assign(group=records["group"].to_numpy()[place >= 0])
    shares = known.groupby(["group", "cluster_id"], sort=False, as_index=False)["present"].agg(["sum", "size"])
    shares = shares.sort_values(["sum", "size"], ascending=False, kind="stable")

    names: dict[int, str] = {}
    taken: set[str] = set()
    for group, name in zip(shares["group"].tolist(), shares["cluster_id"], strict=True):
        if group not in names and name not in taken:
            names[group] = name
            taken.add(name)
    used, firsts = set(ledger["cluster_id"]), ~records["group"].duplicated() & ~records["group"].isin(names)
    for group, key in zip(records["group"][firsts].tolist(), keys[firsts], strict=True):
        while (name := "c" + hashlib.sha256(key.encode()).hexdigest()[:16]) in used:
            key += "\0"
        names[group] = name

    table = records[RECORD].assign(cluster_id=records["group"].map(names).astype(object))
    gone = ledger[~np.isin(np.arange(len(ledger)), place)].assign(present=False)
    changes = _changes(shares[shares["sum"] > 0], names, ledger["cluster_id"][ledger["present"]])
    kept = pd.concat([table.assign(present=True), gone], ignore_index=True)
    if records["row"].any():
        table["row"] = records["row"].astype("Int64").mask(records["row"] == 0)
    return Clusters(table, changes, kept)


def _changes(shares: pd.DataFrame, names: dict[int, str], before: pd.Series) -> pd.DataFrame:
    """A first run has none."""
    moved = pd.DataFrame({"cluster_id": shares["group"].map(names), "earlier_id": shares["cluster_id"]}, dtype=object)
    now = pd.Index(names.values() if len(before) else [], dtype=object)
    left = moved[moved["cluster_id"] != moved["earlier_id"]]
    parts = [
        left.assign(change=np.where(moved["earlier_id"].duplicated(keep=False)[left.index], "split", "merged")),
        pd.DataFrame({"change": "new", "cluster_id": now[~now.isin(moved["cluster_id"])], "earlier_id": ""}),
        pd.DataFrame(
            {"change": "removed", "cluster_id": "", "earlier_id": before[~before.isin(moved["earlier_id"])].unique()}
        ),
    ]
    columns = ["change", "cluster_id", "earlier_id"]
    return pd.concat(parts)[columns].astype(object).sort_values(columns, ignore_index=True)


def read_ledger(path: Path | None) -> pd.DataFrame:
    if not path or not path.exists():
        return pd.DataFrame(columns=[*RECORD, "cluster_id", "present"]).astype({"present": bool})
    try:
        ledger = pd.read_parquet(path)
    except (OSError, pa.ArrowException):
        raise InputError(
            f"{path} holds the job's cluster ids, and is damaged. Restore it, or delete it to start anew."
        ) from None
    if ledger.attrs.pop("version") > FORMAT_VERSION:
        raise InputError(f"{path} was saved by a newer release. Upgrade em-dagster.")
    return ledger


def write_ledger(ledger: pd.DataFrame, path: Path) -> None:
    versioned = ledger.copy(deep=False)
    versioned.attrs["version"] = FORMAT_VERSION
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        versioned.to_parquet(Path(folder, path.name))
        Path(folder, path.name).replace(path)
