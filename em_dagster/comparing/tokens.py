"""Token evidence: how alike two whole records are, whatever their columns are called.

Every measure is NaN where there is nothing to compare: missing is neither agreement nor disagreement.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.blocking.search import pair_indices
from em_dagster.core.compiled import PART, Rows, in_threads, int32, lean_kernel, parts, rows_of
from em_dagster.core.matrices import paired_dot
from em_dagster.text.fuzzy import EXACT
from em_dagster.text.names import Names, bags_of, numerals_of
from em_dagster.text.terms import Terms
from em_dagster.text.tokens import KINDS

# Credit by kind of token (rows) for being absent, mistyped, cut short or exact (columns). A mistyped code earns little,
# because a code one character off is usually the next model.
CREDIT = np.array([[0, 0.7, 0.7, 1], [0, 0.25, 0.6, 1], [0, 0.25, 0.6, 1]], np.float32)
EQUAL = 0.99  # the n-gram cosine from which two entities' names, taken together, are spelled alike


def record_evidence(terms: Terms, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return whole-record features for each pair: cosines, coverage, and shared and conflicting tokens by kind.

    Graph entities with several names are compared by the two that are most alike, in all but the cosine of their words.
    """
    evidence = _measures(terms, pairs)
    if terms.graphs:
        x, y = terms.derived(bags_of)
        evidence["reworded"] = (paired_dot(x, y, *pair_indices(pairs)) > 0) & (evidence["characters"] < EQUAL)
    if names := terms.derived(Names.of):
        rows, closest = names.closest(*pair_indices(pairs))
        by_name = _measures(names.terms, closest)
        for name in by_name.keys() - {"words"}:
            evidence[name][rows] = by_name[name]
    return evidence_frame(evidence, len(pairs))


def _measures(terms: Terms, pairs: pd.DataFrame) -> dict[str, np.ndarray]:
    left, right = pair_indices(pairs)
    evidence = {
        "characters": paired_dot(terms.left.grams, terms.right.grams, left, right),
        "words": paired_dot(terms.unit_words[0], terms.unit_words[-1], left, right),
    }
    left_mass = token_mass(terms, terms.left.short_tokens, -1, left, right)[:, 0]
    right_mass = token_mass(terms, terms.right.short_tokens, 0, right, left)[:, 0]
    shares = found_share(left_mass), found_share(right_mass)
    evidence["coverage"] = np.nan_to_num(np.sqrt(shares[0] * shares[1]))
    evidence["containment"] = np.nan_to_num(np.fmax(*shares))
    unit = np.float32(np.log((terms.records + 10) / 2))  # the idf of a token that only this pair has
    evidence["shared"] = np.log1p(np.minimum(_credited(left_mass), _credited(right_mass)) / unit)
    for at, kind in enumerate(KINDS):
        x, y = (np.asfortranarray(mass[:, at]) / unit for mass in (left_mass, right_mass))
        evidence[f"{kind}s shared"] = np.log1p((x[:, EXACT] + y[:, EXACT]) / 2)
        evidence[f"{kind}s mistyped"] = np.log1p((x[:, 1] + y[:, 1]) / 2)
        evidence[f"{kind}s cut short"] = np.log1p((x[:, 2] + y[:, 2]) / 2)
        evidence[f"{kind}s only left"] = np.log1p(x[:, 0])
        evidence[f"{kind}s only right"] = np.log1p(y[:, 0])
        evidence[f"{kind}s in conflict"] = np.log1p(
            np.minimum(x[:, :2].sum(axis=1), y[:, :2].sum(axis=1)) if at else np.minimum(x[:, 0], y[:, 0])
        )
    if terms.graphs:  # a table's fields know of numerals
        x, y = terms.derived(numerals_of)
        fewer = np.minimum(np.diff(x.indptr)[left], np.diff(y.indptr)[right])
        evidence["numerals in conflict"] = (paired_dot(x, y, left, right) < fewer).astype(np.float32)
    return evidence


