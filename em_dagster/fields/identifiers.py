"""Identifiers, phones, e-mails and URLs, however they are spaced. A record may have several."""

from __future__ import annotations

from itertools import product
from typing import ClassVar

import numpy as np
import pyarrow.compute as pc
from rapidfuzz.distance import Postfix

from em_dagster.core.hashing import hashes
from em_dagster.fields import lexicons
from em_dagster.fields.base import DIFFERENT, Compared, FieldType, Level, first_true
from em_dagster.fields.spelling import Spellings
from em_dagster.fields.values import Texts

MOST_VALUES = 3  # values of one record that are compared, each with each of the other's
PLACEHOLDER = r"^(0+|9{5,}|1{5,}|x+|123456789?0?|none|unknown|na|tbd|tba)$"
SHORTEST = 6  # characters that a value needs to be recognised without its prefix, or with a typo
Steps = tuple[str | tuple[str, str], ...]  # as `Texts.rewritten` takes them


class Identifier(FieldType):
    """A number that a thing has one of, such as a tax number, an EAN or a DOI."""

    levels: ClassVar[tuple[Level, ...]] = (
        Level("the same", "agrees", 0.95, 1, True),
        Level("the same but for a prefix", "agrees", 0.03, 3, True),
        Level("one typo apart", "conflicts", 0.01, 1e-5),
        DIFFERENT,
    )
    changes, max_conflict_rate, lookalikes_share = 0.02, 0.15, 0.02
    usual_frequency, unseen = 1e-6, 0.02
    separators = r" \| |; "

    def read(self) -> None:
        cells = self.cells.part().replaced(self.separators, "\t")
        most = min((pc.max(pc.count_substring(cells.strings, "\t")).as_py() or 0) + 1, MOST_VALUES)
        items = (
            [cells.replaced(rf"^(?:[^\t]*\t){{{at}}}([^\t]*).*|^.*", r"\1") for at in range(most)]
            if most > 1
            else [cells]
        )
        self.texts = Texts.stacked(items).rewritten(*self.normalising(), PLACEHOLDER)
        self._codes = self.texts.codes.reshape(most, -1)

    def prepare(self) -> None:
        self._idf = self.value_idf(self.texts)

    def normalising(self) -> Steps:
        """Return the replacements that put a value in this type's normal form."""
        return r"^(https?://(dx\.)?doi\.org/|doi:)|\.0$|[^\pL\pN]+", "^0+"

    def filled(self) -> np.ndarray:
        return self._codes.max(axis=0) >= 0

    def keys(self) -> list[np.ndarray]:
        return list(self.texts.key().reshape(self._codes.shape))

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        """Compare each pair by the two of its values that agree best."""
        level, idf = np.full(len(a), len(self.levels) - 1, np.int8), np.zeros(len(a))
        for x, y in product(self._codes.take(a, 1), self._codes.take(b, 1)):
            at = np.flatnonzero((x >= 0) & (y >= 0))
            this_level = self._level(Spellings(self.texts, x[at], y[at]))
            this_idf = np.minimum(self._idf[x[at]], self._idf[y[at]])
            better = (this_level < level[at]) | ((this_level == level[at]) & (this_idf > idf[at]))
            level[at[better]], idf[at[better]] = this_level[better], this_idf[better]
        return level, idf

    def _level(self, pairs: Spellings) -> np.ndarray:
        long, contained = pairs.shorter >= SHORTEST, pairs.shared == pairs.shorter
        unlike_ends = pairs.graded(contained, lambda close: close.score(Postfix.similarity) < close.shorter, 1)
        return first_true([pairs.equal, long & (unlike_ends == 0), long & (pairs.typos(1) == 1)])


class Phone(Identifier):
    """A phone, compared by its national number. Parsing in full would take a minute for a million, and add little."""

    changes, max_conflict_rate, lookalikes_share, of_a_place = 0.25, 1.0, 1.0, True
    usual_frequency, unseen = 1e-4, 0.1
    separators = r" \| |[;,] ?| / (?:or )?(?:[+(0])"

    def normalising(self) -> Steps:
        country = rf"^(\+|00)({'|'.join(lexicons.calling_codes())})"
        return r" ?(x|ext\.?) ?\d{1,5}$|\.0$|[^\d+]", country, r"^0+|\+", r"^.{1,5}$"


class Email(Identifier):
    levels = (
        Level("the same", "agrees", 0.9, 1, True),
        Level("the same name at another domain", "near", 0.04, 1e-4),
        Level("a typo or two apart", "near", 0.06, 1e-4),
        DIFFERENT,
    )
    changes, max_conflict_rate, lookalikes_share = 0.2, 1.0, 0.3
    usual_frequency, unseen = 1e-5, 0.05
    separators = r" \| |[;,] ?"

    def prepare(self) -> None:
        super().prepare()
        names = pc.replace_substring_regex(self.texts.strings, "@.*", "")
        for mark in "._-'":
            names = pc.replace_substring(names, mark, "")
        self._names = hashes(names)

    def normalising(self) -> Steps:
        return r"^.*<|>.*$|^mailto:|\s", (r"\+[^@]*@", "@")

    def _level(self, pairs: Spellings) -> np.ndarray:
        typos = pairs.typos(2)
        return first_true([pairs.equal, (self._names[pairs.x] == self._names[pairs.y]) & (typos > 2), typos <= 2])


class Url(Identifier):
    levels = (Level("the same", "agrees", 0.85, 1, True), Level("on the same site", "near", 0.15, 0.002), DIFFERENT)
    changes, max_conflict_rate, lookalikes_share = 0.15, 1.0, 1.0
    usual_frequency, unseen = 1e-4, 0.1

    def prepare(self) -> None:
        super().prepare()
        self._sites = hashes(pc.replace_substring_regex(self.texts.strings, r"[/?].*", ""))

    def normalising(self) -> Steps:
        return r"^(https?://)?(www\d?\.)?|[?&]utm_.*|#.*", r"/+(index\.\w+)?$"

    def _level(self, pairs: Spellings) -> np.ndarray:
        return first_true([pairs.equal, self._sites[pairs.x] == self._sites[pairs.y]])
