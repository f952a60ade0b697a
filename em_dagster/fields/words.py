"""Aligning the words of two texts: which are shared, mistyped, clipped or run together, and which are unmatched."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from em_dagster.core.compiled import Rows, int32, kernel
from em_dagster.core.strings import dictionary_encoded, found_in, objects
from em_dagster.fields.base import FieldType
from em_dagster.fields.values import Texts
from em_dagster.text.tokens import kind_of

WORD, CODE, NUMBER = range(3)  # the kinds of token, as `kind_of` numbers them
MAX_WORDS = 48  # words of a text that are compared, each with each of the other's
LONGEST = 24  # a word with more characters is not checked for typos
RUN = 3  # the most words that may have been typed as one
FUZZY = 0.85  # the credit of a word that is mistyped or clipped
# Words come in phrases, so the rarest shared word counts in full, and each of the others for this share of its idf.
PHRASING = 0.5
# Two whole words that are both in regular use, and about as common as each other, are no typos of each other.
# Each has WHOLE_WORD letters and an idf COMMON_MARGIN below the highest, and their idfs are within AS_COMMON.
WHOLE_WORD, COMMON_MARGIN, AS_COMMON = 5, 1.0, 1.0
MEASURES = 12  # the numbers that `_align_words` writes for each pair


@dataclass(frozen=True)
class Overlap:
    """How the words of each pair's texts overlap. All arrays but the last two have a row for either text."""

    found: np.ndarray  # the share of a text that the other has, by idf
    unmatched_words: np.ndarray  # the number of words that the other lacks
    unmatched_numerals: np.ndarray  # likewise of numbers and codes
    unmatched_initials: np.ndarray  # likewise of single letters
    unmatched_options: np.ndarray  # likewise of the field's option words
    respelled: np.ndarray  # whether a word is matched only as a typo, a clipped form or an acronym
    idf: np.ndarray  # the idf of the shared words

    @property
    def unmatched(self) -> np.ndarray:
        """The number of each text's tokens, of any kind, that the other text lacks."""
        return self.unmatched_words + self.unmatched_numerals + self.unmatched_initials

    @property
    def similarity(self) -> np.ndarray:
        """The geometric mean of the two texts' `found` shares."""
        return np.sqrt(self.found.prod(axis=0))


class Words:
    """The words of a field's distinct texts, with their idf, for comparing texts word by word.

    `context` has each record's words in other columns, which a text may repeat. `extras` are whole values that are
    counted with the words, and `extra_idf` has the idf of each one's codes.
    """

    def __init__(
        self, owner: FieldType, texts: Texts, context: Texts | None = None, extras: Sequence[Texts] = ()
    ) -> None:
        self.texts, self._context = texts, context or Texts.blank(len(texts.codes))
        lists = [text.split()[:MAX_WORDS] for text in (*texts.values, *self._context.values, "")]
        codes, distinct = dictionary_encoded([word for words in lists for word in words])
        self.vocabulary, sizes = objects(distinct), np.array([*map(len, lists)])
        self._lists = int32(np.r_[0, np.cumsum(sizes)]), int32(codes)
        self._letters = (
            int32(np.r_[0, np.cumsum([*map(len, self.vocabulary)])]),
            int32(np.frombuffer("".join(self.vocabulary).encode("utf-32-le"), np.int32)),
        )
        self._kinds = int32(np.array([*map(kind_of, self.vocabulary)]))
        text, uses = np.repeat(np.arange(len(lists)), sizes), texts.codes[texts.filled]
        held = np.unique(text.astype(np.int64) << 32 | codes)
        counts = np.bincount(held & 0xFFFFFFFF, np.bincount(uses, minlength=len(lists))[held >> 32], len(distinct))
        values = [self.vocabulary, *(f"{at} " + extra.values for at, extra in enumerate(extras))]
        tallies = [counts, *(np.bincount(extra.codes[extra.filled], minlength=len(extra.values)) for extra in extras)]
        records = int(np.any([each.filled for each in (texts, *extras)], axis=0).sum())
        idf = owner.idf(np.concatenate(values), np.concatenate(tallies).astype(np.int64), records)
        self._idf, *others = np.split(idf, np.cumsum([*map(len, values)])[:-1])
        self._common = (self._idf < owner.max_idf - COMMON_MARGIN) & (np.diff(self._letters[0]) >= WHOLE_WORD)
        self._options = found_in(self.vocabulary, np.array(owner.field.options, object)) >= 0
        self.extra_idf = [np.append(each, 0) for each in others]

    def overlap(self, a: np.ndarray, b: np.ndarray) -> Overlap:
        """Align the words of each pair of records (a[i], b[i])."""
        texts, context = self.texts.codes, self._context.codes
        nothing = len(self._lists[0]) - 2
        own = [int32(np.where(texts[at] >= 0, texts[at], nothing)) for at in (a, b)]
        others = [int32(np.where(context[at] >= 0, context[at] + len(self.texts.values), nothing)) for at in (a, b)]
        out = np.zeros((len(a), MEASURES), np.float32)
        _align_words(
            self._lists, self._letters, self._kinds, self._idf, self._common, self._options, *own, *others, out
        )
        return Overlap(out.T[0:2], out.T[2:4], out.T[4:6], out.T[6:8], out.T[10:12], out[:, 8] > 0, out[:, 9])


