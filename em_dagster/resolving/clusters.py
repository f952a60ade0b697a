"""Stable cluster ids: a cluster keeps its id from one run of a job to the next."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from em_dagster.blocking.search import pair_keys
from em_dagster.core.errors import InputError
from em_dagster.core.hashing import hashes
from em_dagster.core.strings import arrow, column_of, encoded, found_in, joined_with, objects, sort_ranks
from em_dagster.reading.entities import EntitySet
from em_dagster.storage.frames import plain_table
from em_dagster.storage.saved_jobs import undated

FORMAT_VERSION = 1
RECORD = ["source", "id"]
TEXTS = [*RECORD, "cluster_id"]
ATTRIBUTES = b"PANDAS_ATTRS"  # the key in a Parquet file's metadata under which pandas keeps a frame's `attrs`


@dataclass(frozen=True)
class Clusters:
    """Every record's cluster id, and what changed since the last run.

    `table` has source, id and cluster_id, and `changes` has change, cluster_id and earlier_id. `ledger` is what the
    next run needs: the table, with `present`, and the last cluster of each record that has left. `rows` has the
    table's row of each left record and then of each right, or -1 if it is outside the job's type.
    """

    table: pd.DataFrame
    changes: pd.DataFrame
    ledger: pd.DataFrame
    rows: np.ndarray


def listed(*sides: EntitySet) -> pd.DataFrame:
    """Return the source, id, row, wanted and id_order of a job's records: the left and the right, or the one set's."""
    names = [sides[0].records["source"]] if len(sides) == 1 else ["left", "right"]
    parts = [
        side.records[["id", "row", "wanted"]].assign(source=name, id_order=side.id_order)
        for side, name in zip(sides, names, strict=True)
    ]
    return pd.concat(parts, ignore_index=True)


def name_clusters(records: pd.DataFrame, groups: np.ndarray, ledger: pd.DataFrame) -> Clusters:
    """Give each group of records a cluster id, reusing those in the last run's `ledger`.

    A previous id goes to the cluster with most of its records, and a cluster takes the id that brings it most.
    """
    rows, wanted = np.full(len(records), -1, np.int32), np.flatnonzero(records["wanted"])
    records = records.assign(group=groups)[records["wanted"]]
    source, sources = encoded(records["source"])
    ledger, order = (
        renamed(ledger, sources.to_pylist()),
        np.argsort(pair_keys(sort_ranks(sources)[source], records["id_order"].to_numpy())),
    )
    sources, ids, row = sources.take(source[order]), arrow(records["id"]).take(order), records["row"].to_numpy()[order]
    keys, previous_keys = joined_with("\0", sources, ids), joined_with("\0", ledger["source"], ledger["id"])
    group, place = pd.factorize(records["group"].to_numpy()[order])[0], found_in(keys, previous_keys)
    former, former_ids = encoded(ledger["cluster_id"])
    known = pd.DataFrame({"group": group[place >= 0], "former": former[place[place >= 0]]})
    known["present"] = ledger["present"].to_numpy()[place[place >= 0]]
    overlaps = known.groupby(["group", "former"], sort=False, as_index=False)["present"].agg(["sum", "size"])
    inherited = _inherited_ids(overlaps.sort_values(["sum", "size"], ascending=False, kind="stable"))
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(group), prepend=-1))
    chosen = np.full(len(firsts), -1)
    chosen[inherited["group"]] = inherited["former"]
    new_ids = _new_ids(keys.take(firsts[chosen < 0]), former_ids)
    chosen[chosen < 0] = len(former_ids) + np.arange(len(new_ids))
    names = pa.concat_arrays([former_ids, new_ids]).take(chosen)
    columns = {"source": sources, "id": ids, "cluster_id": names.take(group)}
    table = pd.DataFrame({name: column_of(texts) for name, texts in columns.items()}, copy=False)
    gone = ledger[np.bincount(place + 1, minlength=len(ledger) + 1)[1:] == 0].assign(present=False)
    moved = overlaps[overlaps["sum"] > 0]
    changes = _changes(moved, names, former_ids, pd.unique(former[ledger["present"]]))
    kept = pd.concat([table.assign(present=True), gone.astype(dict(table.dtypes))], ignore_index=True)
    if row.any():
        table["row"] = pd.arrays.IntegerArray(row.astype(np.int64), row == 0)
    rows[wanted[order]] = np.arange(len(order))
    return Clusters(table, changes, kept, rows)


def kept_clusters(records: pd.DataFrame, ledger: pd.DataFrame) -> Clusters:
    """Return the clusters that the ledger has for the `listed` records."""
    table = ledger[ledger["present"]]
    rows = found_in(*(joined_with("\0", each["source"], each["id"]) for each in (records, table)))
    return Clusters(table, pd.DataFrame(), ledger, rows)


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


def _new_ids(keys: pa.Array, used: pa.Array) -> pa.Array:
    """Return an id for each new cluster, hashed from its first record's key, and never one that the job has `used`."""
    numbers = hashes(keys)
    digits = numbers.astype(">u8").tobytes().hex().encode()
    ids = joined_with("", "c", pa.Array.from_buffers(pa.binary(16), len(keys), [None, pa.py_buffer(digits)]))
    clashing = found_in(ids, used) >= 0
    if (np.diff(np.sort(numbers)) == 0).any():
        clashing |= pd.Series(numbers).duplicated().to_numpy()
    if not clashing.any():
        return ids
    others = _new_ids(joined_with("", keys.filter(clashing), "+"), pa.concat_arrays([used, ids]))
    return pc.replace_with_mask(ids, clashing, others)


