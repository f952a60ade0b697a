"""What `--encoder auto` picks."""

from __future__ import annotations

import unicodedata
from collections import Counter

import pandas as pd

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CROSS_SCRIPT = "sentence-transformers/LaBSE"  # three times slower, and much better at names across scripts
SAMPLE = 2000  # texts that tell a side's script
SCRIPT_GAP = 0.4  # the sides differ in script if this share of their texts would have to change script to agree
FOREIGN_TEXTS = 0.05  # English text has a letter outside ASCII less often than this
# Unaccented text gives its language away by its small words.
FOREIGN_WORDS = frozenset(
    "und der das mit für von zum les des pour avec une het een voor los las para con che per".split()
)


def choose_encoder(left: pd.Series, right: pd.Series) -> str:
    if scripts_differ(left, right):
        return CROSS_SCRIPT
    foreign = max(_sample(texts).map(_is_foreign).mean() for texts in (left, right))
    return MULTILINGUAL if foreign >= FOREIGN_TEXTS else ENGLISH


def scripts_differ(left: pd.Series, right: pd.Series) -> bool:
    a, b = (_sample(texts).map(_script).value_counts(normalize=True) for texts in (left, right))
    return bool(len(a) and len(b) and a.sub(b, fill_value=0).abs().sum() / 2 >= SCRIPT_GAP)


def _sample(texts: pd.Series) -> pd.Series:
    return texts.iloc[:: len(texts) // SAMPLE + 1].str[:200]


def _script(text: str) -> str:
    """The main script of a text, where any other outranks Latin: codes and brands are Latin everywhere."""
    scripts = Counter(unicodedata.name(char, "LATIN").split()[0] for char in text if char > "\u036f" and char.isalpha())
    del scripts["LATIN"]
    return scripts.most_common(1)[0][0] if scripts else "LATIN"


def _is_foreign(text: str) -> bool:
    return any(char.isalpha() and not char.isascii() for char in text) or not FOREIGN_WORDS.isdisjoint(text.split())