def evidence_frame(measures: dict[str, np.ndarray], pairs: int) -> pd.DataFrame:
    """Return the named measures as a float32 frame with a row for each of the `pairs`."""
    return pd.DataFrame(np.array([*measures.values()], np.float32).reshape(len(measures), pairs).T, columns=[*measures])


def in_parts(measure: Callable[[pd.DataFrame], pd.DataFrame], pairs: pd.DataFrame) -> pd.DataFrame:
    """Apply `measure` to many pairs in chunks, on all cores, and with little memory beyond the result's."""
    if len(pairs) <= PART:
        return measure(pairs)
    names = measure(pairs[:1]).columns
    values = np.empty((len(names), len(pairs)), np.float32)

    def fill(part: slice) -> None:
        values[:, part] = measure(pairs[part]).to_numpy(np.float32).T

    in_threads(fill, parts(len(pairs)))
    return pd.DataFrame(values.T, columns=names, copy=False)


def token_mass(
    terms: Terms, tokens: sparse.csr_array, other: int, own_rows: np.ndarray, other_rows: np.ndarray
) -> np.ndarray:
    """Return the summed idf of `tokens`, by pair, column, kind of token, and how closely the other record has it.

    The other record is on the left side if `other` is 0, and on the right if it is -1.
    """
    fuzzy, columns = terms.fuzzy_index, max(tokens.shape[1] // max(len(terms.idf), 1), 1)
    mass, order = np.zeros((len(own_rows), columns, len(KINDS), EXACT + 1), np.float32), np.argsort(other_rows)
    theirs = terms.token_variants[other], terms.sides[other].words
    matrices = [rows_of(each) for each in (tokens, *theirs, fuzzy.index_keys, fuzzy.query_keys)]
    marks = np.zeros(len(terms.idf), np.int32), np.zeros(fuzzy.index_keys.shape[1], np.int32)
    _weigh(
        *matrices,
        fuzzy.query_keys.data,
        terms.kinds,
        terms.idf,
        int32(own_rows),
        int32(other_rows),
        order,
        *marks,
        mass,
    )
    return mass


@lean_kernel
def _weigh(
    tokens: Rows,
    token_variants: Rows,
    words: Rows,
    index_keys: Rows,
    query_keys: Rows,
    levels: np.ndarray,
    kinds: np.ndarray,
    idf: np.ndarray,
    own_rows: np.ndarray,
    other_rows: np.ndarray,
    order: np.ndarray,
    has_token: np.ndarray,
    has_key: np.ndarray,
    mass: np.ndarray,
) -> None:
    """Fill `mass`. Pairs are visited in `order` of the other record, so its tokens and keys are marked only once.

    A mark is that record's number plus 1, and so never needs clearing.
    """
    marked = -1
    for pair in order:
        if other_rows[pair] != marked:
            marked = other_rows[pair]
            for at in range(token_variants[0][marked], token_variants[0][marked + 1]):
                has_token[token_variants[1][at]] = marked + 1
            for at in range(words[0][marked], words[0][marked + 1]):
                for key in range(index_keys[0][words[1][at]], index_keys[0][words[1][at] + 1]):
                    has_key[index_keys[1][key]] = marked + 1
        for at in range(tokens[0][own_rows[pair]], tokens[0][own_rows[pair] + 1]):
            column, token = divmod(tokens[1][at], len(idf))
            level = EXACT * (has_token[token] == marked + 1)
            if not level:
                for key in range(query_keys[0][token], query_keys[0][token + 1]):
                    if has_key[query_keys[1][key]] == marked + 1 and levels[key] > level:
                        level = levels[key]
            mass[pair, column, kinds[token], level] += idf[token]


def _credited(mass: np.ndarray) -> np.ndarray:
    return np.einsum("...kl,kl->...", mass, CREDIT)


def found_share(mass: np.ndarray) -> np.ndarray:
    """Return the share of a `token_mass` that the other record has, with partial credit for near matches."""
    total = np.einsum("...kl->...", mass)
    return _credited(mass) / np.where(total > 0, total, np.nan)
