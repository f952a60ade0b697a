"""People's names and sex. A name may come whole or in parts, and in either order."""

from __future__ import annotations

import re
from functools import partial

import numpy as np
from rapidfuzz.distance import OSA, Indel, JaroWinkler, LCSseq, Postfix, Prefix
from rapidfuzz.fuzz import partial_ratio

from em_dagster.core.strings import found_in
from em_dagster.fields import lexicons
from em_dagster.fields.base import DIFFERENT, MISSING, Compared, FieldType, Level, first_true
from em_dagster.fields.shapes import split_by_shape
from em_dagster.fields.spelling import Spellings
from em_dagster.fields.text import Exact, Text, plain_words
from em_dagster.fields.values import Cells, Texts

TITLES = frozenset("mr mrs ms miss mx dr prof sir dame rev herr frau mme mlle dott sig sra dhr mevr phd md esq".split())
SUFFIXES = {"jr": "jr", "jnr": "jr", "junior": "jr", "ii": "jr", "sr": "sr", "snr": "sr", "senior": "sr"}
SUFFIXES |= {numeral: numeral for numeral in "iii iv vii viii ix xii xiii xiv xv xvi xvii xviii".split()}
# Ranks are family names too, and these numerals are initials or names. Each counts only where a ruler's would stand.
RANKS = "saint pope patriarch archbishop bishop emperor king queen princess prince lord lady".split()
RANK = re.compile(rf"^(?:(?:{'|'.join(RANKS)}) )+(?=\w+ \w)")
REGNAL = re.compile(r"(?<=\w) (i|v|vi|x|xi)(?= of |, \w+ of )")
PARTICLES = frozenset("van von der den de del della di da du la le dos das ter ten al el bin mac mc st o".split())
SEXES = dict.fromkeys("m male man mann mannlich maennlich masculin masculino homme hombre maschio h".split(), "m")
SEXES |= dict.fromkeys(
    "f female woman w frau weiblich feminin femenino feminino femme mujer femmina v vrouw".split(), "f"
)
NO_NAMES = TITLES | PARTICLES | {*SUFFIXES, *RANKS, *"i v vi x xi of".split()}  # all the words that parsing looks for
SIMILAR = 0.8  # the Jaro-Winkler similarity from which two names may be spellings of one
NAME_WORD = re.compile(r"[^\W_]+")
ASIDE = re.compile(r"(?<=\S) ?\([^()]*\)")  # such as a nickname, an employer or (deceased)


def name_words(text: str) -> tuple[list[str], str]:
    """Return a name's words without titles and bracketed asides, and its suffix, such as jr."""
    words = NAME_WORD.findall(ASIDE.sub("", text).replace("'", ""))
    suffixes = [SUFFIXES[word] for word in words[1:] if word in SUFFIXES]
    kept = [word for at, word in enumerate(words) if word not in TITLES and not (at and word in SUFFIXES)]
    return kept or words, suffixes[0] if suffixes else ""


def _given(text: str) -> tuple[str, str, str]:
    """Split a given-name cell into the given name, the middle name and the suffix."""
    words, suffix = name_words(text)
    return "".join(words[:1]), "".join(words[1:2]), suffix


def _family(text: str) -> tuple[str, str]:
    """Split a family-name cell into the family name and the suffix."""
    words, suffix = name_words(text)
    return "".join(words), suffix


def _full(text: str) -> tuple[str, str, str, str]:
    """Split a full name, in either order, into the given, middle and family names and the suffix."""
    if regnal := REGNAL.search(text):
        return *_full(text[: regnal.start()] + text[regnal.end() :])[:3], regnal[1]
    before, comma, after = ASIDE.sub("", text := RANK.sub("", text)).partition(",")
    if comma and name_words(f"x {after}")[0][1:]:
        given, middle, suffix = _given(after)
        family, other = _family(before)
        return given, middle, family, suffix or other
    words, suffix = name_words(text)
    start = len(words) - 1
    while start > 1 and words[start - 1] in PARTICLES:
        start -= 1
    start = max(start, 1)
    return "".join(words[:1]), "".join(words[1:start][:1]), "".join(words[start:]), suffix


def name_parts(cells: Cells) -> dict[str, Texts]:
    """Return the given, middle, family and suffix parts, each from its own column or else from the full name.

    `all` has the given, family and middle names in one column, one below the other.
    """
    if cells.parsed:
        return cells.parsed
    split = partial(split_by_shape, matters=NO_NAMES.__contains__)
    given, second, after_given = split(cells.part("given", " "), _given, 3)
    family, after_family = split(cells.part("family", " "), _family, 2)
    whole = split(cells.part("full").replaced(r" \| .*"), _full, 4)
    suffix = cells.part("suffix").mapped(lambda text: SUFFIXES.get(text.strip("."), ""))
    parts = {
        "given": given.or_else(whole[0]),
        "middle": split(cells.part("middle", " "), _given, 3)[0].or_else(second).or_else(whole[1]),
        "family": family.or_else(whole[2]),
        "suffix": suffix.or_else(after_given).or_else(after_family).or_else(whole[3]),
    }
    parts["all"] = Texts.stacked([parts["given"], parts["family"], parts["middle"]])
    cells.parsed.update(parts)
    return parts


