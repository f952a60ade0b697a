"""A job's hard rules: pairs that are never matches, whatever else they share."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.candidates.search import ends
from em_dagster.errors import InputError
from em_dagster.options import Rules
from em_dagster.scoring.columns import value_pairs
from em_dagster.text.terms import SideTerms, Terms

Rule = tuple[str, str, bool]  # the left column, the right one, and whether a blank breaks the rule


def resolved(rules: Rules, terms: Terms) -> list[Rule]:
    found = []
    for columns, strict in ((rules.must_agree, True), (rules.must_not_differ, False)):
        for named in columns if len(terms.left) and len(terms.right) else ():
            a, b = (named, named) if isinstance(named, str) else named
            found.append((_column(a, terms.left), _column(b, terms.right), strict))
    return found


def _column(name: str, side: SideTerms) -> str:
    present = {column.casefold(): column for column in side.cells["column"].unique()}
    if name.casefold() not in present:
        raise InputError(
            f"A rule names the column '{name}', but one side has values only in {', '.join(present.values())}. "
            "If the sides name it differently, give both names as [left, right]."
        )
    return str(present[name.casefold()])


def barred(rules: list[Rule], terms: Terms, pairs: pd.DataFrame) -> np.ndarray:
    """Values are compared in normal form. Two lists agree if they share a value."""
    broken = np.zeros(len(pairs), bool)
    for a, b, strict in rules:
        x, y = terms.left.column(a), terms.right.column(b)
        pair, i, j = value_pairs(x, y, *ends(pairs))
        agree = np.bincount(pair, x.codes[i] == y.codes[j], len(pairs)) > 0
        broken |= ~agree & (strict | (np.bincount(pair, minlength=len(pairs)) > 0))
    return broken
