"""Names of firms and places of business: their legal forms are left out, and a holding company is its own firm."""

from __future__ import annotations

import re

import numpy as np

from em_dagster.fields import lexicons
from em_dagster.fields.base import Compared
from em_dagster.fields.text import Text, plain_words
from em_dagster.fields.values import Texts

DOTTED = re.compile(r"\b(?:[a-z]\.){2,}|\b(?:[a-z]\.)+[a-z]\b")
BRANCH = re.compile(r"( - |, | \()[^-,(]*\b(branch|filiale|niederlassung|succursale|sucursal|vestiging)\b[^-,(]*$")
HOLDING = r".*\b(holdings?|hldgs?|beteiligungs\w*|participations|beheer)\b.*|.*"
REPLACED = next(at for at, level in enumerate(Text.levels) if level.words == "one word replaced")
UNAMBIGUOUS = frozenset("ltd limited llc llp inc incorporated corp corporation gmbh plc sarl srl bv nv ooo".split())


def without_legal_form(text: str) -> str:
    """Return a firm's name as plain words, without its legal form or branch."""
    text = BRANCH.sub("", text)
    words, forms = (
        plain_words(DOTTED.sub(lambda found: found[0].replace(".", ""), text)).split(),
        lexicons.legal_forms(),
    )
    while len(words) > 1 and words[-1] in forms:
        words.pop()
    return " ".join([word for word in words if word not in UNAMBIGUOUS] or words)


def has_legal_form(text: str) -> bool:
    """Whether a name ends in a legal form, such as Ltd."""
    words = re.findall(r"\w+", text.replace(".", ""))
    return len(words) > 1 and words[-1] in lexicons.legal_forms()


class Organisation(Text):
    """A firm's name, compared as text without its legal form. A holding company conflicts with its namesake."""

    def read(self) -> None:
        super().read()
        self._holding = self.cells.part().replaced(HOLDING, r"\1").filled

    def normal(self) -> Texts:
        return self.cells.part().mapped(without_legal_form)

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        level, idf = super().compare(a, b)
        return np.where((self._holding[a] != self._holding[b]) & (level < REPLACED), np.int8(REPLACED), level), idf
