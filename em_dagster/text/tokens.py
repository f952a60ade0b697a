"""Words, codes and character n-grams of normal text, and which tokens are nearly the same."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from anyascii import anyascii
from scipy import sparse

KINDS = ("word", "code", "number")
TYPO, AFFIX, EXACT = 1, 2, 3  # how well one token stands in for another
CHUNK = re.compile(r"[^\W_]+(?:[-./][^\W_]+)*")
PART = re.compile(r"[^\W_]+")
PIECE = re.compile(r"\d+|[^\W\d_]+")
DECIMAL = re.compile(r"\d+\.\d+[a-z]*")
DIGIT = re.compile(r"\d")
CODE_DIGITS = 5  # a number this long is an identifier rather than a quantity
NEAR_LENGTH = range(4, 25)  # shorter tokens are all near each other, and longer ones are not typed by hand
NEAR_GROUP = 50  # more tokens than this that differ in one place are a numbering, not typos


def tokens(text: str) -> list[str]:
    """Punctuation splits words, and is dropped inside a code: KX-200 is kx200."""
    if text.replace(" ", "").isalnum():
        return text.split()
    found = []
    for chunk in CHUNK.findall(text.replace("'", "")):
        if chunk.isalnum() or DECIMAL.fullmatch(chunk):
            found.append(chunk)
        elif DIGIT.search(chunk):
            found.append("".join(PART.findall(chunk)))
        else:
            found += PART.findall(chunk)
    return found


def respacings(text: str) -> set[str]:
    """The tokens that the text would have if it were spaced differently: its pieces, and runs of them joined."""
    if text.isalpha() or text.isdigit():
        return set()
    pieces = PIECE.findall(text.replace("'", ""))
    parts = PART.findall(text)
    joined = ("".join(run[at : at + n]) for run in (pieces, parts) for n in (2, 3) for at in range(len(run) - n + 1))
    return {*pieces, *parts, *joined}


def spelled(text: str) -> list[str]:
    """The tokens whose n-grams a text has: in ASCII, with Han characters by their sound."""
    return tokens(text if text.isascii() else anyascii(text).lower())


def grams(token: str) -> list[str]:
    word = f" {token} "
    return [word[at : at + n] for n in (3, 4) for at in range(len(word) - n + 1)]


def kind_of(token: str) -> int:
    if token.isalpha():
        return 0
    return 2 if DECIMAL.fullmatch(token) or (token.isdigit() and len(token) < CODE_DIGITS) else 1


def counted(rows: Iterable[Iterable[str]], vocabulary: dict[str, int]) -> sparse.csr_array:
    """How often each row holds each term. New terms are added to the vocabulary."""
    terms: list[str] = []
    ends = [0]
    for row in rows:
        terms += row
        ends.append(len(terms))
    codes, distinct = pd.factorize(np.array(terms, object))
    places = np.array([vocabulary.setdefault(term, len(vocabulary)) for term in distinct], np.int32)
    parts = np.ones(len(terms), np.float32), places[codes], np.array(ends, np.int32)
    counts = sparse.csr_array(parts, shape=(len(ends) - 1, len(vocabulary)))
    counts.sum_duplicates()
    return counts


def near_tokens(vocabulary: Mapping[str, int]) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Token by token: those one typo apart, and those where one starts or ends the other."""
    words: Sequence[str] = list(vocabulary)
    shortened = counted(map(_deletions, words), {})
    group = np.bincount(shortened.indices, minlength=shortened.shape[1])
    shortened = shortened[:, np.flatnonzero((group > 1) & (group <= NEAR_GROUP))]
    known = dict(vocabulary)
    affixes = counted(([part for part in _affixes(word) if part in known] for word in words), known)
    return shortened @ shortened.T, affixes + affixes.T


def _deletions(token: str) -> set[str]:
    if len(token) not in NEAR_LENGTH or "." in token:
        return set()
    return {token, *(token[:at] + token[at + 1 :] for at in range(len(token)))}


def _affixes(token: str) -> Iterator[str]:
    if len(token) in NEAR_LENGTH and "." not in token:
        for length in range(max(NEAR_LENGTH.start, len(token) // 2), len(token)):
            yield token[:length]
            yield token[-length:]
