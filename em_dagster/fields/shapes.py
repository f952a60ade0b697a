"""Parsing a column once for each shape of value.

A million addresses have a few thousand shapes: "12 elm road" and "48 kings road" are both two digits, a word and
"road". The parser sees each shape with stand-ins for its words and numbers, and the real ones are put back afterwards.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa

from em_dagster.core.arrays import ranges, starts_of
from em_dagster.core.strings import arrow, dictionary_encoded, joined_runs, utf8
from em_dagster.fields.values import Texts

# A letter and a digit to stand for the piece at each place. They are of scripts that no folded text has.
PLACES = 200
LETTERS = [chr(0xA000 + place) for place in range(PLACES)]
DIGITS = [*islice(filter(str.isdecimal, map(chr, range(128, 0x3400))), PLACES)]
PLACE = {sign: place for signs in (LETTERS, DIGITS) for place, sign in enumerate(signs)}
PIECE = re.compile(rf"([{''.join(PLACE)}])\1*|[^{''.join(PLACE)}]+")
KIND = np.array([chr(byte).islower() + 2 * chr(byte).isdigit() for byte in range(128)] + [0] * 128, np.int8)
ANY_WORD, ANY_DIGIT = LETTERS[0], DIGITS[0]


def split_by_shape(
    texts: Texts, parse: Callable[[str], tuple[str, ...]], parts: int, matters: Callable[[str], object]
) -> list[Texts]:
    """Return what `texts.split` does. Of a run of letters or digits, `parse` sees only one that `matters` to it.

    Of any other it sees a letter that is not ASCII, or as many digits as it has.
    """
    if not texts.distinct:
        return [texts] * parts
    starts, pieces = _pieces(texts.strings)
    forms = [_form(piece, matters) for piece in pieces.values]
    shape, distinct = dictionary_encoded(joined_runs("", arrow(forms).take(pieces.codes), starts))
    examples = np.searchsorted(np.maximum.accumulate(shape), np.arange(len(distinct), dtype=shape.dtype))
    sizes = np.diff(starts)
    if sizes.max() > PLACES:
        return texts.split(parse, parts)
    shown = [forms[code] for code in pieces.codes[ranges(starts[examples], sizes[examples])].tolist()]
    shapes = tuple(_with_stand_ins(shown[a:b]) for a, b in pairwise(starts_of(sizes[examples]).tolist()))
    return [
        texts if part == shapes else _filled_in(part, shape, starts, pieces, texts.codes)
        for part in zip(*map(parse, shapes), strict=True)
    ]


def _pieces(strings: pa.Array) -> tuple[np.ndarray, Texts]:
    """Cut the texts into runs of letters, of digits and of anything else. Returns each text's first, and all."""
    starts, data = utf8(strings)
    kind = KIND[data[: starts[-1]]]
    is_first = np.concatenate([[True], kind[1:] != kind[:-1], [True]])
    is_first[starts] = True
    cuts = np.flatnonzero(is_first)
    pieces = pa.LargeStringArray.from_buffers(len(cuts) - 1, pa.py_buffer(cuts), strings.buffers()[2])
    return np.searchsorted(cuts, starts), Texts.of(pieces)


def _form(piece: str, matters: Callable[[str], object]) -> str:
    if not (piece.isascii() and piece.isalnum()) or matters(piece):
        return piece
    return ANY_DIGIT * len(piece) if piece.isdigit() else ANY_WORD


def _with_stand_ins(forms: list[str]) -> str:
    return "".join(form.replace(ANY_WORD, LETTERS[at]).replace(ANY_DIGIT, DIGITS[at]) for at, form in enumerate(forms))


def _filled_in(
    parsed: tuple[str, ...], shape: np.ndarray, starts: np.ndarray, pieces: Texts, codes: np.ndarray
) -> Texts:
    """Return one part of every text, from that part of each shape."""
    if not any(parsed):
        return Texts.blank(len(codes))
    found = [[each[0] for each in PIECE.finditer(part)] for part in parsed]
    written, counts = [piece for own in found for piece in own], np.array([*map(len, found)])
    sizes = counts[shape]
    at = ranges(starts_of(counts)[shape], sizes)
    place = np.array([PLACE.get(piece[0], -1) for piece in written])[at]
    chosen = np.where(place < 0, at + pieces.distinct, pieces.codes[np.repeat(starts[:-1], sizes) + place])
    strings = pa.concat_arrays([pieces.strings, arrow(written)]).take(chosen)
    return Texts.of(joined_runs("", strings, starts_of(sizes)), codes)
