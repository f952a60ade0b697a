"""Choosing the pairs to ask a person about: those that the model is likeliest to have wrong."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from em_dagster.blocking.search import pair_indices, pair_keys
from em_dagster.resolving.constraints import components
from em_dagster.scoring.competition import limits
from em_dagster.scoring.learner import Learner, covariance, log_odds_of, teaching
from em_dagster.scoring.pairs import labelled_rows
from em_dagster.scoring.scorer import Scorer, Training

POOL = 20_000  # the candidates nearest to even odds, from which the questions are chosen
ANSWER_VARIANCE = 0.2  # of an answer on a doubtful pair, which sets how much it narrows the posterior
WORTH_ASKING = 0.02  # the least chance that the model has a question wrong


@dataclass(frozen=True)
class Doubts:
    """A run's doubtful candidates, indexed as its scored pairs are. `groups` are a dedupe job's clusters."""

    training: Training
    pairs: pd.DataFrame
    evidence: pd.DataFrame
    log_odds: np.ndarray
    groups: np.ndarray | None

    @classmethod
    def of(cls, training: Training, scored: pd.DataFrame, wanted: np.ndarray, groups: np.ndarray | None) -> Doubts:
        """`wanted` is a mask of the left records that may be asked about."""
        probability = scored["probability"].to_numpy()
        rows = np.flatnonzero(wanted[scored["left"]] & (probability > 0) & (probability < 1))
        if len(rows) > POOL:
            rows = np.sort(rows[np.argpartition(np.abs(probability[rows] - 0.5), POOL)[:POOL]])
        pairs, evidence = scored.iloc[rows][["left", "right"]], training.evidence.iloc[rows]
        return cls(training, pairs, evidence, log_odds_of(probability[rows]), groups)

    def under(self, scorer: Scorer) -> Doubts:
        """Return the doubts as they are for a scorer that other answers have taught."""
        now, then = (each.base.linear.log_odds(self.evidence) for each in (scorer, self.training.scorer))
        return replace(self, training=replace(self.training, scorer=scorer), log_odds=self.log_odds + now - then)

    def questions(self, labels: pd.DataFrame, count: int, passed_over: np.ndarray | None = None) -> pd.DataFrame:
        """Return up to `count` pairs with their probability, the most doubtful first, and no record twice.

        The doubt allows for what the learner is unsure of. Each question lessens that for the pairs that are like it,
        so the list is varied. The mask `passed_over` has pairs not to ask.
        """
        training, (a, b) = self.training, pair_indices(self.pairs)
        learner = Learner(training.scorer.before_answers.base.linear, self.evidence.columns)
        answered = training.evidence.iloc[labelled_rows(training.pairs, teaching(labels))]
        features, spread = learner.features(self.evidence), covariance(learner.features(answered), ANSWER_VARIANCE)
        variance, chosen = np.einsum("pi,pi->p", features @ spread, features), list[int]()
        free, link = self.unsettled(labels) & (True if passed_over is None else ~passed_over), self._links(self.pairs)
        while len(chosen) < count:
            doubt = free * expit(-np.abs(self.log_odds) / np.sqrt(1 + np.pi * variance / 8))  # MacKay, 1992
            if doubt.max(initial=0) <= WORTH_ASKING:
                break
            chosen.append(at := int(doubt.argmax()))
            free &= (a != a[at]) & (b != b[at]) & (link != link[at])
            free &= self.groups is None or (a != b[at]) & (b != a[at])
            direction = spread @ features[at] / np.sqrt(1 / ANSWER_VARIANCE + variance[at])
            spread, variance = spread - np.outer(direction, direction), variance - (features @ direction) ** 2
        return self.pairs.iloc[chosen].assign(probability=expit(self.log_odds[chosen]))

    def unsettled(self, labels: pd.DataFrame) -> np.ndarray:
        """Return which pairs have no label, and do not follow from the labels either."""
        free, matches = ~np.isin(self._links(self.pairs), self._links(labels)), labels[labels["label"] == 1]
        for side, has_one in zip(("left", "right"), limits(self.training.scorer.cardinality), strict=True):
            free &= ~(has_one & np.isin(self.pairs[side], matches[side]))
        if self.groups is not None and len(matches):
            thing = components(matches, len(self.groups))
            (x, y), known = (np.sort(thing[each[["left", "right"]]], axis=1).T for each in (self.pairs, labels))
            free &= (x != y) & ~np.isin(pair_keys(x, y), pair_keys(*known))
        return free

    def _links(self, pairs: pd.DataFrame) -> np.ndarray:
        """Return a key for each pair. Those between the same two clusters share it, since one answer does for all."""
        own = pair_keys(*pair_indices(pairs))
        if self.groups is None:
            return own
        x, y = np.sort(self.groups[pairs[["left", "right"]]], axis=1).T
        return np.where(x == y, own, ~pair_keys(x, y))
