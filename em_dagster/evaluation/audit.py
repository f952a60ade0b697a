"""Measuring a result's precision on a random sample of its pairs, which a person has answered.

A pair's place in the sample follows from a hash of its ids. So the sample needs no storing, can be extended at any
time, and keeps most of its answers when the result changes a little.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from em_dagster.blocking.search import pair_indices, union
from em_dagster.core.hashing import hashes, mixed
from em_dagster.reading.entities import EntitySet
from em_dagster.resolving.linkage import implied_pairs
from em_dagster.scoring.pairs import labels_of
from em_dagster.storage.saved_jobs import undated

CONFIDENCE = 0.95
USUAL_SIZE = 100  # pairs, which leave an interval about .1 wide at a precision of .95
STRAYS = 20  # unanswered pairs that may come before the middle of a sheet, beyond half as many as it has answers
MOST_LISTED = 3_000_000  # of the pairs that clusters imply. Past that, the sample is drawn from a random part of them


@dataclass(frozen=True)
class Audit:
    """Of `answered` pairs, drawn at random from a result's `matches`, `right` were right.

    `low` and `high` are the 95% Clopper-Pearson interval. They allow for any answer on the `skipped` pairs.
    """

    precision: float
    low: float
    high: float
    answered: int
    right: int
    skipped: int
    matches: int

    def __str__(self) -> str:
        skipped = f" {self.skipped:,} more of the sample have no answer, which widens the interval." * bool(
            self.skipped
        )
        return (
            f"Audited: precision {self.precision:.3f}, and between {self.low:.3f} and {self.high:.3f} with "
            f"{CONFIDENCE:.0%} confidence. {self.right:,} of {self.answered:,} random pairs were right.{skipped}"
        )


@dataclass(frozen=True)
class Sample:
    """A result's `pairs` in a random order. It has `matches` in all."""

    left: EntitySet
    other: EntitySet | None
    pairs: pd.DataFrame
    matches: int

    @classmethod
    def of(cls, left: EntitySet, other: EntitySet | None, pairs: pd.DataFrame, groups: np.ndarray, seed: int) -> Sample:
        """Draw from a match job's `pairs` or, with no other side, from all the pairs that the `groups` imply."""
        count, pairs = implied_pairs(groups, MOST_LISTED) if other is None else (len(pairs), pairs)
        pairs = union(pair_indices(pairs))
        x = _record_hashes(left)
        y = x if other is None else _record_hashes(other)
        a, b = x[pairs["left"]], y[pairs["right"]]
        salt = hashes([str(seed)])  # mixed in once, it would only turn one order round
        place = mixed(mixed(a + b if other is None else mixed(a, b), salt), salt)
        return cls(left, other, pairs.iloc[np.argsort(place)].reset_index(drop=True), count)

    def measured(self, answers: pd.DataFrame, labels: pd.DataFrame) -> Audit | None:
        """Return the audit, or None if no pair of the result has an answer. Both frames have left, right and label."""
        given = labels_of(self.pairs, answers)
        answered = np.flatnonzero(~np.isnan(given))
        if not len(answered):
            return None
        drawn, right = int(answered[-1]) + 1, int((given == 1).sum())
        mended = self._mended(answers, labels)
        skipped, drawn, matches = drawn - len(answered), drawn + mended, self.matches + mended
        best, tail = right + skipped, (1 - CONFIDENCE) / 2
        low = betaincinv(right, drawn - right + 1, tail) if right else 0
        high = betaincinv(best + 1, drawn - best, 1 - tail) if best < drawn else 1
        # A sample that is most of the result leaves little unknown.
        low, high = max(low, right / matches), min(high, (best + matches - drawn) / matches)
        return Audit(right / (drawn - skipped), float(low), float(high), drawn - skipped, right, skipped, self.matches)

    def has_drawn(self, pairs: pd.DataFrame) -> bool:
        """Whether most of the pairs that are in the result are near the sample's head, as those of its sheet are."""
        places = np.flatnonzero(~np.isnan(labels_of(self.pairs, pairs)))
        return bool(len(places) and np.median(places) < len(places) + STRAYS)

    def _mended(self, answers: pd.DataFrame, labels: pd.DataFrame) -> int:
        """Count the wrong pairs that labels have since taken out. Their like is still in the rest of the result."""
        wrong = answers[(answers["label"] == 0) & np.isnan(labels_of(answers, self.pairs.assign(label=1)))]
        a, b = pair_indices(labels)
        a, b = [np.r_[a, b]] * 2 if self.other is None else (a, b)
        return int((wrong["left"].isin(a) | wrong["right"].isin(b)).sum())


def _record_hashes(records: EntitySet) -> np.ndarray:
    """Return a hash of each record's id and, among several, of its source without any date in that name."""
    own = hashes(records.records["id"])
    if not records.has_several_sources:
        return own
    source, names = pd.factorize(records.records["source"])
    return mixed(own, hashes([*map(undated, names)])[source])
