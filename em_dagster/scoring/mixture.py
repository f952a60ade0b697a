"""Match weights as likelihood ratios (Fellegi and Sunter, 1969), with more than two classes of pair.

A pair is a match, two strangers, or two look-alikes: a household, colleagues, or a product's variants. In each class,
a field's two values are either independent, as strangers' are, or copies that reach some level of agreement (the
hit-miss model of Copas and Hilton, 1990).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from em_dagster.comparing.levels import IDF_STEP, IDF_STEPS
from em_dagster.core.compiled import in_threads, parts
from em_dagster.fields.base import Field
from em_dagster.fields.catalogue import TYPES

LEVELS = max(len(kind.levels) for kind in TYPES.values())
INDEPENDENT = LEVELS  # the index, in a field's rates, of the two values being unrelated
OUTCOMES = LEVELS * IDF_STEPS + 1  # possible outcomes of a field, the last of which is a missing value
IMPOSSIBLE = -100.0  # a log likelihood ratio that rules a class out
MATCH = 0  # the first class; strangers are implied


@dataclass(frozen=True)
class Mixture:
    """The fitted parameters of the classes of pair: matches first, and then each kind of look-alike."""

    shares: np.ndarray  # of each class among all pairs
    rates: np.ndarray  # by class and field: the share of copies at each level, and then of independent values
    chance: np.ndarray  # by field and level: the u probability, or its multiple of a value's frequency
    differs: np.ndarray  # by class: the field in which its pairs must be seen to differ, or -1

    @property
    def prior_odds(self) -> np.ndarray:
        """The prior log-odds of each class against strangers."""
        return np.log(self.shares / (1 - self.shares.sum()), dtype=np.float32)

    def ratios(self, fields: Sequence[Field]) -> np.ndarray:
        """Return the log likelihood ratios to strangers, by field, outcome and class. The last outcome is missing."""
        tables = np.zeros((len(fields), OUTCOMES, len(self.shares)), np.float32)
        for at, field in enumerate(fields):
            copied = self.rates[:, at, :LEVELS, None] / self.strangers(at)
            tables[at, :-1] = np.log(self.rates[:, at, INDEPENDENT, None] + copied.reshape(len(copied), -1) + 1e-9).T
            agrees = [level.verdict == "agrees" for level in TYPES[field.type].levels]
            unseen = np.r_[np.flatnonzero(np.repeat(agrees, IDF_STEPS)), -1]
            tables[at][np.ix_(unseen, np.flatnonzero(self.differs == at))] = IMPOSSIBLE
        return tables

    def strangers(self, field: int) -> np.ndarray:
        """Return the field's u probabilities by level and idf: the chance that two strangers have that outcome."""
        return np.minimum(self.chance[field, :, None] * np.exp(-IDF_STEP * np.arange(IDF_STEPS)), 1)

    def class_odds(self, ratios: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        """Return the log-odds of each class against strangers, by pair and class."""
        odds = np.tile(self.prior_odds, (len(outcomes), 1))
        for table, own in zip(ratios, outcomes.T, strict=True):
            odds += table.take(own, 0)
        return odds

    def log_odds(self, ratios: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        """Return each pair's log-odds of being a match."""
        odds = self.class_odds(ratios, outcomes)
        return odds[:, MATCH] - non_match_odds(odds)

    def weights(self, ratios: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        """Return each pair's match weight for each field, and last for the base rate. They add up to its log-odds.

        Each field is weighed against the other classes as far as they explain the pair. So a shared address counts for
        much where strangers are the alternative, and for nothing where a household is.
        """
        weights = np.zeros((len(outcomes), len(ratios) + 1), np.float32)

        def weigh(part: slice) -> None:
            odds = self.class_odds(ratios, outcomes[part])
            against = non_match_odds(odds)
            posterior = np.exp(odds[:, 1:] - against[:, None])
            for at, (table, own) in enumerate(zip(ratios, outcomes[part].T, strict=True)):
                rows = table.take(own, 0)
                weights[part, at] = rows[:, MATCH] - np.einsum("pc,pc->p", posterior, rows[:, 1:])
            weights[part, -1] = odds[:, MATCH] - against - weights[part, :-1].sum(axis=1)

        in_threads(weigh, parts(len(outcomes)))
        return weights


def non_match_odds(class_odds: np.ndarray) -> np.ndarray:
    """Return each pair's log-odds of being any non-match (look-alikes or strangers), against being strangers."""
    others = np.ascontiguousarray(class_odds.T[1:])  # NumPy is slow along short rows
    top = others.max(axis=0, initial=0)
    return top + np.log(np.exp(others - top).sum(axis=0) + np.exp(-top))
