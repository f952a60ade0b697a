"""Labels and truth: pairs of ids from a table, owl:sameAs triples, an OAEI Alignment or a benchmark's pair file."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from em_dagster.config.databases import Table
from em_dagster.core.errors import InputError
from em_dagster.core.files import kind, read_text
from em_dagster.core.spreadsheets import unescaped
from em_dagster.core.strings import found_in
from em_dagster.reading import rdf
from em_dagster.reading.cells import as_text
from em_dagster.reading.database import read_table
from em_dagster.reading.documents import json_records
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.frames import numbered, read_parquet
from em_dagster.reading.graphs import local_name
from em_dagster.reading.grids import read_grid
from em_dagster.reading.layouts import is_split, split_pairs
from em_dagster.reading.sources import JSON, PARQUET, Source
from em_dagster.reading.triples import numbering, tab_rows

COLUMNS = ["left_id", "right_id", "label"]
SOURCES = ["left_source", "right_source"]
ALIASES = {name.replace("_", ""): name for name in [*COLUMNS, *SOURCES, "reviewed"]}
ALIASES |= {"ltableid": "left_id", "rtableid": "right_id"}
VERDICTS = dict.fromkeys(["1", "1.0", "true", "yes", "y"], 1) | dict.fromkeys(["0", "0.0", "false", "no", "n"], 0)
ZEROS = re.compile(r"(?<=^[01])([.,]0+)?(e\+0+)?$")  # as in 1,00 or 1.0E+00
VALIDATION_FOLDS = 5  # one labelled entity in five is kept for validation
LINKS = {"sameAs": 1, "exactMatch": 1, "differentFrom": 0}


@dataclass(frozen=True)
class Labels:
    """Labelled pairs. `pairs` has left and right (entity positions), label, reviewed and held_out.

    `unknown` has the pairs with an id that no record has. `digest` hashes the labels as written, and so stays the same
    when records come and go.
    """

    pairs: pd.DataFrame
    unknown: pd.DataFrame
    digest: str = ""

    @property
    def training(self) -> pd.DataFrame:
        """The pairs that are not held out."""
        return self.pairs[~self.pairs["held_out"]]

    @property
    def matches(self) -> pd.DataFrame:
        return self.pairs[self.pairs["label"] == 1]


def read_labels(source: Source | None, left: EntitySet, right: EntitySet, encoding: str | None = None) -> Labels:
    """Read labelled pairs of a left and a right record. With no `source`, there are none."""
    name, raw = _read_pairs(source, left, right, encoding)
    raw = raw.drop(columns=SOURCES, errors="ignore")
    places = [
        found_in(raw[column].to_numpy(object), entities.ids)
        for entities, column in zip((left, right), COLUMNS, strict=False)
    ]
    return _labels(name, raw, places[0], places[1], left, f"both {left.source} and {right.source}")


def read_labels_within(source: Source | None, records: EntitySet, encoding: str | None = None) -> Labels:
    """Read labelled pairs within one set, the lower position first. An id needs its source only if several have it."""
    name, raw = _read_pairs(source, records, records, encoding)
    ids, places = pd.Index(records.ids[: len(records) if len(raw) else 0]), []
    shared, unique = ids[ids.duplicated()], np.flatnonzero(~ids.duplicated(keep=False))
    raw = raw.reindex(
        columns=[*raw.columns.difference(SOURCES, sort=False), *SOURCES * records.has_several_sources], fill_value=""
    )
    for column, origin in zip(COLUMNS, SOURCES, strict=False):
        named = raw.get(origin, pd.Series("", raw.index)).to_numpy(object)
        for key in raw[column][(named == "") & raw[column].isin(shared)][:1]:
            raise InputError(f"{name}: several sources have the id '{key}'. Say which in a column {origin}.")
        by_id = np.append(unique, -1)[ids[unique].get_indexer(raw[column])]
        places.append(
            np.where(named == "", by_id, found_in(named + ":" + raw[column].to_numpy(object), records.shown_ids))
        )
    a, b = np.sort(places, axis=0)
    two_records = (a != b) | (a < 0)
    return _labels(name, raw[two_records], a[two_records], b[two_records], records, records.source)


def _labels(name: str, raw: pd.DataFrame, a: np.ndarray, b: np.ndarray, left: EntitySet, where: str) -> Labels:
    """Build Labels from the pairs as read, whose records are at the positions `a` and `b`, or -1 if unknown."""
    known = (a >= 0) & (b >= 0)
    if len(raw) and not known.any():
        first = raw.iloc[0]
        raise InputError(
            f"{name}: no pair names a record of {where}; the first is {first.left_id}, {first.right_id}. "
            "Check the order of the two columns, and --id."
        )
    pairs = (
        raw.assign(left=a, right=b)[known]
        .astype({"label": "int64", "reviewed": bool})
        .drop_duplicates(["left", "right", "label"])
    )
    for first in pairs[pairs.duplicated(["left", "right"])][:1].itertuples():
        raise InputError(f"{name}: the pair {first.left_id}, {first.right_id} is labelled both 1 and 0. Keep one.")
    pairs = pairs[["left", "right", "label", "reviewed"]].sort_values(["left", "right"], ignore_index=True)
    # Pairs are held out by left entity, so that no record is both trained and validated on. Reviewed pairs were
    # picked for their uncertainty, and so are no fair sample to validate on.
    held_out = left.records["content"].to_numpy()[pairs["left"]] % VALIDATION_FOLDS == 0
    held_out &= ~pairs["left"].isin(pairs["left"][pairs["reviewed"]]).to_numpy()
    written = raw.astype({"label": "int64", "reviewed": "int64"}).drop_duplicates()
    unknown = raw[~known].astype({"label": "int64", "reviewed": "int64"}).drop_duplicates()
    digest = f"{pd.util.hash_pandas_object(written, index=False).to_numpy().sum():x}"
    return Labels(pairs.assign(held_out=held_out), unknown.sort_values(COLUMNS, ignore_index=True), digest)


def _read_pairs(
    source: Source | None, left: EntitySet, right: EntitySet, encoding: str | None
) -> tuple[str, pd.DataFrame]:
    """Return the source's name and its rows: left_id, right_id, label, reviewed, and any columns of sources."""
    name = "the DataFrame of pairs" if isinstance(source, pd.DataFrame) else str(source)
    left_ids, right_ids = pd.Index(left.ids), pd.Index(right.ids)
    if source is None:
        raw = pd.DataFrame(columns=COLUMNS)
    elif isinstance(source, pd.DataFrame | Table):
        raw = _from_table(name, numbered(read_table(source) if isinstance(source, Table) else source))
    elif not source.is_file():
        raise InputError(f"{source} is not a file. Check the path.")
    elif is_split(source, Path(left.source)):
        raw = _from_table(name, split_pairs(source, encoding))
    elif kind(source) in PARQUET:
        raw = _from_table(name, numbered(read_parquet(source)))
    elif kind(source) in JSON:
        records = [record for _, record in json_records(source, read_text(source, encoding))]
        if not all(isinstance(record, dict) for record in records):
            raise InputError(f"{name} should hold objects with the keys left_id and right_id, and perhaps label.")
        raw = _from_table(name, numbered(pd.DataFrame(records or None, columns=None if records else COLUMNS)))
    elif kind(source) in rdf.FORMATS:
        raw = _from_rdf(source)
        fits = raw["left_id"].isin(left_ids) & raw["right_id"].isin(right_ids)
        backwards = ~fits & raw["left_id"].isin(right_ids) & raw["right_id"].isin(left_ids)  # sameAs is symmetric
        raw.loc[backwards, ["left_id", "right_id"]] = raw.loc[backwards, ["right_id", "left_id"]].to_numpy()
    elif kind(source) == "":
        raw = _from_pair_file(source, Path(left.source), Path(right.source), encoding)
    else:
        raw = _from_table(name, read_grid(source, COLUMNS[:2], encoding))
        for column, ids in (("left_id", left_ids), ("right_id", right_ids)):
            raw[column] = raw[column].where(raw[column].isin(ids), raw[column].map(unescaped))
    return name, raw.assign(reviewed=raw.get("reviewed", False))


