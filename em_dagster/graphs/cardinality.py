"""Inferring the cardinality of two graphs: whether an entity has one partner or several."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.blocking.search import pair_indices
from em_dagster.config.settings import Cardinality
from em_dagster.scoring.competition import limits, looser, margin_over_best, with_limits
from em_dagster.scoring.self_training import SelfTrained

MIN_MARGIN = 2.0  # log-odds by which an entity's best candidate must beat its next one, to count as a claim
CONVINCING = 3.0  # the least prior log-odds of a convincing pair
SPECIFIC = np.log1p(1.5)  # shared evidence worth one and a half unique tokens: more than a common title
CONFLICT = 0.25  # the most conflict, as a share of shared evidence. Siblings in a product line or series have more
COMMON = 0.4  # second partners for each first one, above which training as one-to-one would call matches non-matches
SURE = 0.8  # the probability from which a second partner counts
NOTABLE = 0.03  # sure second partners for each match that make a side "many". Look-alikes reach a third of this


def convincing(evidence: pd.DataFrame, prior: np.ndarray) -> pd.Series:
    """Return which pairs look like matches before any learning: a high prior, rare shared tokens, little conflict."""
    conflict = np.expm1(evidence[["words in conflict", "codes in conflict", "numbers in conflict"]]).sum(axis=1)
    return (
        (prior > CONVINCING) & (evidence["shared"] > SPECIFIC) & (conflict <= CONFLICT * np.expm1(evidence["shared"]))
    )


def bulk_cardinality_of(pairs: pd.DataFrame) -> Cardinality:
    """Infer the cardinality before learning. A side is "many" if its entities commonly claim the same partner."""
    repeats = []
    for claimant, claimed in (pair_indices(pairs)[::-1], pair_indices(pairs)):
        claims = claimed[
            (pairs["convincing"] > 0) & (margin_over_best(claimant, pairs["prior"].to_numpy(float), -20) > MIN_MARGIN)
        ]
        first = len(np.unique(claims))
        repeats.append((len(claims) - first) / max(first, 1))
    return with_limits(repeats[0] < COMMON, repeats[1] < COMMON)


def cardinality_by_model(
    ranked: pd.DataFrame, evidence: pd.DataFrame, model: SelfTrained, known: np.ndarray
) -> Cardinality:
    """Infer the cardinality after learning: lift each side's limit in turn, and count the sure second partners."""
    log_odds, current = model.linear.log_odds(evidence), ranked["probability"].to_numpy()
    has_one = []
    for limited, lifted in zip(
        limits(model.bulk_cardinality), (with_limits(False, True), with_limits(True, False)), strict=True
    ):
        gained = model.probability(ranked, log_odds, known, looser(model.bulk_cardinality, lifted)) > SURE
        extra = (gained & (current < SURE) & (evidence["coverage"] > 0.5)) @ (1 - current)
        has_one.append(limited and bool(extra <= NOTABLE * current.sum()))
    return with_limits(*has_one)
