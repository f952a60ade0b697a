"""Pulling the EM fit towards the prior match probability of each level of a name.

Text alone cannot tell how alike a match must be: any split of a level between matches and look-alikes fits equally
well. So the fit starts from the split that each level is likely to have, and other fields then move it if they can.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from em_dagster.comparing.levels import idf_of, level_of
from em_dagster.fields.base import MISSING, Field
from em_dagster.scoring.mixture import LEVELS, MATCH
from em_dagster.scoring.priors import has_verdict, likely

RARE = 5.0  # the idf from which an agreement in another field is evidence enough on its own
FEWEST_AGREEING = 10  # agreeing pairs that an identifier needs. If only one source has it, no match shows it
EXACT_SHARE = 0.05  # the fewest duplicates with the same words, for each duplicate with other words
SLACK = 2.0  # allows this many times the matches that an identifier shows: pairs that have one are no fair sample


def rests_on_name(fields: Sequence[Field], outcomes: np.ndarray, name: int) -> np.ndarray:
    """Return which pairs rest on the field `name` alone: no other field conflicts, or agrees on a rare value."""
    aided = np.zeros(len(outcomes), bool)
    for at, (field, own) in enumerate(zip(fields, outcomes.T, strict=True)):
        if field.assumed and at != name:
            aided |= has_verdict(field, "conflicts")[level_of(own)] | ((own != MISSING) & (idf_of(own) >= RARE))
    return ~aided


class NamePrior:
    """The pull of the prior on the field `name`. `patterns` are the distinct rows of outcomes, `pairs` their counts."""

    def __init__(
        self, fields: Sequence[Field], patterns: np.ndarray, pairs: np.ndarray, name: int, within: bool
    ) -> None:
        self._name, self._level = name, level_of(patterns[:, name]) % (LEVELS + 1)
        self._likely, self._unaided = likely(fields[name]), rests_on_name(fields, patterns, name)
        self._pairs, share = self._by_level(pairs * self._unaided), np.ones(LEVELS + 1)
        if within:
            # A table with loose duplicates has exact ones too. If it has none, its like names are of different things.
            exact = has_verdict(fields[name], "agrees")
            loose = (self._likely * self._pairs)[~exact].sum()
            untidiness = min((self._pairs[0] + 1) / (EXACT_SHARE * loose + 1), 1)
            self._likely = self._likely * np.where(exact, 1, untidiness)
        # Where an identifier is seen to differ at a level of the name, that level cannot have many matches.
        for field, own in zip(fields, patterns.T, strict=True):
            agreeing = pairs * has_verdict(field, "agrees")[level_of(own)]
            if field.role == "identifier" and field.assumed and agreeing.sum() >= FEWEST_AGREEING:
                seen = self._by_level(pairs * (own != MISSING))
                share = np.minimum(share, SLACK * (self._by_level(agreeing) + 1) / (seen + 1))
        self._ceiling = share * self._by_level(pairs)

    def _by_level(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self._level, weights, LEVELS + 1)

    def pull(self, counts: np.ndarray, matches: np.ndarray, strength: float) -> np.ndarray:
        """Move the name's `counts` part of the way to the prior, and return by how many pairs each class grew."""
        own, found = counts[:, self._name], self._by_level(matches * self._unaided)
        shift = strength * (self._likely * self._pairs - found)
        shift = np.minimum(shift, self._ceiling - self._by_level(matches)) * (self._likely > 0)
        before = own.sum(axis=1)
        own[MATCH] += np.maximum(shift, -own[MATCH])
        own[1:] *= np.clip(1 - shift / (self._pairs - found + 1e-3), 0, 2)
        return own.sum(axis=1) - before
