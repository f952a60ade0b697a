"""Words, codes and character n-grams of normal text, and which tokens are nearly the same."""

from __future__ import annotations

import re
from string import punctuation

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anyascii import anyascii
from scipy import sparse

from em_dagster.core.arrays import ranges, starts_of
from em_dagster.core.compiled import PART, in_threads, parts
from em_dagster.core.matrices import from_rows, incidence
from em_dagster.core.strings import arrow, changed_where, dictionary_encoded, joined_with, matching, utf8

KINDS = ("word", "code", "number")
CHUNK = re.compile(r"[^\W_]+(?:[-./][^\W_]+)*")
PIECE = re.compile(r"[^\W_]+")
DECIMAL = re.compile(r"\d+\.\d+[a-z]*")
DIGIT = re.compile(r"\d")
RUN = 3  # the most pieces of a text that may have been typed as one token
CODE_DIGITS = 5  # a number this long is an identifier rather than a quantity
UNPUNCTUATED = np.array([32 if chr(byte) in punctuation else byte for byte in range(256)], np.uint8)


def tokens(text: str) -> list[str]:
    """Split a text into tokens. Punctuation splits words, and is dropped inside a code: KX-200 is kx200."""
    if text.replace(" ", "").isalnum():
        return text.split()
    found = []
    for chunk in CHUNK.findall(text.replace("'", "")):
        if chunk.isalnum() or DECIMAL.fullmatch(chunk):
            found.append(chunk)
        elif DIGIT.search(chunk):
            found.append("".join(PIECE.findall(chunk)))
        else:
            found += PIECE.findall(chunk)
    return found


def token_counts(texts: pa.Array) -> tuple[sparse.csr_array, pa.Array]:
    """Return the text-by-token matrix of counts, and the tokens in order of first use."""
    starts, chunks = _split(texts)
    chunk_of, chunks = dictionary_encoded(chunks)  # far fewer than the texts, and most are one token as they stand
    firsts, found = _split(changed_where(chunks, matching(chunks, "[^a-z0-9]"), lambda chunk: " ".join(tokens(chunk))))
    token_of, vocabulary = dictionary_encoded(found)
    return from_rows(starts, chunk_of, len(chunks)) @ from_rows(firsts, token_of, len(vocabulary)), vocabulary


def _split(texts: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Split the texts at white space. Returns where each text's pieces start, and all the pieces."""
    lists = pc.ascii_split_whitespace(texts)
    starts, filled = np.asarray(lists.offsets), np.diff(utf8(lists.values)[0]) > 0
    return (starts, lists.values) if filled.all() else (starts_of(filled)[starts], lists.values.filter(filled))


def respacings(texts: pa.Array, vocabulary: pa.Array) -> sparse.csr_array:
    """Return a text-by-token matrix of the tokens that each text would have if its pieces were split or joined."""

    def of(part: slice) -> sparse.csr_array:
        some = texts[part]
        mixed = np.flatnonzero(matching(some, r"'|\d[^ -@]|[^ -@]\d"))  # these are also cut around their digits
        cut = pc.replace_substring_regex(pc.replace_substring(some.take(mixed), "'", ""), r"(\d+)", r" \1 ")
        text, token = _known_runs(pa.concat_arrays([some, cut]), vocabulary)
        return incidence(np.r_[: len(some), mixed][text], token, (len(some), len(vocabulary)))

    # Arrow hashes the vocabulary anew for each part, so the parts grow with it.
    found = in_threads(of, parts(len(texts), max(PART, len(vocabulary) // 4)))
    return sparse.vstack(found, format="csr") if len(found) > 1 else found[0]


def _known_runs(texts: pa.Array, vocabulary: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the text and the token of each run of a text's pieces that spells a token."""
    bounds, data = utf8(texts)
    starts, pieces = _split(_strings(bounds, UNPUNCTUATED[data]))
    bounds, data = utf8(pieces)
    # The pieces lie end to end, so every second or third of their bounds gives runs of them, with no copy.
    steps = [(first, length) for length in range(1, RUN + 1) for first in range(min(length, len(bounds)))]
    runs = [_strings(bounds[first::length], data) for first, length in steps]
    token = np.asarray(pc.index_in(pa.chunked_array(runs), vocabulary).fill_null(-1))
    owner, text, found = np.repeat(np.arange(len(texts), dtype=np.int32), np.diff(starts)), [], []
    for (first, length), own in zip(steps, np.split(token, np.cumsum([*map(len, runs)])), strict=False):
        known = np.flatnonzero(own >= 0)
        opening = owner[first::length][known]
        inside = opening == owner[first + length - 1 :: length][known]
        text.append(opening[inside])
        found.append(own[known[inside]])
    return np.concatenate(text), np.concatenate(found)


def _strings(bounds: np.ndarray, data: np.ndarray) -> pa.Array:
    buffers = pa.py_buffer(np.ascontiguousarray(bounds)), pa.py_buffer(data)
    return pa.LargeStringArray.from_buffers(len(bounds) - 1, *buffers)


def gram_counts(words: pa.Array) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the word-by-gram matrix of character 3-grams and 4-grams, and the grams in order of first use.

    The grams are in ASCII, so a Han character is spelled by its sound.
    """
    spelled = changed_where(words, pc.invert(pc.string_is_ascii(words)), lambda word: anyascii(word).lower())
    starts, data = utf8(joined_with("", " ", spelled, " "))
    counts = np.maximum(np.diff(starts)[:, None] - [2, 3], 0)
    fours = np.ndarray(starts[-1], "<u4", np.append(data, np.zeros(4, np.uint8)), strides=(1,))  # a gram is a number
    masks = np.repeat(np.tile(np.array([2**24 - 1, 2**32 - 1], "<u4"), len(words)), counts.ravel())
    codes, distinct = pd.factorize(fours[ranges(np.repeat(starts[:-1], 2), counts.ravel())] & masks)
    names = distinct.astype("<u4").view("S4").astype(str).astype(object)
    return from_rows(starts_of(counts.sum(axis=1)), codes, len(names)), names


def grams(*words: str) -> list[str]:
    """Return the distinct character n-grams of some words."""
    return list(gram_counts(arrow(words))[1])


def kinds_of(words: pa.Array) -> np.ndarray:
    """Return each token's index in KINDS: 0 for a word, 1 for a code and 2 for a number."""
    number = matching(words, rf"^({DECIMAL.pattern}|\d{{1,{CODE_DIGITS - 1}}})$")
    return np.where(pc.utf8_is_alpha(words), 0, 1 + number).astype(np.int8)
