"""The folder layouts of the table benchmarks: DeepMatcher, Machamp and Ditto."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import pandas as pd

from em_dagster.config.settings import SIDES, Side
from em_dagster.core.errors import InputError
from em_dagster.core.files import read_text
from em_dagster.reading.documents import Numbered, json_records, line_records
from em_dagster.reading.grids import read_grid
from em_dagster.reading.triples import tab_rows

SPLITS = ("train", "valid", "test")
MACHAMP_FORMATS = (".csv", ".json", ".txt")
DITTO_COLUMN = re.compile(r"(?:^| )COL (.{1,100}?) VAL(?= |$)")


def layout_of(folder: Path) -> Literal["deepmatcher", "machamp", "ditto"] | None:
    """Return the benchmark layout that a folder has, or None."""
    if (folder / "tableA.csv").is_file():
        return "deepmatcher"
    if _machamp_table(folder, "left") and _machamp_table(folder, "right"):
        return "machamp"
    return "ditto" if (folder / "train.txt").is_file() else None


def layout_records(folder: Path, side: Side, encoding: str | None) -> Numbered:
    """Return one side's records, each with the id by which the folder's splits name it."""
    if layout_of(folder) == "deepmatcher":
        return grid_records(folder / ("tableA.csv" if side == "left" else "tableB.csv"), encoding)
    if path := _machamp_table(folder, side):
        if path.suffix == ".csv":
            records = grid_records(path, encoding)
        elif path.suffix == ".json":
            records = json_records(path, read_text(path, encoding))
        else:
            records = [(line, {"text": text}) for line, text in line_records(read_text(path, encoding))]
        # Machamp's pairs name a record by its place from 0.
        return [
            (row, {**_fields(record), "id": row - 1 if path.suffix == ".txt" else place})
            for place, (row, record) in enumerate(records)
        ]
    texts = {pair[SIDES.index(side)] for split in SPLITS for _, pair in _ditto_rows(folder / f"{split}.txt", encoding)}
    return [(row, {**_ditto_fields(text), "id": _ditto_id(text)}) for row, text in enumerate(sorted(texts), 1)]


def grid_records(path: Path, encoding: str | None) -> Numbered:
    grid = read_grid(path, ["id"], encoding)
    return list(zip(grid.index, grid.to_dict("records"), strict=True))


def is_split(path: Path, folder: Path) -> bool:
    """Whether the file is a headerless split of the benchmark in `folder`."""
    own = path.stem in SPLITS and path.parent.resolve() == folder.resolve()
    return own and layout_of(folder) in ("machamp", "ditto")


def split_pairs(path: Path, encoding: str | None) -> pd.DataFrame:
    """Return a split's left_id, right_id and label as text, indexed by line."""
    if path.suffix == ".txt":
        rows = {line: (_ditto_id(a), _ditto_id(b), label) for line, (a, b, label) in _ditto_rows(path, encoding)}
    else:
        rows = {}
        for line, text in line_records(read_text(path, encoding)):
            if not (found := re.fullmatch(r"\W*(\d+)\W+(\d+)\W+(\w+)\W*", str(text))):
                raise InputError(f"{path}, line {line}: not two record numbers and a label. Mend or remove it.")
            rows[line] = found[1], found[2], found[3]
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=["left_id", "right_id", "label"])


def _machamp_table(folder: Path, side: Side) -> Path | None:
    return next((path for suffix in MACHAMP_FORMATS if (path := folder / f"{side}{suffix}").is_file()), None)


def _fields(record: object) -> dict[str, object]:
    if not isinstance(record, dict):
        return {"text": record}
    return {column: value for column, value in record.items() if column.casefold() != "id"}


def _ditto_rows(path: Path, encoding: str | None) -> Iterator[tuple[int, list[str]]]:
    return ((line, [cell.strip() for cell in cells[:3]]) for line, cells in tab_rows(path, 3, encoding))


def _ditto_fields(text: str) -> dict[str, object]:
    before, *parts = DITTO_COLUMN.split(text)
    return _fields(({"text": before} if before else {}) | dict(zip(parts[::2], parts[1::2], strict=True)))


def _ditto_id(text: str) -> str:
    """Return an id hashed from a record's text, since Ditto's files spell each record out and have no ids."""
    return "h" + hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:16]
