"""Finding a record's second partners. Two records may both match a third only if they are duplicates of each other.

That test tells a table with duplicates, however few, from one with look-alikes, however many.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import expit

from em_dagster.blocking.search import pair_indices
from em_dagster.comparing.levels import idf_of, level_of
from em_dagster.config.settings import Cardinality
from em_dagster.fields.base import MISSING
from em_dagster.scoring.competition import limits, places, with_limits
from em_dagster.scoring.name_prior import RARE
from em_dagster.scoring.pairs import CONFIDENT
from em_dagster.scoring.priors import has_verdict, is_name
from em_dagster.scoring.self_training import SelfTrained
from em_dagster.scoring.weights import FieldEvidence

SURE = 0.8  # the probability that a second partner, and its being a duplicate of the first, must have
COMMON = 0.3  # second partners for each first one, above which a one-to-one fit would call matches non-matches
SELDOM_SHARED = 0.1  # duplicates must agree in a field that look-alikes share less than this, or on a rare value


def _second_partners(pairs: pd.DataFrame, probability: np.ndarray, side: int, typed: FieldEvidence) -> np.ndarray:
    """Return which sure pairs give a record of `side` a partner that is a duplicate of its likeliest one."""
    sure = np.flatnonzero(probability > SURE)
    own, partner = (pair_indices(pairs)[at][sure] for at in (side, 1 - side))
    best = places(own, probability[sure]) == 0
    first = np.zeros(own.max(initial=0) + 1, int)
    first[own[best]] = partner[best]
    start = typed.comparer.right_start * (side == 0)
    a, b = first[own[~best]] + start, partner[~best] + start
    found = np.zeros(len(pairs), bool)
    found[sure[~best]] = _duplicates(typed, typed.comparer.between(a, b))
    return found


def _duplicates(typed: FieldEvidence, outcomes: np.ndarray) -> np.ndarray:
    """Return which pairs of one side are duplicates: likely, and agreeing exactly on something distinctive.

    To be likely is not enough. A payment may be near an invoice's date, but two invoices with near dates are two.
    """
    likely, distinctive = expit(typed.log_odds_of(outcomes)) > SURE, np.zeros(len(outcomes), bool)
    for values, own in zip(typed.comparer.values, outcomes.T, strict=True):
        agrees = has_verdict(values.field, "agrees")[level_of(own)]
        if values.field.role == "identity" and values.varies_alone and not is_name(values.field):
            likely &= agrees | (own == MISSING)
        if values.field.role in ("identity", "identifier"):
            distinctive |= agrees & ((values.lookalikes_share < SELDOM_SHARED) | (idf_of(own) >= RARE))
    return likely & distinctive


def bulk_cardinality_of(pairs: pd.DataFrame, log_odds: np.ndarray, typed: FieldEvidence) -> Cardinality:
    """Infer the cardinality of most of the data. A side is "many" if its duplicates commonly share a partner."""
    has_one = []
    for side in (0, 1):
        probability = expit(log_odds) * (places(pair_indices(pairs)[1 - side], log_odds) == 0)
        seconds = _second_partners(pairs, probability, side, typed).sum()
        has_one.append(bool(seconds <= COMMON * len(np.unique(pair_indices(pairs)[side][probability > SURE]))))
    return with_limits(*has_one)


def with_second_partners(
    pairs: pd.DataFrame,
    probability: np.ndarray,
    log_odds: np.ndarray,
    known: np.ndarray,
    model: SelfTrained,
    cardinality: Cardinality,
    typed: FieldEvidence,
) -> np.ndarray:
    """Return the probabilities, raised where duplicates of each other were competing for one partner."""
    for side in np.flatnonzero(limits(cardinality)).tolist():
        lifted = model.probability(pairs, log_odds, known, with_limits(side == 1, side == 0))
        own, seconds = pair_indices(pairs)[side], _second_partners(pairs, lifted, side, typed)
        seconds &= np.bincount(own, probability)[own] > CONFIDENT  # the trees may deny that it has any partner
        firsts = np.isin(own, own[seconds]) & (places(own, lifted) == 0)
        probability = np.where(seconds | firsts, np.maximum(lifted, probability), probability)
    return probability
