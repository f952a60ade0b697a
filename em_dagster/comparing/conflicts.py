"""Conflicts between two graph entities' own values, in the attributes that matches nearly always agree on."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.comparing.columns import column_evidence
from em_dagster.reading.entities import NAME, SYNONYM
from em_dagster.text.terms import Terms

SMOOTHING = 1  # disagreeing anchors that are assumed, so that three agreeing ones prove little
RELIABLE, SUREST = 0.9, 0.97  # the share of anchors that agree, from which a conflict counts and up to which it grows
OFFSET = 0.5  # what agreement in one reliable attribute takes off the conflict in another
TELLING = 0.5  # the agreement of two aligned columns, above chance, from which they tell things apart
SAME_SPELLING, SHARED_WORDS = 0.8, 0.5  # either of which makes two values agree


def with_reliability(terms: Terms, columns: pd.DataFrame, anchors: pd.DataFrame) -> pd.DataFrame:
    """Return the aligned columns with the share of the anchors that agree in each, or 0 for one that tells little."""
    both, agreeing = _compared(column_evidence(terms, anchors, columns), columns)
    telling = (columns["agreement"] >= TELLING) & ~columns[["left", "right"]].isin([NAME, SYNONYM, "type"]).any(axis=1)
    return columns.assign(reliability=telling * agreeing.sum(axis=1) / (both.sum(axis=1) + SMOOTHING))


def values_conflict(evidence: pd.DataFrame, columns: pd.DataFrame) -> np.ndarray:
    """Return the `net_conflict` of the columns, from their `column_evidence`."""
    return net_conflict(*_compared(evidence, columns), columns["reliability"].to_numpy(float))


def net_conflict(both: np.ndarray, agreeing: np.ndarray, reliability: np.ndarray) -> np.ndarray:
    """Return each pair's surprise, as a match, at its conflicts. The masks are by attribute and pair."""
    surprise = np.where(reliability >= RELIABLE, -np.log(1 - np.minimum(reliability, SUREST)), 0)
    return np.maximum(surprise @ (both & ~agreeing) - OFFSET * surprise @ agreeing, 0).astype(np.float32)


def _compared(evidence: pd.DataFrame, columns: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    both, agreeing = np.zeros((2, len(columns), len(evidence)), bool)
    for at, (a, b) in enumerate(zip(columns["left"], columns["right"], strict=True)):
        spelling = evidence[f"{a} ~ {b}: spelling"].to_numpy()
        found = evidence.reindex(columns=[f"left {a}: found", f"right {b}: found"]).to_numpy()
        both[at] = ~np.isnan(spelling)
        agreeing[at] = both[at] & ((spelling >= SAME_SPELLING) | (found >= SHARED_WORDS).any(axis=1))
    return both, agreeing
