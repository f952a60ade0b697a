"""Free text, names of things, and categories. A word that is replaced is a conflict; one that is only added is not."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cached_property
from typing import ClassVar

import numpy as np

from em_dagster.fields.base import DIFFERENT, MISSING, Compared, FieldType, Level, first_true
from em_dagster.fields.spelling import Spellings
from em_dagster.fields.values import Texts
from em_dagster.fields.words import Overlap, Words

SMALL_WORDS = frozenset("the of and for in on at to de la le du des der und et di del van".split())
NUMERALS = {roman: str(number) for number, roman in enumerate("ii iii iv v vi vii viii ix".split(), 2) if roman != "v"}
EXACT_BONUS = 3.0  # added to the idf of the shared words when neither text has any others
WORD = re.compile(r"\d+\.\d+[a-z]*|[^\W_]+")
ORDINAL = re.compile(r"^0*(\d+)(?:st|nd|rd|th)?$")


def words_of(text: str) -> list[str]:
    return text.split() if text.replace(" ", "").isalnum() else WORD.findall(text.replace("'", ""))


def _plain(word: str) -> str:
    return ORDINAL.sub(r"\1", word) if word[0].isdigit() else NUMERALS.get(word, word)


def without(texts: Texts, dropped: Collection[str]) -> Texts:
    """Return the texts without these words. One that has no others stays as it is."""
    rest = texts.word_by_word(lambda word: "" if word in dropped else word)
    return rest.or_else(texts.only(~rest.filled))


def plain_words(texts: Texts) -> Texts:
    """Return the texts' words without stop words, and with II, 2nd and 02 all as 2."""
    return without(texts.word_by_word(lambda chunk: " ".join(map(_plain, words_of(chunk)))), SMALL_WORDS)


class Text(FieldType):
    """Free text or a name, compared by which words are shared, added or replaced."""

    levels: ClassVar[tuple[Level, ...]] = (
        Level("the same words", "agrees", 0.55, 1, True, 0.99),
        Level("the same words, spelled differently", "agrees", 0.15, 1, True, 0.97),
        Level("a number added", "near", 0.02, 0.1, True, 0.5),
        Level("a few words added", "near", 0.1, 0.1, True, 0.9),
        Level("some words added", "near", 0.06, 0.2, True, 0.75),
        Level("many words added", "near", 0.03, 0.4, True, 0.5),
        Level("a number or an option replaced", "conflicts", 0.002, 0.2, True, 0.03, most=0.02),
        Level("one word replaced", "conflicts", 0.01, 0.3, True, 0.15, most=0.05),
        Level("nearly all words shared", "conflicts", 0.02, 0.1, True, 0.85),
        Level("most words shared", "conflicts", 0.02, 0.15, True, 0.7),
        Level("over half of the words shared", "conflicts", 0.015, 0.2, True, 0.55),
        Level("about half of the words shared", "conflicts", 0.01, 0.3, True, 0.35),
        Level("some words shared", "conflicts", 0.01, 0.5, True, 0.15),
        Level("few words shared", "conflicts", 0.005, 1, True, 0.03),
        DIFFERENT,
    )
    max_conflict_rate, lookalikes_share = 1.0, 0.001
    usual_frequency = 0.003
    terse = False  # whether two words in place of one count as a replacement, not as a rewording

    def read(self) -> None:
        self.texts = self.normal()

    def prepare(self) -> None:
        self.words = Words(self, [self.texts], plain_words(self.cells.part("context")), extras=[self.texts])

    def normal(self) -> Texts:
        """Return the values in this type's normal form."""
        return plain_words(self.cells.part())

    def filled(self) -> np.ndarray:
        return self.texts.filled

    def keys(self) -> list[np.ndarray]:
        return [self.texts.replaced(r"^(\S+( \S+)?( \S+)?).*", r"\1").key()]

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        overlap = self.words.overlap(a, b)
        level, whole_idf = (
            self.level(overlap),
            self.words.extra_idf[0][self.texts.codes[np.array([a, b])]].min(axis=0),
        )
        # A text that only repeats other columns, as a title track does its album's name, leaves nothing to compare.
        level[((overlap.unmatched == 0) & (overlap.found == 0)).any(axis=0)] = MISSING
        # To have just these words is rarer than to have them among others, unless many records do.
        repeated = whole_idf < self.max_idf - 1e-6
        return level, np.where(
            level > 1, overlap.idf, np.minimum(overlap.idf + EXACT_BONUS, np.where(repeated, whole_idf, np.inf))
        )

    def level(self, overlap: Overlap) -> np.ndarray:
        """Return each pair's level, from how its words overlap."""
        unmatched, numerals, similarity = overlap.unmatched, overlap.unmatched_numerals, overlap.similarity
        same, added = (unmatched == 0).all(axis=0) & (similarity > 0), (unmatched == 0).any(axis=0) & (similarity > 0)
        two_for_one = self.terse & (unmatched.sum(axis=0) == 3) & (similarity < 0.7)  # as in tablets and oral solution
        renumbered = numerals.any(axis=0) & (numerals + overlap.unmatched_initials > 0).all(axis=0)  # as parts I and II
        return first_true(
            [
                same & ~overlap.respelled,
                same,
                added & (unmatched == numerals).all(axis=0),
                *(added & (similarity >= least) for least in (0.8, 0.6, 0.2)),
                (renumbered & (similarity >= 0.4))
                | ((overlap.unmatched_options > 0).all(axis=0) & (similarity >= 0.2)),
                ((unmatched == 1).all(axis=0) | two_for_one) & (similarity >= 0.4),
                *(similarity >= least for least in (0.8, 0.7, 0.6, 0.5, 0.35, 0.2)),
            ]
        )


class Category(FieldType):
    """A value that is compared whole."""

    levels: ClassVar[tuple[Level, ...]] = (
        Level("the same", "agrees", 0.95, 1, True),
        Level("one typo apart", "near", 0.05, 0.005),
        DIFFERENT,
    )
    usual_frequency = 0.1
    shortest_mistyped = 4  # characters; shorter values are all one typo apart

    def read(self) -> None:
        self.texts = self.normal()

    def prepare(self) -> None:
        self._idf = self.value_idf(self.texts)

    def normal(self) -> Texts:
        """Return the values in this type's normal form."""
        return self.cells.part().replaced(r"[^\pL\pN]+")

    def filled(self) -> np.ndarray:
        return self.texts.filled

    def keys(self) -> list[np.ndarray]:
        return [self.texts.key()]

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        pairs = Spellings(self.texts, self.texts.codes[a], self.texts.codes[b])
        mistyped = (pairs.typos(1) == 1) & (pairs.longer >= self.shortest_mistyped)
        return first_true([pairs.equal, mistyped]), self._idf[pairs.x]


class Edition(Category):
    """A thing's place in a series: a season, a term, an episode. A different number is never a typo."""

    changes, max_conflict_rate = 0.01, 0.02

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        (level, idf), numbers = super().compare(a, b), self._numbers
        return np.where(numbers[a] == numbers[b], level, 2), idf

    @cached_property
    def _numbers(self) -> np.ndarray:
        return self.texts.replaced(r"\D").codes


class Exact(Category):
    """A value in which any difference is a conflict."""

    levels: ClassVar[tuple[Level, ...]] = (Level("the same", "agrees", 1, 1, True), DIFFERENT)

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        x, y = self.texts.codes[a], self.texts.codes[b]
        return first_true([x == y]), self._idf[x]
