"""A job's last run, as its model holds it. A record is a number here: the left ones come first, and then the right."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.blocking.search import pair_indices
from em_dagster.config.settings import SIDES, Settings
from em_dagster.core.errors import InputError
from em_dagster.model.explaining import explain_at
from em_dagster.model.parts import LazyModel
from em_dagster.model.reuse import unusable
from em_dagster.reading.entities import EntitySet
from em_dagster.reporting.cards import Card, Pair, facing_columns, files_of, side_by_side, values_of
from em_dagster.resolving.matches import is_matched

UNSAFE = re.compile(r"[%\x00-\x1f]")  # what a key has escaped: a browser rewrites the line breaks of a form


@dataclass(frozen=True)
class Record:
    """`key` names a record in links and forms, since it stays the same from one run to the next."""

    number: int
    key: str
    id: str
    file: str
    values: dict[str, str]


class LastRun:
    def __init__(self, folder: Path) -> None:
        if why := unusable(str(folder)):
            raise InputError(f"The job cannot be reviewed: {why}. Run it once more.")
        # All is read now, or mapped, since a later run may prune this model.
        self.model = LazyModel(folder).whole()
        self.parts, run = LazyModel(folder, **vars(self.model)), self.model.run
        self.left, self.other, self.scored, self.groups = run.left, run.right, run.scored, self.model.outcome.groups
        self.right, self.within = run.left if run.right is None else run.right, run.right is None
        self.right_start = 0 if self.within else len(run.left)
        self.settings, self.cut = Settings(**run.settings), self.model.outcome.cut
        self.facing = facing_columns(self.model.training.columns, self.model.training.relations)

    @property
    def sides(self) -> tuple[EntitySet, ...]:
        return (self.left,) if self.within else (self.left, self.right)

    @cached_property
    def matched(self) -> np.ndarray:
        """Whether each scored pair is in the result."""
        return is_matched(self.scored, self.model.outcome.matches, self.groups, self.within)

    @cached_property
    def ends(self) -> np.ndarray:
        """The two records of each scored pair."""
        a, b = pair_indices(self.scored)
        return np.column_stack([a, b + self.right_start])

    @cached_property
    def _rows_by_record(self) -> sparse.csr_array:
        rows = np.repeat(np.arange(len(self.ends), dtype=np.int32), 2)
        return sparse.csr_array(
            (np.ones(len(rows), bool), (self.ends.ravel(), rows)), (len(self.groups), len(self.ends))
        )

    def candidates_of(self, records: np.ndarray) -> np.ndarray:
        """Return the rows of these records' scored pairs, the likeliest first."""
        rows = np.unique(self._rows_by_record[records].indices)
        weight = self.model.serving.scorer.base.linear.log_odds(self.model.training.evidence.iloc[rows])
        return rows[np.lexsort((-weight, -self.scored["probability"].to_numpy()[rows]))]

    def cluster_of(self, record: int) -> np.ndarray:
        return np.flatnonzero(self.groups == self.groups[record])

    def numbers(self, keys: list[str]) -> np.ndarray:
        """Return the records with these keys. In a match job, a key is left:ID or right:ID."""
        found = np.full(len(keys), -1)
        for name, side, start in zip(SIDES, self.sides, (0, self.right_start), strict=False):
            prefix = "" if self.within else f"{name}:"
            own = side.positions([unquote(key.removeprefix(prefix)) for key in keys])
            found = np.where((own >= 0) & np.array([key.startswith(prefix) for key in keys], bool), own + start, found)
        for at in np.flatnonzero(found < 0)[:1]:
            raise InputError(f"The last run has no record '{keys[at]}'. Search for it by its id or its values.")
        return found

    def records(self, numbers: np.ndarray) -> list[Record]:
        made: dict[int, Record] = {}
        for name, side, start in zip(SIDES, self.sides, (0, self.right_start), strict=False):
            own = np.unique(numbers[(numbers >= start) & (numbers < start + len(side))]) - start
            prefix, ids = "" if self.within else f"{name}:", side.records["id"].array.take(own)
            keys = [
                prefix + UNSAFE.sub(lambda mark: quote(mark[0]), key) for key in side.shown_ids.take(own).to_pylist()
            ]
            listed = map(Record, own + start, keys, ids, files_of(side, own), values_of(side, own))
            made |= {record.number: record for record in listed}
        return [made[number] for number in numbers]

    def as_pairs(self, ends: np.ndarray | list[int]) -> pd.DataFrame:
        """Return rows of two records as left and right positions."""
        a, b = np.sort(np.reshape(ends, (-1, 2)), axis=1).T
        if (a == b).any():
            raise InputError("That is one record. Choose two.")
        if not self.within and ((a >= self.right_start) | (b < self.right_start)).any():
            raise InputError("Both records are from one source, and this job matches two. Choose one from each.")
        return pd.DataFrame({"left": a, "right": b - self.right_start})

    def pair(self, ends: np.ndarray) -> Pair:
        return side_by_side(self.left, self.right, self.as_pairs(ends), self.facing)[0]

    def card(self, ends: np.ndarray) -> Card:
        pair, (a, b) = self.pair(ends), self.as_pairs(ends).iloc[0]
        why = explain_at(self.parts, a, b, pair.ids["left_id"], pair.ids["right_id"])
        weights = why.weights[["evidence", "finding", "weight"]].itertuples(index=False, name=None)
        return Card(pair, why.probability, why.matched, self.cut, why.remark, list(weights))
