"""Which columns hold the same thing, and how each pair of records compares in them."""

from __future__ import annotations

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, process

from em_dagster.candidates.search import ends
from em_dagster.matrices import paired_dot, unit_rows
from em_dagster.scoring.evidence import found_share, token_mass
from em_dagster.text.terms import SideTerms, Terms

MAX_COLUMNS = 20  # on each side that get evidence of their own; the rest count in the whole record
SAMPLE = 2000  # confident pairs that are enough to align columns
ALIGNED = 0.15  # the least agreement on confident pairs, above chance, for two columns to be compared
SAME_HEADER = 0.15  # what an equal header adds: enough to align columns that the confident pairs leave empty
EDIT_CHARACTERS = 120  # of a cell that edit distance reads
VALUES_COMPARED = 4  # of a list, each against each; longer lists are compared by their tokens
NUMERIC_SHARE = 0.9  # of a column's cells that must be numbers for it to be a quantity


def main_columns(side: SideTerms) -> list[str]:
    filled = side.cells.groupby("column")["entity"].nunique()
    return sorted(filled.sort_values(ascending=False, kind="stable").index[:MAX_COLUMNS])


def align_columns(terms: Terms, confident: pd.DataFrame) -> pd.DataFrame:
    """left, right and agreement, for each column and the one on the other side whose values agree with it most."""
    left, right = ends(confident.iloc[:: len(confident) // SAMPLE + 1])
    vectors = [
        {c: unit_rows(side.tokens_where(side.cells["column"] == c)[at], terms.rarity) for c in main_columns(side)}
        for side, at in ((terms.left, left), (terms.right, right))
    ]
    numbers = [{c: _numbers(side, c) for c in main_columns(side)} for side in (terms.left, terms.right)]
    rows = []
    for a, x in vectors[0].items():
        for b, y in vectors[1].items():
            both = np.flatnonzero(np.diff(x.indptr) * np.diff(y.indptr))
            chance = paired_dot(x, y, both, np.roll(both, 1)).sum() if len(both) > 10 else 0
            agreement = (paired_dot(x, y, both, both).sum() - chance) / (len(both) + 1)
            amounts = pd.DataFrame({"a": numbers[0][a][left], "b": numbers[1][b][right]}).dropna()
            if len(amounts) > 30 and (amounts.nunique() > 1).all():  # prices agree in size, seldom in digits
                agreement = max(agreement, amounts.corr("spearman").to_numpy()[0, 1] - 0.5)
            rows.append((a, b, agreement + SAME_HEADER * (a.casefold() == b.casefold()), len(both)))
    table = pd.DataFrame(rows, columns=["left", "right", "agreement", "support"]).astype({"agreement": float})
    table = table[table["agreement"] >= ALIGNED]
    best = [table["agreement"] == table.groupby(side)["agreement"].transform("max") for side in ("left", "right")]
    chosen = table[best[0] | best[1]].assign(agreement=lambda found: found["agreement"].clip(upper=1))
    return chosen.sort_values("agreement", ascending=False, kind="stable", ignore_index=True)


def column_evidence(terms: Terms, pairs: pd.DataFrame, alignment: pd.DataFrame) -> pd.DataFrame:
    left, right = ends(pairs)
    evidence = {}
    for name, side, other, mine, theirs in (
        ("left", terms.left, terms.right, left, right),
        ("right", terms.right, terms.left, right, left),
    ):
        for column in main_columns(side):
            held = side.tokens_where(side.cells["column"] == column)
            share = found_share(token_mass(terms, held, other, mine, theirs))
            partners = alignment.loc[alignment[name] == column, "right" if name == "left" else "left"]
            if len(partners):  # not to find a value is no disagreement if the other record leaves it blank
                filled = np.isin(theirs, other.cells["entity"][other.cells["column"].isin(partners)])
                share[~filled & (share < 0.5)] = np.nan
            evidence[f"{name} {column}: found"] = share
    for a, b in zip(alignment["left"], alignment["right"], strict=True):
        spelling, rare = compared(terms, a, b, left, right)
        evidence[f"{a} ~ {b}: spelling"], evidence[f"{a} ~ {b}: equal"] = spelling, rare
        x, y = _numbers(terms.left, a)[left], _numbers(terms.right, b)[right]
        if np.isfinite(x * y).any():
            evidence[f"{a} ~ {b}: size"] = 1 - np.abs(x - y) / np.maximum(np.abs(x) + np.abs(y), 1e-9)
    return pd.DataFrame(evidence, index=range(len(pairs)), dtype=np.float32)


def _numbers(side: SideTerms, column: str) -> np.ndarray:
    cells = side.cells[side.cells["column"] == column].drop_duplicates("entity")
    numbers = np.full(len(side), np.nan)
    # A leading zero or many digits make an identifier, whose size means nothing.
    quantity = cells["text"].str.fullmatch(r"-?(0|[1-9]\d{0,5})(\.\d+)?")
    if len(cells) and quantity.mean() >= NUMERIC_SHARE:
        numbers[cells["entity"][quantity]] = cells["text"][quantity].astype(float)
    return numbers


def compared(terms: Terms, a: str, b: str, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Edit similarity of the closest two values, and the rarity (0 to 1) of a value that both records have."""
    sides = [side.cells[side.cells["column"] == c] for side, c in ((terms.left, a), (terms.right, b))]
    sides = [cells.groupby("entity").head(VALUES_COMPARED) for cells in sides]
    codes, texts = pd.factorize(np.concatenate([cells["text"].to_numpy(object) for cells in sides]))
    x, y = (
        pd.DataFrame({end: cells["entity"].to_numpy(), name: code})
        for cells, end, name, code in zip(sides, ("left", "right"), "xy", np.split(codes, [len(sides[0])]), strict=True)
    )
    values = pd.DataFrame({"pair": np.arange(len(left)), "left": left, "right": right}).merge(x).merge(y)
    at, distinct = pd.factorize(values["x"].to_numpy() * len(texts) + values["y"].to_numpy())
    cut = np.array([text[:EDIT_CHARACTERS] for text in texts], object)
    spelling, rare = np.full((2, len(left)), np.nan, np.float32)
    if len(values):
        ratios = process.cpdist(cut[distinct // len(texts)], cut[distinct % len(texts)], scorer=fuzz.ratio, workers=-1)
        rarity = np.log((len(codes) + 10) / np.bincount(codes)) / np.log((len(codes) + 10) / 2)
        np.fmax.at(spelling, values["pair"].to_numpy(), ratios[at] / 100)
        np.fmax.at(rare, values["pair"].to_numpy(), np.where(values["x"] == values["y"], rarity[values["x"]], 0))
    return spelling, rare