def _from_table(name: str, table: pd.DataFrame) -> pd.DataFrame:
    header = [ALIASES.get(re.sub(r"[\W_]", "", str(column).casefold()), str(column)) for column in table.columns]
    if not {*COLUMNS[:2]} <= {*header} or any(header.count(column) > 1 for column in ALIASES.values()):
        raise InputError(f"{name} has the columns {', '.join(header)}. It needs left_id,right_id and may have label.")
    table = table.set_axis(header, axis=1).map(as_text)
    if "label" not in header:
        for column, cells in table.drop(columns=COLUMNS[:2]).items():
            if {VERDICTS.get(cell.casefold()) for cell in cells if cell} in ({0}, {0, 1}):
                raise InputError(f"{name}: the column '{column}' looks like labels. Rename it to label, or remove it.")
        table = table.assign(label="1")
    table = table[table["label"] != ""]  # a pair that nobody has answered yet
    verdicts = table["label"].map(lambda cell: VERDICTS.get(ZEROS.sub("", cell.casefold())))
    if verdicts.isna().any():
        row = verdicts.index[verdicts.isna()][0]
        raise InputError(f"{name}, row {row}: the label is '{table['label'][row]}'. Write 1 for a match, else 0.")
    reviewed = table["reviewed"].map(str.casefold).map(VERDICTS) == 1 if "reviewed" in table else False
    kept = [*COLUMNS, "reviewed", *(column for column in SOURCES if column in table)]
    return table.assign(label=verdicts, reviewed=reviewed)[kept]


def _from_rdf(path: Path) -> pd.DataFrame:
    rows = []
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for quad in rdf.quads(path):
        subject, value = (getattr(term, "value", "") for term in (quad.subject, quad.object))
        predicate = local_name(quad.predicate.value)
        if predicate in LINKS:
            rows.append((subject, value, LINKS[predicate]))
        elif part := re.search(r"(entity1|entity2|relation)$", predicate):  # the OAEI namespace often lacks its #
            cells[subject][part[1]] = value.strip()
    rows += [
        (cell["entity1"], cell["entity2"], 1)
        for cell in cells.values()
        if "entity1" in cell and "entity2" in cell and cell.get("relation", "=") in ("=", "Equivalence")
    ]
    if not rows and read_text(path).strip() and "Alignment" not in read_text(path):
        raise InputError(f"{path} holds no owl:sameAs triple and no Alignment cell. Check that it is the right file.")
    return pd.DataFrame(rows, columns=COLUMNS)


def _from_pair_file(path: Path, left: Path, right: Path, encoding: str | None) -> pd.DataFrame:
    """Read a file such as ref_ent_ids or ent_links. Its numbers stand for the IRIs in the folders' ent_ids files."""
    first, second = numbering(left / "ent_ids_1", encoding), numbering(right / "ent_ids_2", encoding)
    rows = [(first.get(a, a), second.get(b, b), 1) for _, (a, b, *_rest) in tab_rows(path, 2, encoding)]
    return pd.DataFrame(rows, columns=COLUMNS)
