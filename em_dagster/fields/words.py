"""Aligning the words of two texts: which are shared, mistyped, clipped or run together, and which are unmatched."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from em_dagster.core.arrays import starts_of
from em_dagster.core.compiled import Rows, int32, lean_kernel
from em_dagster.core.strings import dictionary_encoded, found_in, joined_with, objects
from em_dagster.fields.base import FieldType
from em_dagster.fields.values import Texts
from em_dagster.text.tokens import kinds_of

WORD, CODE, NUMBER = range(3)  # the kinds of token, as `kinds_of` numbers them
MAX_WORDS = 48  # words of a text that are compared, each with each of the other's
LONGEST = 24  # a word with more characters is not checked for typos
LONG_WORD = 8  # characters from which a word may have two typos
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
    """The words of each record's text, with their idf, for comparing texts word by word.

    A record's text is its values in the `columns`, one after another. `context` has its words in other columns, which
    the text may repeat. `extras` are whole values that are counted with the words, and `extra_idf` has the idf of each
    one's codes.
    """

    def __init__(
        self, owner: FieldType, columns: Sequence[Texts], context: Texts | None = None, extras: Sequence[Texts] = ()
    ) -> None:
        size = len(columns[0].codes)
        given = [*columns, context or Texts.blank(size)]
        lists = [pc.ascii_split_whitespace(each.strings) for each in given]
        codes, vocabulary = dictionary_encoded(pa.concat_arrays([each.values for each in lists]))
        # Each record's first word among `codes`, and its number of words, in each column and then in the context.
        spans, passed = np.empty((size, len(given), 2), np.int32), 0
        for at, (texts, own) in enumerate(zip(given, lists, strict=True)):
            starts = np.asarray(own.offsets) + passed
            spans[:, at, 0], spans[:, at, 1] = starts[texts.codes], np.append(np.diff(starts), 0)[texts.codes]
            passed += len(own.values)
        self._lists, self.filled = (spans, int32(codes)), np.any([each.filled for each in columns], axis=0)
        words, lengths = objects(vocabulary), np.asarray(pc.utf8_length(vocabulary))
        self._letters = int32(starts_of(lengths)), int32(np.frombuffer("".join(words).encode("utf-32-le"), np.int32))
        # A bit for each of a word's letters. The last entry only keeps an empty word in bounds.
        bits = np.append(1 << (self._letters[1] & 31).astype(np.int64), 0)
        self._letter_sets = np.bitwise_or.reduceat(bits, self._letters[0])
        self._kinds = int32(kinds_of(vocabulary))
        counts = np.zeros(len(words), np.int64)
        _count_records(*self._lists, np.full(len(words), -1, np.int32), np.empty(MAX_WORDS, np.int32), counts)
        values = [vocabulary, *(joined_with(" ", str(at), extra.strings) for at, extra in enumerate(extras))]
        records = int(np.any([self.filled, *(each.filled for each in extras)], axis=0).sum())
        idf = owner.idf(pa.concat_arrays(values), np.concatenate([counts, *(each.counts for each in extras)]), records)
        self._idf, *others = np.split(idf, np.cumsum([*map(len, values)])[:-1])
        self._common = (self._idf < owner.max_idf - COMMON_MARGIN) & (lengths >= WHOLE_WORD)
        self._options = found_in(vocabulary, list(owner.field.options)) >= 0
        self.extra_idf = [np.append(each, 0) for each in others]

    def overlap(self, a: np.ndarray, b: np.ndarray) -> Overlap:
        """Align the words of each pair of records (a[i], b[i])."""
        (spans, words), out = self._lists, np.zeros((MEASURES, len(a)), np.float32)
        scratch = np.empty((2, MAX_WORDS), np.int32), np.empty((2, MAX_WORDS)), np.empty((3, LONGEST + 1), np.int32)
        vocabulary = self._letters, self._letter_sets, self._kinds, self._idf, self._common, self._options
        _align_words(spans.take(a, 0), spans.take(b, 0), words, *vocabulary, *scratch, out)
        return Overlap(out[0:2], out[2:4], out[4:6], out[6:8], out[10:12], out[8] > 0, out[9])


@lean_kernel
def _text(spans: np.ndarray, words: np.ndarray, text: np.ndarray) -> int:
    """Write one record's words into `text`, as far as they fit, and return their number."""
    size = 0
    for column in range(len(spans) - 1):
        for at in range(spans[column, 0], spans[column, 0] + min(spans[column, 1], len(text) - size)):
            text[size] = words[at]
            size += 1
    return size


@lean_kernel
def _count_records(
    spans: np.ndarray, words: np.ndarray, last: np.ndarray, text: np.ndarray, counts: np.ndarray
) -> None:
    for record in range(len(spans)):
        for word in text[: _text(spans[record], words, text)]:
            counts[word] += last[word] != record
            last[word] = record


