"""64-bit hashes that are the same in every process and release."""

from __future__ import annotations

from typing import Any

import numpy as np

from em_dagster.core.compiled import lean_kernel
from em_dagster.core.strings import arrow, utf8

KEY = np.frombuffer(b"0123456789123456" * 2, "<u8")
SIPHASH_START = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8") ^ KEY


def hashes(texts: Any) -> np.ndarray:
    """Return each text's hash. It is that of pandas' `hash_array`, which needs a Python object of every text."""
    hashed = np.empty(len(texts), np.uint64)
    _siphash(*utf8(arrow(texts)), SIPHASH_START, hashed)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        hashed ^= hashed >> np.uint64(shift)
        hashed *= np.uint64(factor)
    return hashed


def mixed(a: np.ndarray, b: np.ndarray | np.uint64) -> np.ndarray:
    """Return a hash of two hashes, which depends on their order."""
    key = a * np.uint64(0x9E3779B97F4A7C15)
    key += b
    key *= np.uint64(0xBF58476D1CE4E5B9)
    key ^= key >> np.uint64(31)
    return key


@lean_kernel
def _siphash(starts: np.ndarray, data: np.ndarray, state: np.ndarray, hashed: np.ndarray) -> None:
    """SipHash-2-4 (Aumasson and Bernstein, 2012)."""
    for text in range(len(hashed)):
        a, b, c, d, end = state[0], state[1], state[2], state[3], starts[text + 1]
        size = end - starts[text]
        for at in range(starts[text], end + 9, 8):  # the words, of which the last holds the size, and a closing step
            word = np.uint64(size << 56 if at <= end < at + 8 else 0)
            for place in range(at, min(at + 8, end)):
                word |= np.uint64(data[place]) << 8 * (place - at)
            c, d = c ^ np.uint64(255 * (at > end)), d ^ word
            for _ in range(4 if at > end else 2):
                a, c = a + b, c + d
                b, d = (b << 13 | b >> 51) ^ a, (d << 16 | d >> 48) ^ c
                a, c = (a << 32 | a >> 32) + d, c + b
                b, d = (b << 17 | b >> 47) ^ c, (d << 21 | d >> 43) ^ a
                c = c << 32 | c >> 32
            a ^= word
        hashed[text] = a ^ b ^ c ^ d
