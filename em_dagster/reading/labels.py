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
from em_dagster.reading.grids import read_grid
from em_dagster.reading.iris import id_of, local_name
from em_dagster.reading.layouts import is_split, split_pairs
from em_dagster.reading.sources import JSON, PARQUET, Source
from em_dagster.reading.triples import numbering, tab_rows

COLUMNS = ["left_id", "right_id", "label"]
SOURCES = ["left_source", "right_source"]
# Whether a pair was picked for its uncertainty, and whether because the result was wrong. Neither is a fair sample.
FLAGS = ["reviewed", "correction"]
ALIASES = {name.replace("_", ""): name for name in [*COLUMNS, *SOURCES, *FLAGS]}
ALIASES |= {"ltableid": "left_id", "rtableid": "right_id"}
VERDICTS = dict.fromkeys(["1", "true", "yes", "y", "same"], 1) | dict.fromkeys(
    ["0", "false", "no", "n", "different"], 0
)
VERDICTS |= {"1.0": 1, "0.0": 0}
ZEROS = re.compile(r"(?<=^[01])([.,]0+)?(e\+0+)?$")  # as in 1,00 or 1.0E+00
VALIDATION_FOLDS = 5  # one labelled entity in five is kept for validation
LINKS = {"sameAs": 1, "exactMatch": 1, "differentFrom": 0}


@dataclass(frozen=True)
class Labels:
    """Labelled pairs. `pairs` has left and right (entity positions), label, the FLAGS, held_out, and stored,
    which says that it is one of the job's answers.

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
    def sampled_matches(self) -> pd.DataFrame:
        """The matches that speak for the whole job. One that was picked in review may be the only exception."""
        return self.matches[~self.matches[FLAGS].any(axis=1)]

    @property
    def matches(self) -> pd.DataFrame:
        return self.pairs[self.pairs["label"] == 1]


def without_corrections(labels: pd.DataFrame) -> pd.DataFrame:
    """Return the labels that a model may be fitted to. A correction was picked because the model was wrong."""
    return labels[~labels["correction"]]


def read_labels(source: Source | None, left: EntitySet, other: EntitySet | None, encoding: str | None = None) -> Labels:
    """Read labelled pairs of a left and an `other` record or, with no other side, of two left ones."""
    return labels_from(left, read_located(source, left, other, encoding))


def read_located(
    source: Source | None, left: EntitySet, other: EntitySet | None, encoding: str | None = None, strict: bool = False
) -> pd.DataFrame:
    """Read pairs, and return them `located`. A pair with no label is a match, unless the reading is `strict`."""
    name, rows = _read_pairs(source, left, left if other is None else other, encoding)
    if "label" not in rows:
        if strict:
            raise InputError(f"{name} has no column label. Write 1 in it for the same thing, and 0 for two.")
        rows = rows.assign(label=1)
    rows = located(name, rows, left, other)
    if len(rows) and not (rows["left"] >= 0).any():
        where, first = left.source if other is None else f"both {left.source} and {other.source}", rows.iloc[0]
        raise InputError(
            f"{name}: no pair names a record of {where}; the first is {first.left_id}, {first.right_id}. "
            "Check the order of the two columns, and --id."
        )
    known = rows[rows["left"] >= 0].drop_duplicates(["left", "right", "label"])
    for first in known[known.duplicated(["left", "right"])][:1].itertuples():
        raise InputError(f"{name}: the pair {first.left_id}, {first.right_id} is labelled both 1 and 0. Keep one.")
    return rows


def located(name: str, rows: pd.DataFrame, left: EntitySet, other: EntitySet | None) -> pd.DataFrame:
    """Return pairs of ids with their records' positions as left and right, both -1 if either is unknown.

    Within one set, the lower position comes first, and an id needs its source only if several have it.
    """
    several = other is None and left.has_several_sources
    rows = rows.reindex(columns=[*rows.columns.difference(SOURCES, sort=False), *SOURCES * several], fill_value="")
    places = []
    for column, origin, records in zip(COLUMNS, SOURCES, (left, left if other is None else other), strict=False):
        ids = rows[column].to_numpy(object)
        if not several:
            places.append(records.positions(ids))
            continue
        named = rows[origin].to_numpy(object)
        place = records.positions(named + ":" + ids)
        if (named == "").any():
            every = pd.Index(records.ids)
            for key in ids[(named == "") & pd.Index(ids).isin(every[every.duplicated()])][:1]:
                raise InputError(f"{name}: several sources have the id '{key}'. Say which in a column {origin}.")
            place = np.where(named == "", found_in(ids, records.records["id"]), place)
        places.append(place)
    a, b = np.where(np.minimum(*places) < 0, -1, np.sort(places, axis=0) if other is None else places)
    return rows.assign(left=a, right=b)[(a != b) | (a < 0) | (other is not None)]


def labels_from(left: EntitySet, given: pd.DataFrame, answers: pd.DataFrame | None = None) -> Labels:
    """Return the `located` rows of a source as Labels, with the job's `answers`, which outrank them."""
    parts = [given] if answers is None else [given, answers]
    numbers = dict.fromkeys(["label", *FLAGS], "int64")
    rows = pd.concat([part.astype(numbers).assign(stored=bool(at)) for at, part in enumerate(parts)], ignore_index=True)
    pairs = rows[rows["left"] >= 0].drop_duplicates(["left", "right"], keep="last")
    pairs = pairs[["left", "right", "label", *FLAGS, "stored"]].astype(dict.fromkeys(FLAGS, bool))
    pairs = pairs.sort_values(["left", "right"], ignore_index=True)
    # Pairs are held out by left entity, so that no record is both trained and validated on.
    held_out = left.records["content"].to_numpy()[pairs["left"]] % VALIDATION_FOLDS == 0
    held_out &= ~pairs["left"].isin(pairs["left"][pairs[FLAGS].any(axis=1)]).to_numpy()
    written = rows.drop(columns=["left", "right"])
    digest = f"{pd.util.hash_pandas_object(written.drop_duplicates(), index=False).to_numpy().sum():x}"
    unknown = written[rows["left"] < 0].drop_duplicates()
    return Labels(pairs.assign(held_out=held_out), unknown.sort_values(COLUMNS, ignore_index=True), digest)