def _changes(moved: pd.DataFrame, names: pa.Array, former_ids: pa.Array, before: np.ndarray) -> pd.DataFrame:
    """Return the split, merged, new and removed clusters; none on a first run.

    `moved` has each group with each former cluster that it has records of.
    """
    group, former = moved["group"].to_numpy(), moved["former"].to_numpy()
    kind = np.where(moved["former"].duplicated(keep=False), "split", "merged")
    now, earlier = names.take(group), former_ids.take(former)
    left = np.asarray(pc.not_equal(now, earlier))
    new = names.take(np.delete(np.arange(len(names)), group)) if len(before) else names[:0]
    removed = former_ids.take(before[~np.isin(before, former)])
    parts = [
        pd.DataFrame(
            {"change": kind[left], "cluster_id": objects(now.filter(left)), "earlier_id": objects(earlier.filter(left))}
        ),
        pd.DataFrame({"change": "new", "cluster_id": objects(new), "earlier_id": ""}),
        pd.DataFrame({"change": "removed", "cluster_id": "", "earlier_id": objects(removed)}),
    ]
    columns = ["change", "cluster_id", "earlier_id"]
    return pd.concat(parts)[columns].astype(object).sort_values(columns, ignore_index=True)


def read_ledger(path: Path | None, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the cluster ids that the last run saved, or an empty ledger if there are none."""
    if not path or not path.exists():
        return pd.DataFrame(dict.fromkeys(TEXTS, column_of([])) | {"present": np.zeros(0, bool)})
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            if json.loads(file.schema_arrow.metadata[ATTRIBUTES])["version"] > FORMAT_VERSION:
                raise InputError(f"{path} was saved by a newer release. Upgrade em-dagster.")
            table = file.read(columns or [*TEXTS, "present"])
        texts = {name: column_of(table[name]) for name in TEXTS if name in table.column_names}
        return pd.DataFrame(texts | {"present": table["present"].to_numpy()}, copy=False)
    except (OSError, pa.ArrowException, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} holds the job's cluster ids, and is damaged. Restore it, or delete it to start anew."
        ) from None


def write_ledger(ledger: pd.DataFrame, path: Path) -> None:
    table = plain_table(ledger).replace_schema_metadata({ATTRIBUTES: json.dumps({"version": FORMAT_VERSION})})
    pq.write_table(table, path, use_dictionary=["source"], write_statistics=False, write_page_checksum=True)