@kernel
def _align_words(
    lists: Rows,
    letters: Rows,
    kinds: np.ndarray,
    idf: np.ndarray,
    common: np.ndarray,
    options: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    first_context: np.ndarray,
    second_context: np.ndarray,
    out: np.ndarray,
) -> None:
    """Align the words of each pair of texts, and write the numbers that make an `Overlap` into its row of `out`."""
    (starts, words), sizes = lists, np.diff(letters[0])
    credit, rows = np.zeros((2, MAX_WORDS)), np.zeros((3, LONGEST + 1), np.int32)
    for pair in range(len(first)):
        x, y = (
            words[starts[first[pair]] : starts[first[pair] + 1]],
            words[starts[second[pair]] : starts[second[pair] + 1]],
        )
        credit[:] = 0
        for i in range(len(x)):
            for j in range(len(y)):
                if x[i] == y[j]:
                    credit[0, i] = credit[1, j] = 1
        _credit_runs(letters, kinds, x, y, credit[0], credit[1])
        _credit_runs(letters, kinds, y, x, credit[1], credit[0])
        for i in range(len(x)):
            for j in range(len(y)):
                unmatched = credit[0, i] < 1 and credit[1, j] < 1
                distinct_words = common[x[i]] and common[y[j]] and abs(idf[x[i]] - idf[y[j]]) < AS_COMMON
                # Among options, a letter is no clipped word: I is not Introduction.
                distinct_words |= options[x[i]] and options[y[j]] and min(sizes[x[i]], sizes[y[j]]) == 1
                if unmatched and not distinct_words and _is_variant(letters, kinds, x[i], y[j], rows):
                    credit[0, i] = credit[1, j] = FUZZY
        shared = np.inf
        for side in range(2):
            own, other = (x, y) if side == 0 else (y, x)
            found, total, top_idf = 0.0, 1e-9, 0.0
            for i in range(len(own)):
                repeated = False
                for j in range(i):
                    repeated |= own[j] == own[i]
                # Track 4 is not Track 24, though another column has the numbers too.
                replaced = i < len(other) and credit[1 - side, i] == 0 and kinds[own[i]] == kinds[other[i]] == NUMBER
                for context in (first_context[pair], second_context[pair]):
                    for at in range(starts[context], starts[context + 1] if credit[side, i] == replaced == 0 else 0):
                        repeated |= words[at] == own[i]
                if repeated:
                    continue
                total += idf[own[i]]
                found += credit[side, i] * idf[own[i]]
                top_idf = max(top_idf, credit[side, i] * idf[own[i]])
                out[pair, 8] += 0 < credit[side, i] < 1
                if credit[side, i] == 0:
                    out[pair, side + (4 if kinds[own[i]] != WORD else 6 if sizes[own[i]] == 1 else 2)] += 1
                    out[pair, side + 10] += options[own[i]]
            out[pair, side] = found / total
            shared = min(shared, top_idf + PHRASING * (found - top_idf))
        out[pair, 9] = shared