@lean_kernel
def _align_words(
    first: np.ndarray,
    second: np.ndarray,
    words: np.ndarray,
    letters: Rows,
    letter_sets: np.ndarray,
    kinds: np.ndarray,
    idf: np.ndarray,
    common: np.ndarray,
    options: np.ndarray,
    texts: np.ndarray,
    credit: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Align the words of each pair of texts, and write the numbers that make an `Overlap` into its column of `out`."""
    starts, chars = letters
    for pair in range(len(first)):
        x, y = texts[0, : _text(first[pair], words, texts[0])], texts[1, : _text(second[pair], words, texts[1])]
        for i in range(max(len(x), len(y))):
            credit[0, i] = credit[1, i] = 0
        for i in range(len(x)):
            for j in range(len(y)):
                if x[i] == y[j]:
                    credit[0, i] = credit[1, j] = 1
        _credit_runs(letters, kinds, x, y, credit[0], credit[1])
        _credit_runs(letters, kinds, y, x, credit[1], credit[0])
        for i in range(len(x)):
            if credit[0, i] == 1:
                continue
            start, own_letters, is_word = starts[x[i]], letter_sets[x[i]], kinds[x[i]] == WORD
            two_typos = starts[x[i] + 1] - start >= LONG_WORD
            for j in range(len(y)):
                # Words that start differently can only be typos, and each typo changes at most two of the letters.
                unshared = own_letters ^ letter_sets[np.uint32(y[j])]
                for _ in range(4 if two_typos else 2):
                    unshared &= unshared - 1
                unlike = unshared and is_word and kinds[y[j]] == WORD and chars[starts[y[j]]] != chars[start]
                if unlike or credit[1, j] == 1:
                    continue
                distinct_words = common[x[i]] and common[y[j]] and abs(idf[x[i]] - idf[y[j]]) < AS_COMMON
                # Among options, a letter is no clipped word: I is not Introduction.
                letter = min(starts[x[i] + 1] - starts[x[i]], starts[y[j] + 1] - starts[y[j]]) == 1
                distinct_words |= options[x[i]] and options[y[j]] and letter
                if not distinct_words and _is_variant(letters, kinds, x[i], y[j], rows):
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
                for spans in (first, second):
                    start, size = spans[pair, -1, 0], min(spans[pair, -1, 1], MAX_WORDS)
                    for at in range(start, start + size if credit[side, i] == replaced == 0 else 0):
                        repeated |= words[at] == own[i]
                if repeated:
                    continue
                total += idf[own[i]]
                found += credit[side, i] * idf[own[i]]
                top_idf = max(top_idf, credit[side, i] * idf[own[i]])
                out[8, pair] += 0 < credit[side, i] < 1
                if credit[side, i] == 0:
                    letter = starts[own[i] + 1] - starts[own[i]] == 1
                    out[side + (4 if kinds[own[i]] != WORD else 6 if letter else 2), pair] += 1
                    out[side + 10, pair] += options[own[i]]
            out[side, pair] = found / total
            shared = min(shared, top_idf + PHRASING * (found - top_idf))
        out[9, pair] = shared


@lean_kernel
def _credit_runs(
    letters: Rows, kinds: np.ndarray, x: np.ndarray, y: np.ndarray, x_credit: np.ndarray, y_credit: np.ndarray
) -> None:
    """Credit each word of x that is a run of y's words typed as one, or their acronym."""
    starts, chars = letters
    for i in range(len(x)):
        start, length = starts[x[i]], starts[x[i] + 1] - starts[x[i]]
        for j in range(len(y) - 1 if x_credit[i] == 0 else 0):
            if chars[np.uint32(starts[np.uint32(y[j])])] != chars[np.uint32(start)] or x_credit[i] > 0:
                continue
            done, last = 0, j
            while last < min(len(y), j + RUN) and done < length:
                piece = starts[y[last] + 1] - starts[y[last]]
                if done + piece > length or not _equal(chars, start + done, starts[y[last]], piece):
                    break
                done, last = done + piece, last + 1
            if done == length:
                x_credit[i] = 1
                y_credit[j:last] = 1
            elif kinds[x[i]] == WORD and 2 <= length <= len(y) - j:
                initials = True
                for k in range(length):
                    initials &= chars[starts[y[j + k]]] == chars[start + k] and y_credit[j + k] < 1
                if initials:
                    x_credit[i], y_credit[j : j + length] = FUZZY, FUZZY


@lean_kernel
def _equal(chars: np.ndarray, a: int, b: int, length: int) -> bool:
    for k in range(length):  # noqa: SIM110  Numba compiles no generator
        if chars[a + k] != chars[b + k]:
            return False
    return True


@lean_kernel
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
    allowed = 2 if m >= LONG_WORD else 1
    if n < 4 or n - m > allowed or n > LONGEST:
        return False
    only_x = 0  # letters of x that y lacks near their place. Each takes an edit, and most words have too many
    for i in range(m):
        lacking = True
        for j in range(max(i - allowed, 0), min(i + allowed + 1, n)):
            lacking &= chars[a + i] != chars[b + j]
        only_x += lacking
        if only_x > allowed:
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
