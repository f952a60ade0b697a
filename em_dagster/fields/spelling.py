"""How alike the spellings of two values are."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from em_dagster.core.compiled import int32, lean_kernel
from em_dagster.core.strings import objects, utf8
from em_dagster.fields.values import Texts


class Spellings:
    """Pairs of a column's values, given by their codes `x` and `y`.

    Most pairs are equal or share few characters. `shared` finds those cheaply, so that RapidFuzz sees only the rest.
    """

    def __init__(self, texts: Texts, x: np.ndarray, y: np.ndarray) -> None:
        self._texts, self.x, self.y, self.equal = texts, int32(x), int32(y), x == y
        sizes = texts.lengths[x], texts.lengths[y]
        self.shorter, self.longer = np.minimum(*sizes), np.maximum(*sizes)

    @cached_property
    def shared(self) -> np.ndarray:
        """No fewer than the characters that the two values have in common, in any order."""
        shared = self.shorter.copy()
        _count_shared(*utf8(self._texts.strings), self.x, self.y, np.zeros(256, np.int32), shared)
        return shared

    @cached_property
    def _values(self) -> list[list[str]]:
        return [objects(self._texts.strings.take(codes)).tolist() for codes in (self.x, self.y)]

    def score(self, scorer: Any) -> np.ndarray:
        """Return a RapidFuzz `scorer`'s score for each pair."""
        return process.cpdist(*self._values, scorer=scorer)

    def graded(self, close: np.ndarray, grade: Callable[[Spellings], np.ndarray], otherwise: int) -> np.ndarray:
        """Return 0 for equal values, what `grade` gives for the other `close` pairs, and `otherwise` for the rest."""
        grades, at = np.where(self.equal, np.int8(0), np.int8(otherwise)), np.flatnonzero(close & ~self.equal)
        if len(at):
            grades[at] = grade(Spellings(self._texts, self.x[at], self.y[at]))
        return grades

    def typos(self, most: int) -> np.ndarray:
        """Return the number of edits between each two values, or `most` + 1 for any more."""
        close = self.longer - self.shared <= most
        return self.graded(close, lambda pairs: np.minimum(pairs.score(OSA.distance), most + 1), most + 1)


@lean_kernel
def _count_shared(
    starts: np.ndarray, data: np.ndarray, x: np.ndarray, y: np.ndarray, seen: np.ndarray, shared: np.ndarray
) -> None:
    """Count the characters in common, for the pairs that differ. A character is known by its first byte."""
    for pair in range(len(x)):
        if x[pair] != y[pair]:
            count = 0
            for at in range(starts[x[pair]], starts[x[pair] + 1]):
                seen[data[at]] += data[at] >> 6 != 2
            for at in range(starts[y[pair]], starts[y[pair] + 1]):
                found = seen[data[at]] > 0
                seen[data[at]] -= found
                count += found
            for at in range(starts[x[pair]], starts[x[pair] + 1]):
                seen[data[at]] = 0
            shared[pair] = count