@kernel
def _credit_runs(
    letters: Rows, kinds: np.ndarray, x: np.ndarray, y: np.ndarray, x_credit: np.ndarray, y_credit: np.ndarray
) -> None:
    """Credit each word of x that is a run of y's words typed as one, or their acronym."""
    starts, chars = letters
    for i in range(len(x)):
        start, length = starts[x[i]], starts[x[i] + 1] - starts[x[i]]
        for j in range(len(y) - 1):
            if x_credit[i] > 0 or chars[starts[y[j]]] != chars[start]:
                continue
            done, last = 0, j
            while last < min(len(y), j + RUN) and done < length:
                piece = starts[y[last] + 1] - starts[y[last]]
                if done + piece > length or not _equal(chars, start + done, starts[y[last]], piece):
                    break
                done, last = done + piece, last + 1
            if done == length:
                x_credit[i], y_credit[j:last] = 1, 1
            elif kinds[x[i]] == WORD and 2 <= length <= len(y) - j:
                initials = True
                for k in range(length):
                    initials &= chars[starts[y[j + k]]] == chars[start + k] and y_credit[j + k] < 1
                if initials:
                    x_credit[i], y_credit[j : j + length] = FUZZY, FUZZY


@kernel
def _equal(chars: np.ndarray, a: int, b: int, length: int) -> bool:
    for k in range(length):  # noqa: SIM110  Numba compiles no generator
        if chars[a + k] != chars[b + k]:
            return False
    return True


@kernel
def _is_variant(letters: Rows, kinds: np.ndarray, x: int, y: int, rows: np.ndarray) -> bool:
    """Whether one word is the other clipped or mistyped. A code may lose an end, but may have no typo."""
    starts, chars = letters
    if starts[x + 1] - starts[x] > starts[y + 1] - starts[y]:
        x, y = y, x
    a, m, b, n = starts[x], starts[x + 1] - starts[x], starts[y], starts[y + 1] - starts[y]
    if kinds[x] != WORD or kinds[y] != WORD:
        if m == n or kinds[x] == WORD or m < 3:
            return m < n and kinds[x] != WORD and chars[b + m] > 57 and _equal(chars, a, b, m) and kinds[x] == NUMBER
        cut_at_end = _equal(chars, a, b, m) and (chars[b + m] > 57 or chars[b + m - 1] > 57 or m > 5)
        return cut_at_end or (_equal(chars, a, b + n - m, m) and (chars[b + n - m - 1] > 57 or chars[a] > 57))
    if chars[a] == chars[b]:
        if _equal(chars, a, b, m):
            return True
        if m <= 4 and (chars[a + m - 1] == chars[b + n - 1] or m > 2) and n > m + 1:  # as Rd, Blvd and Intl
            done = 0
            for k in range(n):
                done += done < m and chars[b + k] == chars[a + done]
            if done == m:
                return True
    allowed = 2 if m >= 8 else 1
    if n < 4 or n - m > allowed or n > LONGEST:
        return False
    for j in range(n + 1):  # optimal string alignment, on three rows in turn
        rows[0, j] = j
    for i in range(1, m + 1):
        now, before, earlier = rows[i % 3], rows[(i - 1) % 3], rows[(i + 1) % 3]
        now[0] = least = i
        for j in range(1, n + 1):
            now[j] = min(before[j] + 1, now[j - 1] + 1, before[j - 1] + (chars[a + i - 1] != chars[b + j - 1]))
            if i > 1 and j > 1 and chars[a + i - 1] == chars[b + j - 2] and chars[a + i - 2] == chars[b + j - 1]:
                now[j] = min(now[j], earlier[j - 2] + 1)
            least = min(least, now[j])
        if least > allowed:
            return False
    return rows[m % 3, n] <= allowed
