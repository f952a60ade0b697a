"""The papers' data sets, read without the columns that leak the labels."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.config.matching import Reading
from em_dagster.config.settings import SIDES
from em_dagster.core.errors import InputError
from em_dagster.reading.documents import Numbered
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.grids import read_grid
from em_dagster.reading.iris import local_name
from em_dagster.reading.labels import Labels, read_labels
from em_dagster.reading.layouts import SPLITS, grid_records, layout_records
from em_dagster.reading.sources import read_source
from em_dagster.reading.tables import from_records

TABLE_SHARES, GRAPH_SHARES = (3, 1, 1), (2, 1, 7)  # training, validation and test: DeepMatcher's, and Seg-Align's
PAIR_FILES = ("ref_ent_ids", "sup_ent_ids", "ref_pairs", "sup_pairs", "valid_pairs", "ent_links")
MACHAMP, OPENEA = "https://github.com/megagonlabs/machamp", "https://github.com/nju-websoft/OpenEA"
MAGELLAN = "https://github.com/anhaidgroup/deepmatcher/blob/master/Datasets.md"
JEDAI, HHEA = "https://zenodo.org/records/6950980", "https://github.com/IDEA-FinAI/Simple-HHEA/tree/main/data"
AUTOFJ, MOVIES = "https://github.com/chu-data-lab/AutomaticFuzzyJoin", "https://github.com/ScaDS/MovieGraphBenchmark"
DBP15K, SRPRS = "https://github.com/nju-websoft/JAPE", "https://github.com/nju-websoft/RSN"


@dataclass(frozen=True)
class Dataset:
    """Two sides, in the order of a hash, and their labelled pairs: left, right, label and split, shuffled."""

    left: EntitySet
    right: EntitySet
    pairs: pd.DataFrame

    def matches(self, *splits: str) -> pd.DataFrame:
        return self.pairs[(self.pairs["label"] == 1) & self.pairs["split"].isin(splits)]

    def labels(self, *splits: str) -> Labels:
        """Return the pairs of these splits as a job's labels, with the validation split held out."""
        pairs = self.pairs[self.pairs["split"].isin(splits)].sort_values(["left", "right"], ignore_index=True)
        pairs = pairs.assign(held_out=pairs["split"] == "valid", reviewed=False, correction=False).drop(columns="split")
        return Labels(pairs, pd.DataFrame(columns=["left_id", "right_id"]))


@dataclass(frozen=True)
class Entry:
    """Where a set is and how it is read. `domain` groups the sets on which the paper tunes one model."""

    title: str
    folder: str
    publisher: str
    read: Callable[[Path], Dataset]
    domain: str = "tables"


def _tables(folder: Path, sides: list[Numbered], clean: Callable[[Any], Any] = dict) -> list[EntitySet]:
    return [from_records(str(folder), [(row, clean(record)) for row, record in side], Reading()) for side in sides]


def _with_splits(folder: Path, clean: Callable[[Any], Any] = dict) -> Dataset:
    left, right = _tables(folder, [layout_records(folder, side, None) for side in SIDES], clean)
    suffix = ".txt" if (folder / "train.txt").exists() else ".csv"
    parts = [read_labels(folder / f"{split}{suffix}", left, right).pairs.assign(split=split) for split in SPLITS]
    # A pair that the publisher lists twice stays in the test alone.
    return Dataset(left, right, _shuffled(pd.concat(parts).drop_duplicates(["left", "right"], keep="last")))


def _restaurants(folder: Path) -> Dataset:
    """Read Rel-HETER without the true cluster's number, which is in `class` and ends the left `category`."""

    def clean(record: dict[str, str]) -> dict[str, str]:
        kept = {column: value for column, value in record.items() if column != "class"}
        return kept | ({"category": re.sub(r"\s*\d+$", "", kept["category"])} if "category" in kept else {})

    return _with_splits(folder, clean)


def _jedai(*names: str) -> Callable[[Path], Dataset]:
    def read(folder: Path) -> Dataset:
        sides = [grid_records(folder / f"{name}.csv", None) for name in names]
        left, right = _tables(folder, sides, lambda record: {local_name(key): cell for key, cell in record.items()})
        truth = read_grid(folder / "gt.csv", ["D1"], None).set_axis(["left_id", "right_id"], axis=1)
        return Dataset(left, right, _split(read_labels(truth, left, right).pairs, TABLE_SHARES))

    return read