def _read_pairs(
    source: Source | None, left: EntitySet, right: EntitySet, encoding: str | None
) -> tuple[str, pd.DataFrame]:
    """Return the source's name and its rows: left_id, right_id, label, the FLAGS, and any columns of sources."""
    name = "the DataFrame of pairs" if isinstance(source, pd.DataFrame) else str(source)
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
        own = {iri: key for side in (left, right) for key, iri in side.full_iris.items()}
        raw[COLUMNS[:2]] = raw[COLUMNS[:2]].map(lambda iri: own.get(iri, iri))
        left_ids, right_ids = pd.Index(left.ids), pd.Index(right.ids)
        fits = raw["left_id"].isin(left_ids) & raw["right_id"].isin(right_ids)
        backwards = ~fits & raw["left_id"].isin(right_ids) & raw["right_id"].isin(left_ids)  # sameAs is symmetric
        raw.loc[backwards, ["left_id", "right_id"]] = raw.loc[backwards, ["right_id", "left_id"]].to_numpy()
    elif kind(source) == "":
        raw = _from_pair_file(source, Path(left.source), Path(right.source), encoding)
    else:
        raw = _from_table(name, read_grid(source, COLUMNS[:2], encoding))
        for column, ids in (("left_id", left.ids), ("right_id", right.ids)):
            raw[column] = raw[column].where(raw[column].isin(ids), raw[column].map(unescaped))
    return name, raw.assign(**{flag: raw.get(flag, False) for flag in FLAGS})


def _from_table(name: str, table: pd.DataFrame) -> pd.DataFrame:
    header = [ALIASES.get(re.sub(r"[\W_]", "", str(column).casefold()), str(column)) for column in table.columns]
    if not {*COLUMNS[:2]} <= {*header} or any(header.count(column) > 1 for column in ALIASES.values()):
        raise InputError(f"{name} has the columns {', '.join(header)}. It needs left_id,right_id and may have label.")
    table = table.set_axis(header, axis=1).map(as_text)
    if "label" not in header:
        for column, cells in table.drop(columns=COLUMNS[:2]).items():
            if {VERDICTS.get(cell.casefold()) for cell in cells if cell} in ({0}, {0, 1}):
                raise InputError(f"{name}: the column '{column}' looks like labels. Rename it to label, or remove it.")
    else:
        table = table[table["label"] != ""]  # a pair that nobody has answered yet
        verdicts = table["label"].map(lambda cell: VERDICTS.get(ZEROS.sub("", cell.casefold())))
        for row in verdicts.index[verdicts.isna()][:1]:
            raise InputError(f"{name}, row {row}: the label is '{table['label'][row]}'. Write 1 for a match, else 0.")
        table = table.assign(label=verdicts)
    flags = {flag: table[flag].map(str.casefold).map(VERDICTS) == 1 for flag in FLAGS if flag in table}
    return table.assign(**flags)[[column for column in [*COLUMNS, *FLAGS, *SOURCES] if column in table]]


def _from_rdf(path: Path) -> pd.DataFrame:
    rows = []
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for quad in rdf.quads(path):
        subject, value = (id_of(getattr(term, "value", "")) for term in (quad.subject, quad.object))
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
