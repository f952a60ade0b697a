"""Finding records by words of their values or ids."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.core.compiled import in_threads
from em_dagster.core.strings import arrow
from em_dagster.reading.entities import EntitySet, codes_and_texts
from em_dagster.text.normal_forms import folded_strings

MOST_WORDS = 8
FOUND, WHOLE_WORD, WHOLE_VALUE = (
    100,
    103,
    104,
)  # a word's score. To have one more word outweighs having all of them whole


class Search:
    """Scans the distinct values, without case or accents. That is quick enough to need no index."""

    def __init__(self, sides: Sequence[EntitySet]) -> None:
        self._sides = [_Side(side) for side in sides]

    def __call__(self, query: str, most: int) -> tuple[np.ndarray, int, bool]:
        """Return the best records, how many have as many of the words, and whether those have all of them."""
        words = list(dict.fromkeys(folded_strings(arrow([query]))[0].as_py().replace(",", " ").split()))[:MOST_WORDS]
        if not words:
            return np.zeros(0, int), 0, True
        scores = np.concatenate([np.sum(in_threads(side.scores, words), axis=0) for side in self._sides])
        best = scores.max(initial=0) // FOUND
        found = np.flatnonzero(scores >= max(best, 1) * FOUND)
        return found[np.argsort(-scores[found], kind="stable")[:most]], len(found), best == len(words)


class _Side:
    def __init__(self, records: EntitySet) -> None:
        self._codes, values = codes_and_texts(records.attributes["value"])
        self._entity, self._size = records.attributes["entity"].to_numpy(), len(records)
        self._values, self._ids = folded_strings(values), folded_strings(records.shown_ids)

    def scores(self, word: str) -> np.ndarray:
        of_value, scores = _scores(self._values, word), _scores(self._ids, word)
        cells = np.flatnonzero(of_value[self._codes])
        np.maximum.at(scores, self._entity[cells], of_value[self._codes[cells]])
        return scores


def _scores(texts: pa.Array, word: str) -> np.ndarray:
    scores, hits = np.zeros(len(texts), np.uint8), np.flatnonzero(pc.match_substring(texts, word))
    found = texts.take(hits)
    whole = pc.match_substring_regex(found, rf"(^|\W)\Q{word.replace(chr(92), ' ')}\E($|\W)")
    scores[hits] = np.select([np.asarray(pc.equal(found, word)), np.asarray(whole)], [WHOLE_VALUE, WHOLE_WORD], FOUND)
    return scores
