"""Words, codes and character n-grams of normal text, and which tokens are nearly the same."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from anyascii import anyascii
from scipy import sparse

from em_dagster.core.matrices import column_frequencies, incidence, present
from em_dagster.core.strings import arrow, dictionary_encoded, found_in, joined_with, objects

KINDS = ("word", "code", "number")
TYPO, AFFIX, EXACT = 1, 2, 3  # how closely one token matches another, from worst to best
CHUNK = re.compile(r"[^\W_]+(?:[-./][^\W_]+)*")
PART = re.compile(r"[^\W_]+")
DECIMAL = re.compile(r"\d+\.\d+[a-z]*")
DIGIT = re.compile(r"\d")
RUN = 3  # the most pieces of a text that may have been typed as one token
CODE_DIGITS = 5  # a number this long is an identifier rather than a quantity
NEAR_LENGTH = range(4, 25)  # shorter tokens are all near each other, and longer ones are not typed by hand
NEAR_GROUP = 50  # more tokens than this that differ in one place are a numbering, not typos


def tokens(text: str) -> list[str]:
    """Split a text into tokens. Punctuation splits words, and is dropped inside a code: KX-200 is kx200."""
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


def respacings(texts: np.ndarray, vocabulary: np.ndarray) -> sparse.csr_array:
    """Return a text-by-token matrix of the tokens that each text would have if its pieces were split or joined."""
    rows = np.flatnonzero(pc.invert(pc.match_substring_regex(arrow(texts), r"^([a-z]+|\d+)$")))
    spaced, owners, runs = arrow(texts[rows]), [], []
    pieces = pc.replace_substring_regex(pc.replace_substring(spaced, "'", ""), r"(\d+)", r" \1 ")
    for written in (spaced, pieces):
        lists = pc.ascii_split_whitespace(pc.replace_substring_regex(written, r"[!-/:-@\[-`{-~]", " "))
        filled = np.asarray(pc.binary_length(lists.flatten())) > 0
        words, owner = lists.flatten().filter(filled), rows[np.asarray(pc.list_parent_indices(lists))[filled]]
        for length in range(1, RUN + 1):
            first = np.flatnonzero(owner[length - 1 :] == owner[: max(len(owner) - length + 1, 0)])
            owners.append(owner[first])
            runs.append(joined_with("", *(words.take(first + step) for step in range(length))))
    token = found_in(pa.concat_arrays(runs), vocabulary)
    return incidence(np.concatenate(owners)[token >= 0], token[token >= 0], (len(texts), len(vocabulary)))


def grams(token: str) -> list[str]:
    """Return a token's character 3-grams and 4-grams, in ASCII. A Han character is spelled by its sound."""
    word = f" {token if token.isascii() else anyascii(token).lower()} "
    return [word[at : at + n] for n in (3, 4) for at in range(len(word) - n + 1)]


def kind_of(token: str) -> int:
    """Return the token's index in KINDS: 0 for a word, 1 for a code and 2 for a number."""
    if token.isalpha():
        return 0
    return 2 if DECIMAL.fullmatch(token) or (token.isdigit() and len(token) < CODE_DIGITS) else 1


def counted(rows: Iterable[Iterable[str]]) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the row-by-term count matrix, and the terms in order of first use."""
    terms: list[str] = []
    indptr = [0]
    for row in rows:
        terms += row
        indptr.append(len(terms))
    codes, distinct = dictionary_encoded(terms)
    parts = np.ones(len(terms), np.float32), codes.copy(), np.array(indptr, np.int32)
    counts = sparse.csr_array(parts, shape=(len(indptr) - 1, len(distinct)))
    counts.sum_duplicates()
    return counts, objects(distinct)


@dataclass(frozen=True)
class FuzzyTokenIndex:
    """Index of the tokens within one edit of each other, or of which one starts or ends the other.

    Both matrices are token by key. Two tokens are near if one's `query_keys` meet the other's `index_keys`. Listing the
    near tokens themselves would take hundreds of entries for each postcode.
    """

    query_keys: sparse.csr_array
    index_keys: sparse.csr_array


def build_fuzzy_index(vocabulary: np.ndarray) -> FuzzyTokenIndex:
    """Build a vocabulary's fuzzy token index. Tokens one typo apart share a form with at most one letter deleted."""
    words, size = arrow(vocabulary), len(vocabulary)
    lengths = np.asarray(pc.utf8_length(words)) * ~np.asarray(pc.match_substring(words, "."))
    empty = np.zeros(0, int), arrow([])
    deletions, affixes = [empty], [empty]
    for length in np.intersect1d(lengths, NEAR_LENGTH).tolist():
        of_length = words.take(rows := np.flatnonzero(lengths == length))
        deletions += [(rows, pc.utf8_replace_slice(of_length, at, at + 1, "")) for at in range(length + 1)]
        for kept in range(max(NEAR_LENGTH.start, length // 2), length):
            affixes += [(rows, pc.utf8_slice_codeunits(of_length, at, at + kept)) for at in (0, length - kept)]
    (owner, shortened), (whole, part) = (
        (np.concatenate([rows for rows, _ in made]), pa.concat_arrays([texts for _, texts in made]))
        for made in (deletions, affixes)
    )
    group, groups = dictionary_encoded(shortened)
    typos = present(incidence(owner, group, (size, len(groups))))
    members, part = column_frequencies(typos), found_in(part, words)
    typos = typos[:, np.flatnonzero((members > 1) & (members <= NEAR_GROUP))]
    has_affix = present(incidence(whole[part >= 0], part[part >= 0], (size, size)))
    affix_tokens = np.flatnonzero(column_frequencies(has_affix))
    itself = incidence(affix_tokens, affix_tokens, (size, size))
    query_keys = sparse.hstack([AFFIX * itself, AFFIX * has_affix, TYPO * typos], format="csr", dtype=np.int8)
    return FuzzyTokenIndex(query_keys, sparse.hstack([has_affix, itself, typos], format="csr", dtype=np.int8))
