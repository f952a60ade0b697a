"""How alike the spellings of two values are."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from em_dagster.core.strings import objects
from em_dagster.fields.values import Texts


class Spellings:
    """Pairs of a column's values, given by their codes `x` and `y`.

    Most pairs are equal or share few characters. `shared` finds those cheaply, so that RapidFuzz sees only the rest.
    """

    def __init__(self, texts: Texts, x: np.ndarray, y: np.ndarray) -> None:
        self._texts, self.x, self.y, self.equal = texts, x, y, x == y
        self._sizes = sizes = texts.lengths[x], texts.lengths[y]
        self.shorter, self.longer = np.minimum(*sizes), np.maximum(*sizes)

    @cached_property
    def shared(self) -> np.ndarray:
        """No fewer than the characters that the two values have in common, in any order."""
        x, y = self._texts.characters[self.x], self._texts.characters[self.y]
        return np.minimum(self._sizes[0] - np.bitwise_count(x & ~y), self._sizes[1] - np.bitwise_count(y & ~x))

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