class _Name(FieldType):
    """Base class of given and family names. If a pair has the two swapped, they are compared crosswise."""

    part: int
    varies_alone = False

    def read(self) -> None:
        self.names = name_parts(self.cells)["all"]
        self._codes = self.names.codes.reshape(3, -1)

    def prepare(self) -> None:
        self._idf = self.value_idf(Texts(self._codes[:2].ravel(), self.names.strings)) - np.log(2)
        given_names = lexicons.given_names()
        self._known = np.array([*(name in given_names for name in self.names.values), False])

    def filled(self) -> np.ndarray:
        return self._codes[:2].max(axis=0) >= 0

    def keys(self) -> list[np.ndarray]:
        return [Texts(self._codes[self.part], self.names.strings).key()]

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        left, right = self._codes.take(a, 1), self._codes.take(b, 1)
        x, y = left[self.part], right[self.part]
        swapped = self._swapped(left[:2], right[:2])
        own, other = left[:, swapped], right[:, swapped]
        # In a swapped pair, the record to swap back is the one whose family name is likelier a given name.
        swap_left = self._order(own) < self._order(other)
        x[swapped[swap_left]], y[swapped[~swap_left]] = own[1 - self.part, swap_left], other[1 - self.part, ~swap_left]
        both = np.flatnonzero((x >= 0) & (y >= 0))
        pairs, level = Spellings(self.names, x[both], y[both]), np.full(len(a), MISSING, np.int8)
        level[both] = pairs.graded(self._close(pairs), self._levels, len(self.levels) - 1)
        return self._with_middle(level, x, y, left[2], right[2]), np.minimum(self._idf[x], self._idf[y])

    def _swapped(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the pairs in which one record has its given and family names the other way round."""
        straight, crossed = (((left == other) & (other >= 0)).any(axis=0) for other in (right, right[::-1]))
        swapped = crossed & ~straight
        at = np.flatnonzero(swapped & (left >= 0).all(axis=0) & (right >= 0).all(axis=0))
        if len(at):
            crosswise = (Spellings(self.names, left[part, at], right[1 - part, at]) for part in (0, 1))
            alike = np.min([pairs.score(JaroWinkler.similarity) for pairs in crosswise], axis=0)
            swapped[at] = alike > SIMILAR - 0.15  # or Owen Lewis would be half of Lewis Brook
        return np.flatnonzero(swapped)

    def _close(self, pairs: Spellings) -> np.ndarray:
        """Return which pairs share enough letters to reach any level. Winkler's bonus starts at a Jaro of 0.7."""
        shared = pairs.shared
        return (shared == pairs.shorter) | (shared / pairs.shorter + shared / pairs.longer + 1 >= 3 * 0.7)

    def _order(self, codes: np.ndarray) -> np.ndarray:
        """Score how likely each record is to have its given and family names the right way round."""
        return 2 * (self._known[codes[0]].astype(int) - self._known[codes[1]]) + (codes[:2] >= 0).all(axis=0)

    def _levels(self, pairs: Spellings) -> np.ndarray:
        raise NotImplementedError

    def _with_middle(self, level: np.ndarray, *codes: np.ndarray) -> np.ndarray:
        return level


class GivenName(_Name):
    part = 0
    levels = (
        Level("the same", "agrees", 0.75, 1, True),
        Level("a nickname", "agrees", 0.08, 0.004),
        Level("one typo apart", "agrees", 0.1, 0.3, True),
        Level("the same initial", "near", 0.03, 0.003),
        Level("similar", "near", 0.03, 0.005),
        Level("similar, but two known names", "conflicts", 0.01, 0.008),
        Level("a little alike", "conflicts", 0.005, 0.02),
        DIFFERENT,
    )
    changes, max_conflict_rate, lookalikes_share = 0.02, 0.25, 0.03
    varies_alone, max_variants = True, 0.01  # twins. Any more such pairs are one person under two names

    def prepare(self) -> None:
        super().prepare()
        names, known, sexes = self.names.values, lexicons.nicknames(), lexicons.sexes()
        self._sex = np.array([sexes.get(name, "") for name in names], "U1")
        listed = [(at, short) for at in np.flatnonzero(self._known) for short in known.get(names[at], ())]
        full = np.array([at for at, _ in listed], np.int64)
        short = found_in([short for _, short in listed], self.names.strings)
        self._nicknames = np.concatenate([full << 32 | short, short << 32 | full])[np.tile(short >= 0, 2)]

    def _close(self, pairs: Spellings) -> np.ndarray:
        return super()._close(pairs) | self._are_nicknames(pairs)

    def _are_nicknames(self, pairs: Spellings) -> np.ndarray:
        found = self._known[pairs.x] & self._known[pairs.y] & ~pairs.equal
        found[found] = np.isin(pairs.x[found].astype(np.int64) << 32 | pairs.y[found], self._nicknames)
        return found

    def _levels(self, pairs: Spellings) -> np.ndarray:
        score, x, y, shorter, longer = pairs.score, pairs.x, pairs.y, pairs.shorter, pairs.longer
        is_prefix, known = score(Prefix.similarity) == shorter, self._known[x] & self._known[y]
        one_sex = (self._sex[x] == self._sex[y]) | (self._sex[x] == "") | (self._sex[y] == "")
        typo, similar = (score(OSA.distance) == 1) & (longer > 2), score(JaroWinkler.similarity) >= SIMILAR
        conditions = [
            x == y,
            self._are_nicknames(pairs) | (is_prefix & (shorter >= 3) & (longer > shorter + 2) & one_sex),
            typo & ~known,
            is_prefix & (shorter <= 2),
            (typo & one_sex) | (similar & ~known),
            typo | similar,
            score(Indel.normalized_similarity) >= 0.6,
        ]
        return first_true(conditions)

    def _with_middle(self, level: np.ndarray, *codes: np.ndarray) -> np.ndarray:
        """Count a conflict as only similar if one's given name is the other's middle name, which some go by."""
        x, y, left_middle, right_middle = codes
        return np.where((level > 4) & ((x == right_middle) | (y == left_middle)), np.int8(4), level)


class FamilyName(_Name):
    part = 1
    levels = (
        Level("the same", "agrees", 0.82, 1, True),
        Level("one typo apart", "agrees", 0.11, 0.3, True),
        Level("one is part of the other", "near", 0.03, 0.001),
        Level("similar", "near", 0.04, 0.003),
        DIFFERENT,
    )
    changes = 0.07
    usual_frequency = 0.002

    def _levels(self, pairs: Spellings) -> np.ndarray:
        score, shorter = pairs.score, pairs.shorter
        is_prefix, is_suffix = score(Prefix.similarity) == shorter, score(Postfix.similarity) == shorter
        conditions = [
            pairs.equal,
            (score(OSA.distance) == 1) & (shorter > 2),
            (is_prefix & ((shorter > 3) | (shorter == 1))) | (is_suffix & (shorter > 3)),
            (score(JaroWinkler.similarity) >= SIMILAR + 0.05) | (score(LCSseq.normalized_similarity) >= 0.75),
        ]
        return first_true(conditions)


class MiddleName(Exact):
    """A middle name, compared by its initial, which is all that most records have. Two in full must be alike too."""

    changes, max_conflict_rate, lookalikes_share, varies_alone = 0.08, 0.25, 0.1, False

    def normal(self) -> Texts:
        return name_parts(self.cells)["middle"].replaced(r"^(.).*", r"\1")

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        (level, idf), names = super().compare(a, b), name_parts(self.cells)["middle"]
        at = np.flatnonzero((level == 0) & (names.codes[a] != names.codes[b]))
        score = Spellings(names, names.codes[a[at]], names.codes[b[at]]).score
        level[at] = (score(JaroWinkler.similarity) < SIMILAR) & (score(partial_ratio) < 100)
        return level, idf


class Suffix(FieldType):
    """A name's suffix, such as Jr or Sr. Most people have none, so it is evidence too if only one record has it."""

    levels = (Level("the same", "agrees", 0.7, 0.3), Level("only one has it", "near", 0.3, 0.7), DIFFERENT)
    changes = max_conflict_rate = 0.002

    def read(self) -> None:
        self._codes = name_parts(self.cells)["suffix"].codes

    def filled(self) -> np.ndarray:
        return np.ones(len(self._codes), bool)

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        x, y = self._codes[a], self._codes[b]
        level = np.where((x < 0) & (y < 0), MISSING, first_true([x == y, (x < 0) | (y < 0)]))
        return level, np.zeros(len(a))


class Aside(Text):
    """The text in brackets after a name. It is often there to tell namesakes apart."""

    def normal(self) -> Texts:
        names = self.cells.part("full")
        return plain_words(names.only(names.has(r"\(")).mapped(lambda text: " ".join(ASIDE.findall(text))))

    def keys(self) -> list[np.ndarray]:
        return []


class Sex(Exact):
    changes, max_conflict_rate, lookalikes_share, varies_alone = 0.02, 0.25, 0.1, False
    usual_frequency, unseen = 0.5, 10

    def normal(self) -> Texts:
        return self.cells.part().mapped(
            lambda text: SEXES.get(text.strip("."), text if text in ("1", "2", "0") else "")
        )

    def keys(self) -> list[np.ndarray]:
        return []