def _fuzzy_joins(folder: Path) -> Dataset:
    """Read AutoFJ's joins as one: the names to look up on the left, and all the reference lists on the right."""

    def pooled(file: str, *keys: str) -> pd.DataFrame:
        grids = {join.name: read_grid(join / file, keys, None).astype(object) for join in sorted(folder.iterdir())}
        return pd.concat(own.assign(**{key: f"{name} " + own[key] for key in keys}) for name, own in grids.items())

    left, right = (read_source(pooled(file, "id"), "left", Reading()) for file in ("right.csv", "left.csv"))
    truth = pooled("gt.csv", "id_r", "id_l")[["id_r", "id_l"]].set_axis(["left_id", "right_id"], axis=1)
    return Dataset(left, right, _split(read_labels(truth, left, right).pairs, GRAPH_SHARES))


def _graphs(folder: Path) -> Dataset:
    left, right = (read_source(folder, side, Reading()) for side in SIDES)
    listed = [read_labels(folder / name, left, right).pairs for name in PAIR_FILES if (folder / name).exists()]
    if not listed:
        raise InputError(f"{folder} has none of {', '.join(PAIR_FILES)}. Add the file of aligned pairs.")
    return Dataset(left, right, _split(pd.concat(listed).drop_duplicates(["left", "right"]), GRAPH_SHARES))


def _shuffled(pairs: pd.DataFrame) -> pd.DataFrame:
    ordered = pairs.drop(columns=["held_out", "reviewed", "correction"]).sort_values(["left", "right"])
    return ordered.sample(frac=1, random_state=0, ignore_index=True)


def _split(pairs: pd.DataFrame, shares: tuple[int, int, int]) -> pd.DataFrame:
    bounds = np.cumsum(shares) * len(pairs) // sum(shares)
    return _shuffled(pairs).assign(split=np.array(SPLITS)[np.searchsorted(bounds, np.arange(len(pairs)), "right")])


CATALOGUE = {
    "D1": Entry("Rel-HETER", "machamp/rel-heter", MACHAMP, _restaurants),
    "D2": Entry("Semi-Rel", "machamp/semi-rel", MACHAMP, _with_splits),
    "D3": Entry("iTunes-Amazon, dirty", "ditto/dirty_itunes_amazon", MAGELLAN, _with_splits),
    "D4": Entry("Walmart-Amazon, dirty", "deepmatcher/dirty_walmart_amazon", MAGELLAN, _with_splits),
    "D5": Entry("IMDb-TVDB", "jedai/D6", JEDAI, _jedai("imdb", "tvdb")),
    "D6": Entry("IMDb-DBpedia", "jedai/D10", JEDAI, _jedai("imdb", "dbpedia")),
    "D7": Entry("OpenEA EN_FR_15K_V2", "openea/EN_FR_15K_V2", OPENEA, _graphs, "openea"),
    "D8": Entry("OpenEA D_W_100K_V1", "openea/D_W_100K_V1", OPENEA, _graphs, "openea"),
    "D9": Entry("ICEWS-WIKI", "icews/icews_wiki", HHEA, _graphs, "icews"),
    "D10": Entry("ICEWS-YAGO", "icews/icews_yago", HHEA, _graphs, "icews"),
    "zh_en": Entry("DBP15K ZH-EN", "dbp15k/zh_en", DBP15K, _graphs, "dbpedia"),
    "ja_en": Entry("DBP15K JA-EN", "dbp15k/ja_en", DBP15K, _graphs, "dbpedia"),
    "fr_en": Entry("DBP15K FR-EN", "dbp15k/fr_en", DBP15K, _graphs, "dbpedia"),
    "en_de": Entry("SRPRS EN-DE", "srprs/en_de_15k_V1", SRPRS, _graphs, "dbpedia"),
    "en_fr": Entry("SRPRS EN-FR", "srprs/en_fr_15k_V1", SRPRS, _graphs, "dbpedia"),
    "moviegraph": Entry("MovieGraphBenchmark, TMDB-TVDB", "moviegraph/tmdb-tvdb", MOVIES, _graphs, "movies"),
    "fuzzy_joins": Entry("AutoFJ's joins of one column", "everyday/autofj", AUTOFJ, _fuzzy_joins),
}
