"""How alike two whole records are, whatever their columns are called.

Every measure is NaN where there is nothing to compare: missing is neither agreement nor disagreement.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.blocking.search import pair_indices
from em_dagster.core.compiled import PART, Rows, in_threads, int32, kernel, parts, rows_of
from em_dagster.core.matrices import paired_dot
from em_dagster.text.terms import SideTerms, Terms
from em_dagster.text.tokens import EXACT, KINDS

# For a token of each kind that is absent, mistyped, cut short or there. A code one character off is the next model.
CREDIT = np.array([[0, 0.7, 0.7, 1], [0, 0.25, 0.6, 1], [0, 0.25, 0.6, 1]], np.float32)


def record_evidence(terms: Terms, pairs: pd.DataFrame) -> pd.DataFrame:
    left, right = pair_indices(pairs)
    evidence = {
        "characters": paired_dot(terms.left.grams, terms.right.grams, left, right),
        "words": paired_dot(*terms.unit_words, left, right),
    }
    mine = token_mass(terms, terms.left.short_tokens, terms.right, left, right)[:, 0]
    theirs = token_mass(terms, terms.right.short_tokens, terms.left, right, left)[:, 0]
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


def in_parts(measure: Callable[[pd.DataFrame], pd.DataFrame], pairs: pd.DataFrame) -> pd.DataFrame:
    """The measures of many pairs, on all cores, and with little memory beyond the result's."""
    if len(pairs) <= PART:
        return measure(pairs)
    names = measure(pairs[:1]).columns
    values = np.empty((len(names), len(pairs)), np.float32)

    def fill(part: slice) -> None:
        values[:, part] = measure(pairs[part]).to_numpy(np.float32).T

    in_threads(fill, parts(len(pairs)))
    return pd.DataFrame(values.T, columns=names, copy=False)


def token_mass(
    terms: Terms, held: sparse.csr_array, other: SideTerms, mine: np.ndarray, theirs: np.ndarray
) -> np.ndarray:
    """The summed rarity of the held tokens, by pair, column, kind of token, and how well the other record has it."""
    near, columns = terms.fuzzy_index, max(held.shape[1] // max(len(terms.idf), 1), 1)
    mass, order = np.zeros((len(mine), columns, len(KINDS), EXACT + 1), np.float32), np.argsort(theirs)
    matrices = [rows_of(each) for each in (held, other.token_variants, other.words, near.index_keys, near.query_keys)]
    marks = np.zeros(len(terms.idf), np.bool_), np.zeros(near.index_keys.shape[1], np.bool_)
    _weigh(*matrices, near.query_keys.data, terms.kinds, terms.idf, int32(mine), int32(theirs), order, *marks, mass)
    return mass


@kernel
def _weigh(
    held: Rows,
    token_variants: Rows,
    words: Rows,
    index_keys: Rows,
    query_keys: Rows,
    levels: np.ndarray,
    kinds: np.ndarray,
    idf: np.ndarray,
    mine: np.ndarray,
    theirs: np.ndarray,
    order: np.ndarray,
    offered: np.ndarray,
    given: np.ndarray,
    mass: np.ndarray,
) -> None:
    """The pairs come in the `order` of the other record, whose tokens and keys are marked once for all of them."""
    marked = -1
    for pair in order:
        if theirs[pair] != marked:
            if marked >= 0:
                _mark(token_variants, words, index_keys, marked, offered, given, False)
            marked = theirs[pair]
            _mark(token_variants, words, index_keys, marked, offered, given, True)
        for at in range(held[0][mine[pair]], held[0][mine[pair] + 1]):
            column, token = divmod(held[1][at], len(idf))
            level = EXACT * offered[token]
            if not level:
                for key in range(query_keys[0][token], query_keys[0][token + 1]):
                    level = max(level, levels[key] * given[query_keys[1][key]])
            mass[pair, column, kinds[token], level] += idf[token]


@kernel
def _mark(
    token_variants: Rows, words: Rows, index_keys: Rows, entity: int, offered: np.ndarray, given: np.ndarray, on: bool
) -> None:
    for at in range(token_variants[0][entity], token_variants[0][entity + 1]):
        offered[token_variants[1][at]] = on
    for at in range(words[0][entity], words[0][entity + 1]):
        for key in range(index_keys[0][words[1][at]], index_keys[0][words[1][at] + 1]):
            given[index_keys[1][key]] = on


def _credited(mass: np.ndarray) -> np.ndarray:
    return np.einsum("...kl,kl->...", mass, CREDIT)


def found_share(mass: np.ndarray) -> np.ndarray:
    total = np.einsum("...kl->...", mass)
    return _credited(mass) / np.where(total > 0, total, np.nan)
