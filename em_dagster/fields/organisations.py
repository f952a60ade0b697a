"""Names of firms and places of business: their legal forms are left out, and a holding company is its own firm."""

from __future__ import annotations

import re
from functools import partial

import numpy as np
import pyarrow.compute as pc

from em_dagster.core.strings import arrow
from em_dagster.fields import lexicons
from em_dagster.fields.base import Compared
from em_dagster.fields.text import Text, plain_words, without
from em_dagster.fields.values import Texts

DOTTED = re.compile(r"\b(?:[a-z]\.){2,}|\b(?:[a-z]\.)+[a-z]\b")
BRANCH = r"( - |, | \()[^-,(]*\b(branch|filiale|niederlassung|succursale|sucursal|vestiging)\b[^-,(]*$"
HOLDING = r"\b(holdings?|hldgs?|beteiligungs\w*|participations|beheer)\b"
REPLACED = next(at for at, level in enumerate(Text.levels) if level.words == "one word replaced")
UNAMBIGUOUS = frozenset("ltd limited llc llp inc incorporated corp corporation gmbh plc sarl srl bv nv ooo".split())


def without_legal_form(names: Texts) -> Texts:
    """Return firms' names as plain words, without their legal form or branch."""
    names = names.replaced(BRANCH).mapped(partial(DOTTED.sub, lambda found: found[0].replace(".", "")), r"[a-z]\.[a-z]")
    names = plain_words(names)
    words = pc.ascii_split_whitespace(names.strings).values
    # Only the forms that occur: a pattern of them all takes milliseconds to compile.
    forms = pc.unique(words.filter(pc.is_in(words, arrow(list(lexicons.legal_forms()))))).to_pylist()
    return without(names.replaced(rf"( ({'|'.join(forms)}))+$") if forms else names, UNAMBIGUOUS)


def has_legal_form(text: str) -> bool:
    """Whether a name ends in a legal form, such as Ltd."""
    words = re.findall(r"\w+", text.replace(".", ""))
    return len(words) > 1 and words[-1] in lexicons.legal_forms()


class Organisation(Text):
    """A firm's name, compared as text without its legal form. A holding company conflicts with its namesake."""

    def prepare(self) -> None:
        super().prepare()
        self._holding = self.cells.part().has(HOLDING)

    def normal(self) -> Texts:
        return without_legal_form(self.cells.part())

    def compare(self, a: np.ndarray, b: np.ndarray) -> Compared:
        level, idf = super().compare(a, b)
        return np.where((self._holding[a] != self._holding[b]) & (level < REPLACED), np.int8(REPLACED), level), idf
