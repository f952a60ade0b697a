"""Second partners. Two records may both match a third only if they are duplicates of each other.

That tells a table with duplicates, however few, from one with look-alikes, however many.
"""

from __future__ import annotations

import os

import numpy as np
import pandas as pd
from scipy.special import expit

from em_dagster.blocking.search import ends
from em_dagster.job import Cardinality
from em_dagster.scoring.competition import limits, places, with_limits
from em_dagster.scoring.self_training import SelfTrained
from em_dagster.scoring.weights import FieldEvidence

X = lambda k, d: float(os.environ.get(k, d))
SURE = X("SURE", 0.8)  # the probability that a second partner, and its being a duplicate of the first, must have
COMMON = X("COMMON", 0.3)  # second partners for each first one, above which to fit as one-to-one would call matches non-matches


def _second_partners(pairs: pd.DataFrame, probability: np.ndarray, side: int, twins: FieldEvidence) -> np.ndarray:
    """Which sure pairs give a record of `side` a partner that is a duplicate of its likeliest one."""
    sure = np.flatnonzero(probability > SURE)
    own, partner = (ends(pairs)[at][sure] for at in (side, 1 - side))
    best = places(own, probability[sure]) == 0
    first = np.zeros(own.max(initial=0) + 1, int)
    first[own[best]] = partner[best]
    start = twins.comparer.right_start * (side == 0)
    a, b = first[own[~best]] + start, partner[~best] + start
    found = np.zeros(len(pairs), bool)
    found[sure[~best]] = expit(twins.log_odds(a, b)) > SURE
    return found


def bulk_shape(pairs: pd.DataFrame, log_odds: np.ndarray, twins: FieldEvidence) -> Cardinality:
    """A side is "many" if its records commonly have a duplicate with the same partner."""
    has_one = []
    for side in (0, 1):
        probability = expit(log_odds) * (places(ends(pairs)[1 - side], log_odds) == 0)
        seconds = _second_partners(pairs, probability, side, twins).sum()
        has_one.append(bool(seconds <= COMMON * len(np.unique(ends(pairs)[side][probability > SURE]))))
    return with_limits(*has_one)


def with_second_partners(
    pairs: pd.DataFrame,
    probability: np.ndarray,
    log_odds: np.ndarray,
    known: np.ndarray,
    model: SelfTrained,
    cardinality: Cardinality,
    twins: FieldEvidence,
) -> np.ndarray:
    """The probabilities once duplicates no longer compete for their partner."""
    for side in np.flatnonzero(limits(cardinality)):
        lifted = model.probability(pairs, log_odds, known, with_limits(side == 1, side == 0))
        own, seconds = ends(pairs)[side], _second_partners(pairs, lifted, side, twins)
        firsts = np.isin(own, own[seconds]) & (places(own, lifted) == 0)
        probability = np.where(seconds | firsts, np.maximum(lifted, probability), probability)
    return probability
