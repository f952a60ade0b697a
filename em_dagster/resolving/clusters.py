"""Stable cluster ids: a cluster keeps its id from one run of a job to the next."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.core.errors import InputError
from em_dagster.core.strings import coded, found_in, hashes, joined_with, objects
from em_dagster.reading.entities import EntitySet
from em_dagster.storage.saved_jobs import undated

FORMAT_VERSION = 1
RECORD = ["source", "id"]


@dataclass(frozen=True)
class Clusters:
    """Every record's cluster id, and what changed since the last run.

    `table` has source, id and cluster_id, and `changes` has change, cluster_id and earlier_id. `ledger` is what the
    next run needs: the table, with `present`, and the last cluster of each record that has left.
    """

    table: pd.DataFrame
    changes: pd.DataFrame
    ledger: pd.DataFrame


def listed(*sides: EntitySet) -> pd.DataFrame:
    """Return the source, id, row and wanted of a job's records: the left and then the right, or the one set's."""
    names = [sides[0].records["source"]] if len(sides) == 1 else ["left", "right"]
    parts = [side.records[["id", "row", "wanted"]].assign(source=name) for side, name in zip(sides, names, strict=True)]
    return pd.concat(parts, ignore_index=True)


def name_clusters(records: pd.DataFrame, groups: np.ndarray, ledger: pd.DataFrame) -> Clusters:
    """Give each group of records a cluster id, reusing those in the last run's `ledger`.

    A previous id goes to the cluster with most of its records, and a cluster takes the id that brings it most.
    """
    records = records.assign(group=groups)[records["wanted"]]
    ledger = renamed(ledger, records["source"].unique())
    keys, previous_keys = (joined_with("\0", table["source"], table["id"]) for table in (records, ledger))
    order = pc.sort_indices(keys)
    records, keys = records.iloc[order.to_numpy()].reset_index(drop=True), keys.take(order)
    group, place = pd.factorize(records["group"])[0], found_in(keys, previous_keys)
    former, former_ids = coded(ledger["cluster_id"])
    known = pd.DataFrame({"group": group[place >= 0], "former": former[place[place >= 0]]})
    known["present"] = ledger["present"].to_numpy()[place[place >= 0]]
    overlaps = known.groupby(["group", "former"], sort=False, as_index=False)["present"].agg(["sum", "size"])
    inherited = _inherited_ids(overlaps.sort_values(["sum", "size"], ascending=False, kind="stable"))
    names = np.full(group.max(initial=-1) + 1, "", object)
    names[inherited["group"]] = former_ids[inherited["former"]]
    firsts = np.flatnonzero(~records["group"].duplicated() & (names == "")[group])
    names[group[firsts]] = _new_ids(objects(keys.take(firsts)), former_ids)
    table = records[RECORD].assign(cluster_id=names[group])
    gone = ledger[np.bincount(place + 1, minlength=len(ledger) + 1)[1:] == 0].assign(present=False)
    moved = overlaps[overlaps["sum"] > 0]
    changes = _changes(moved, names, former_ids, pd.unique(former[ledger["present"]]))
    kept = pd.concat([table.assign(present=True), gone], ignore_index=True)
    if records["row"].any():
        table["row"] = records["row"].astype("Int64").mask(records["row"] == 0)
    return Clusters(table, changes, kept)


def renamed(ledger: pd.DataFrame, sources: Collection[str]) -> pd.DataFrame:
    """Return the ledger under today's source names. A lone file may take any name, and one of several another date."""
    known, present = ledger["source"].unique(), ledger["source"][ledger["present"]].unique()
    gone, new = [name for name in present if name not in sources], [name for name in sources if name not in known]
    names = dict(zip(gone, new, strict=False)) if len(present) == len(sources) == 1 else {}
    for name in gone:
        successors = [each for each in new if undated(each) == undated(name)]
        if len(successors) == 1 and [*map(undated, gone)].count(undated(name)) == 1:
            names[name] = successors[0]
    return ledger.assign(source=ledger["source"].replace(names)) if names else ledger


def _inherited_ids(overlaps: pd.DataFrame) -> pd.DataFrame:
    """Pair groups with former clusters greedily: keep, in order, each overlap whose two are both still free."""
    contested = overlaps["group"].duplicated(keep=False) | overlaps["former"].duplicated(keep=False)
    named, taken, won = set(), set(), []
    for at, group, former in overlaps.loc[contested, ["group", "former"]].itertuples():
        if group not in named and former not in taken:
            named.add(group)
            taken.add(former)
            won.append(at)
    return overlaps[~contested | overlaps.index.isin(won)]


def _new_ids(keys: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Return an id for each new cluster, hashed from its first record's key, and never one that the job has `used`."""
    ids = np.array([f"c{number:016x}" for number in hashes(keys).tolist()], object)
    clashing = (found_in(ids, used) >= 0) | (found_in(ids, ids) < np.arange(len(ids)))
    if clashing.any():
        ids[clashing] = _new_ids(keys[clashing] + "+", np.concatenate([used, ids]))
    return ids


def _changes(moved: pd.DataFrame, names: np.ndarray, former_ids: np.ndarray, before: np.ndarray) -> pd.DataFrame:
    """Return the split, merged, new and removed clusters; none on a first run.

    `moved` has each group with each former cluster that it has records of.
    """
    kind = np.where(moved["former"].duplicated(keep=False), "split", "merged")
    left = pd.DataFrame(
        {"change": kind, "cluster_id": names[moved["group"]], "earlier_id": former_ids[moved["former"]]}
    )
    new = np.delete(names, moved["group"]) if len(before) else names[:0]
    parts = [
        left[left["cluster_id"] != left["earlier_id"]],
        pd.DataFrame({"change": "new", "cluster_id": new, "earlier_id": ""}),
        pd.DataFrame(
            {"change": "removed", "cluster_id": "", "earlier_id": former_ids[before[~np.isin(before, moved["former"])]]}
        ),
    ]
    columns = ["change", "cluster_id", "earlier_id"]
    return pd.concat(parts)[columns].astype(object).sort_values(columns, ignore_index=True)


def read_ledger(path: Path | None) -> pd.DataFrame:
    """Return the cluster ids that the last run saved, or an empty ledger if there are none."""
    if not path or not path.exists():
        return pd.DataFrame(columns=[*RECORD, "cluster_id", "present"]).astype({"present": bool})
    try:
        ledger = pd.read_parquet(path, page_checksum_verification=True)
        version = ledger.attrs.pop("version")
    except (OSError, pa.ArrowException, KeyError, ValueError):
        raise InputError(
            f"{path} holds the job's cluster ids, and is damaged. Restore it, or delete it to start anew."
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was saved by a newer release. Upgrade em-dagster.")
    return ledger


def write_ledger(ledger: pd.DataFrame, path: Path) -> None:
    versioned = ledger.copy(deep=False)
    versioned.attrs["version"] = FORMAT_VERSION
    versioned.to_parquet(path, write_page_checksum=True)
