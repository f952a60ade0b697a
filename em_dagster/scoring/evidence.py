"""How alike two whole records are, whatever their columns are called.

Every measure is NaN where there is nothing to compare: missing is neither agreement nor disagreement.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.candidates.search import ends
from em_dagster.matrices import looked_up, paired_dot
from em_dagster.text.terms import SideTerms, Terms
from em_dagster.text.tokens import EXACT, KINDS

CREDIT = np.array([0, 0.7, 0.7, 1], np.float32)  # for a token that is absent, mistyped, cut short or there
CODE_CREDIT = np.array([0, 0.25, 0.6, 1], np.float32)  # a code one character off is usually the next model


def record_evidence(terms: Terms, pairs: pd.DataFrame) -> pd.DataFrame:
    left, right = ends(pairs)
    a, b = terms.unit_words
    evidence = {
        "characters": paired_dot(terms.left.grams, terms.right.grams, left, right),
        "words": paired_dot(a, b, left, right),
    }
    mine = token_mass(terms, terms.left.short_tokens, terms.right, left, right)
    theirs = token_mass(terms, terms.right.short_tokens, terms.left, right, left)
    shares = found_share(mine), found_share(theirs)
    evidence["coverage"] = np.nan_to_num(np.sqrt(shares[0] * shares[1]))
    evidence["containment"] = np.nan_to_num(np.fmax(*shares))
    unit = np.log((terms.records + 10) / 2)  # the rarity of a token that only this pair has
    evidence["shared"] = np.log1p(np.minimum(_credited(mine), _credited(theirs)) / unit)
    for at, kind in enumerate(KINDS):
        x, y = mine[:, at] / unit, theirs[:, at] / unit
        evidence[f"{kind}s shared"] = np.log1p((x[:, EXACT] + y[:, EXACT]) / 2)
        evidence[f"{kind}s mistyped"] = np.log1p((x[:, 1] + y[:, 1]) / 2)
        evidence[f"{kind}s cut short"] = np.log1p((x[:, 2] + y[:, 2]) / 2)
        evidence[f"{kind}s only left"] = np.log1p(x[:, 0])
        evidence[f"{kind}s only right"] = np.log1p(y[:, 0])
        evidence[f"{kind}s in conflict"] = np.log1p(
            np.minimum(x[:, :2].sum(axis=1), y[:, :2].sum(axis=1)) if at else np.minimum(x[:, 0], y[:, 0])
        )
    return evidence_frame(evidence, len(pairs))


def evidence_frame(measures: dict[str, np.ndarray], pairs: int) -> pd.DataFrame:
    return pd.DataFrame(np.array([*measures.values()], np.float32).reshape(len(measures), pairs).T, columns=[*measures])


def token_mass(
    terms: Terms, held: sparse.csr_array, other: SideTerms, mine: np.ndarray, theirs: np.ndarray
) -> np.ndarray:
    """Pair by kind of token by how well the other record has it: the summed rarity of the held tokens."""
    mass = np.zeros((len(mine), len(KINDS), EXACT + 1), np.float32)
    for part, pair, entries, found in looked_up(held, other.offers, mine, theirs):
        cell = (pair * len(KINDS) + terms.kinds[entries.indices]) * (EXACT + 1) + found
        mass[part] = np.bincount(cell, terms.rarity[entries.indices], mass[part].size).reshape(mass[part].shape)
    return mass


def _credited(mass: np.ndarray) -> np.ndarray:
    return mass[:, 0] @ CREDIT + mass[:, 1:].sum(axis=1) @ CODE_CREDIT


def found_share(mass: np.ndarray) -> np.ndarray:
    total = mass.sum(axis=(1, 2))
    return _credited(mass) / np.where(total > 0, total, np.nan)
