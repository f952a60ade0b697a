"""Aligning the two sides' columns, and comparing pairs of records column by column."""

from __future__ import annotations

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, process

from em_dagster.blocking.search import pair_indices, pair_keys
from em_dagster.comparing.tokens import evidence_frame, found_share, token_mass
from em_dagster.core.arrays import crossed
from em_dagster.core.matrices import paired_dot, unit_rows
from em_dagster.text.terms import Terms

SAMPLE = 2000  # confident pairs that are enough to align columns
ALIGNED = 0.15  # the least agreement on confident pairs, above chance, for two columns to be compared
SAME_HEADER = 0.15  # what an equal header adds: enough to align columns that the confident pairs leave empty


def align_columns(terms: Terms, confident: pd.DataFrame) -> pd.DataFrame:
    """Pair each column with the other side's column whose values agree with it most on the `confident` pairs.

    Returns the columns left, right and agreement, best first.
    """
    left, right = pair_indices(confident.iloc[:: len(confident) // SAMPLE + 1])
    vectors = [
        {name: unit_rows(tokens, terms.idf) for name, tokens in terms.tokens_in(side, at).items()}
        for side, at in ((0, left), (-1, right))
    ]
    rows = []
    for a, x in vectors[0].items():
        for b, y in vectors[1].items():
            both = np.flatnonzero(np.diff(x.indptr) * np.diff(y.indptr))
            chance = paired_dot(x, y, both, np.roll(both, 1)).sum() if len(both) > 10 else 0
            agreement = (paired_dot(x, y, both, both).sum() - chance) / (len(both) + 1)
            if terms.left.column(a).numeric and terms.right.column(b).numeric:
                numbers = {"a": terms.left.column(a).numbers[left], "b": terms.right.column(b).numbers[right]}
                amounts = pd.DataFrame(numbers).dropna()
                if len(amounts) > 30 and (amounts.nunique() > 1).all():  # prices agree in size, seldom in digits
                    agreement = max(agreement, amounts.corr("spearman").to_numpy()[0, 1] - 0.5)
            rows.append((a, b, agreement + SAME_HEADER * (a.casefold() == b.casefold()), len(both)))
    table = pd.DataFrame(rows, columns=["left", "right", "agreement", "support"]).astype({"agreement": float})
    table = table[table["agreement"] >= ALIGNED]
    best = [table["agreement"] == table.groupby(side)["agreement"].transform("max") for side in ("left", "right")]
    chosen = table[best[0] | best[1]].assign(agreement=lambda found: found["agreement"].clip(upper=1))
    return chosen.sort_values("agreement", ascending=False, kind="stable", ignore_index=True)


def column_evidence(terms: Terms, pairs: pd.DataFrame, alignment: pd.DataFrame) -> pd.DataFrame:
    """Return per-column features: the share of a column's tokens found, and the similarity of aligned columns."""
    left, right = pair_indices(pairs)
    aligned, evidence = list(zip(alignment["left"], alignment["right"], strict=True)), {}
    for at, name, side, other, mine, theirs in (
        (0, "left", terms.left, terms.right, left, right),
        (1, "right", terms.right, terms.left, right, left),
    ):
        shares = found_share(token_mass(terms, terms.column_tokens[-at], at - 1, mine, theirs))
        for column, share in zip(side.filled, shares.T, strict=False):
            partners = [other.column(both[1 - at]) for both in aligned if both[at] == column]
            if partners:  # a value that is not found is no disagreement if the other record leaves it blank
                filled = np.any([partner.starts[theirs + 1] > partner.starts[theirs] for partner in partners], axis=0)
                share[~filled & (share < 0.5)] = np.nan
            evidence[f"{name} {column}: found"] = share
    for a, b in aligned:
        evidence[f"{a} ~ {b}: spelling"], evidence[f"{a} ~ {b}: equal"] = compared(terms, a, b, left, right)
        x, y = terms.left.column(a).numbers[left], terms.right.column(b).numbers[right]
        if terms.left.column(a).numeric and terms.right.column(b).numeric:
            evidence[f"{a} ~ {b}: size"] = 1 - np.abs(x - y) / np.maximum(np.abs(x) + np.abs(y), 1e-9)
    return evidence_frame(evidence, len(pairs))


def compared(terms: Terms, a: str, b: str, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compare the left column `a` with the right column `b`, for each pair.

    Returns the edit similarity of the closest two values, and the idf (0 to 1) of a value that both records have.
    """
    x, y = terms.left.column(a), terms.right.column(b)
    pair, i, j = crossed(x.starts, y.starts, left, right)
    spelling, shared_idf = np.full((2, len(left)), np.nan, np.float32)
    if len(pair):
        ratios, equal = np.ones(len(pair), np.float32), x.codes[i] == y.codes[j]
        at, distinct = pd.factorize(pair_keys(x.codes[i[~equal]], y.codes[j[~equal]]))
        mine, theirs = map(terms.truncated_texts, divmod(distinct, 1 << 32))
        ratios[~equal] = process.cpdist(mine, theirs, scorer=fuzz.ratio)[at] / 100
        values = terms.left.filled.get(a, 0) + terms.right.filled.get(b, 0) + 10
        idf = np.log(values / (x.frequency[i] + y.frequency[j])) / np.log(values / 2)
        np.fmax.at(spelling, pair, ratios)
        np.fmax.at(shared_idf, pair, np.where(equal, idf, 0).astype(np.float32))
    return spelling, shared_idf
