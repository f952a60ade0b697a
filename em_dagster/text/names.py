"""Graph entities with several names. Each is weighed alone, so that an equal one is not drowned by the others."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import sparse

from em_dagster.core.arrays import crossed, places_among_equals, starts_of
from em_dagster.core.hashing import hashes
from em_dagster.core.matrices import column_frequencies, incidence, paired_dot, present, unit_rows
from em_dagster.core.strings import arrow, found_in, objects
from em_dagster.reading.entities import NAME, SYNONYM
from em_dagster.text.terms import SideTerms, Terms
from em_dagster.text.tokens import gram_counts, tokens

MOST_NAMES = 24  # of an entity, that are compared
SYNONYM_WORTH = 0.95  # of a synonym's likeness against a name's, so that names win a tie
ROMAN = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx xxi xxii xxiii".split()
ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth".split()
NUMBERS = {word: str(number) for words in (ROMAN, ORDINALS) for number, word in enumerate(words, 1)}
# A number, a numeral after the first word, an ordinal, or a lone letter at the end, as in hepatitis B.
NUMERAL = re.compile(rf"\d+|(?<= )(?:{'|'.join(ROMAN)})\b(?!['.])|\b(?:{'|'.join(ORDINALS)})\b|(?<= )[a-z]$")
SEASON = re.compile(r"(?<!\d)(1\d|20)(\d\d)[-/](\d\d)(?!\d)")  # 2014-15 is 2014 to 2015
FUNCTION_WORDS = {"of", "the", "and", "s"}
# What goes from a word, so that a noun, its plural and its adjective are one: artery, arteries and arterial.
ENDING = re.compile(r"(?<=[a-z]{3})(?:ies|ial|y|e?s|e|al|ar|ous|um|us|ae?|i)$")


@dataclass(frozen=True)
class Names:
    """`terms` has a row for each name, and each side's entity e has the rows from `starts[e]` to `starts[e + 1]`."""

    terms: Terms
    starts: list[np.ndarray]
    worth: list[np.ndarray]

    @classmethod
    def of(cls, terms: Terms) -> Names | None:
        """Return None unless both sides have names, and an entity has several."""
        named = _named(terms) if terms.graphs else []
        if not all(map(len, named)) or not any(each["entity"].duplicated().any() for each in named):
            return None
        named = [each[places_among_equals(each["entity"].to_numpy()) < MOST_NAMES] for each in named]
        words = [terms.text_words[each["code"].to_numpy()] for each in named]
        word_grams, grams = gram_counts(
            pc.if_else(sum(map(column_frequencies, words)) > 0, arrow(terms.vocabulary), "")
        )
        idf = terms.gram_idf[found_in(grams, terms.grams)]
        left, *right = (
            SideTerms(
                cells.assign(entity=range(len(cells))), {}, own, present(own), unit_rows(present(own @ word_grams), idf)
            )
            for cells, own in zip(named, words, strict=True)
        )
        starts = [
            starts_of(np.bincount(each["entity"], minlength=len(side)))
            for each, side in zip(named, terms.sides, strict=True)
        ]
        worth = [np.where(each["column"] == NAME, 1, SYNONYM_WORTH) for each in named]
        return cls(replace(terms, left=left, other=right[0] if right else None), starts, worth)

    def owners(self, side: int) -> np.ndarray:
        """Return the entity of each name."""
        return np.repeat(np.arange(len(self.starts[side]) - 1), np.diff(self.starts[side]))

    def closest(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, pd.DataFrame]:
        """Return the pairs of entities that have a choice of names, and the two most alike names of each."""
        pair, a, b = crossed(self.starts[0], self.starts[-1], left, right)
        choice = np.bincount(pair, minlength=len(left))[pair] > 1
        pair, a, b = pair[choice], a[choice], b[choice]
        likeness = (
            paired_dot(self.terms.left.grams, self.terms.right.grams, a, b) * self.worth[0][a] * self.worth[-1][b]
        )
        order = np.lexsort((-likeness, pair))
        best = order[np.diff(pair[order], prepend=-1) > 0]
        return pair[best], pd.DataFrame({"left": a[best], "right": b[best]})


def numerals_of(terms: Terms) -> list[sparse.csr_array]:
    """Return for each side a matrix with the numerals in each entity's names. II, 2nd and second are one numeral."""

    def numerals(name: str) -> list[str]:
        return [NUMBERS.get(each, each.lstrip("0")) for each in NUMERAL.findall(SEASON.sub(r"\1\2 \1\3", name))]

    return _by_entity(terms, numerals)


def bags_of(terms: Terms) -> list[sparse.csr_array]:
    """Return for each side a matrix of each entity's names as bags of stems: skin of the limbs is limb skin."""
    return _by_entity(terms, lambda name: [" ".join(stems)] if (stems := sorted(_stems(name))) else [])


def stem_sums(terms: Terms) -> list[np.ndarray]:
    """Return for each side the sum of the hashes of the stems in each entity's names."""
    used = np.flatnonzero(sum(column_frequencies(side.short_tokens) for side in terms.sides))
    stems, hashed = [" ".join(_stems(word)) for word in terms.vocabulary[used]], np.zeros(len(terms.idf), np.int64)
    hashed[used] = (hashes(stems) >> np.uint64(16)).astype(np.int64) * np.array([*map(bool, stems)], bool)
    return [side.short_tokens.astype(np.int64) @ hashed for side in (terms.left, terms.right)]


def _stems(name: str) -> set[str]:
    return {ENDING.sub("", word) if word.isalpha() else word for word in tokens(name) if word not in FUNCTION_WORDS}


def _by_entity(terms: Terms, keys: Callable[[str], list[str]]) -> list[sparse.csr_array]:
    named = _named(terms)
    codes = np.unique(np.concatenate([each["code"] for each in named]))
    found = [*map(keys, objects(terms.texts.take(codes)))]
    key, distinct = pd.factorize(np.array([*chain(*found)], object))
    by_text = incidence(np.repeat(codes, np.array([*map(len, found)], int)), key, (len(terms.texts), len(distinct) + 1))
    return [
        present(incidence(each["entity"].to_numpy(), each["code"].to_numpy(), (len(side), len(terms.texts))) @ by_text)
        for each, side in zip(named, terms.sides, strict=True)
    ] * (1 + terms.within)


def _named(terms: Terms) -> list[pd.DataFrame]:
    return [side.cells[side.cells["short"] & side.cells["column"].isin([NAME, SYNONYM])] for side in terms.sides]
