"""Fitting the mixture with no labels, by expectation-maximisation within the bounds that the fields' roles set."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from em_dagster.comparing.levels import IDF_STEPS, level_of
from em_dagster.fields.base import MISSING, Field
from em_dagster.fields.catalogue import TYPES
from em_dagster.scoring.mixture import INDEPENDENT, LEVELS, MATCH, Mixture, non_match_odds

X = lambda k, d: float(os.environ.get(k, d))
WARM_UP, ITERATIONS = int(X("WU", 10)), int(X("IT", 20))  # with the assumed fields alone, and then with all that proved to be evidence
PRIOR_PAIRS = 20  # that the prior rates count for
PRIOR_STRANGERS = 200  # and the prior chances
RELATED = (0.85, 0.5, 0.15)  # the prior share of copied values in three classes of look-alike, close to distant
# Text alone cannot tell how alike a match must be. So at each level of the field that names the thing, the share of
# matches is pulled this far towards the level's prior in each iteration.
ANCHORING = X("AN", 0.5)
EVIDENT = 8.0  # the log likelihood ratio at which a column that was not assumed is taken for evidence
FEWEST_MISSED = 10  # random pairs, below which they would be noise and no estimate
Posterior = Callable[[np.ndarray, float], np.ndarray]  # from the pairs' log-odds and the matches' share of all pairs


@dataclass(frozen=True)
class Sample:
    """The outcomes of candidate pairs, out of `population` pairs of `records`, and those of random pairs."""

    candidates: np.ndarray
    labels: np.ndarray
    random: np.ndarray
    unsearched: np.ndarray  # which of the random pairs are no candidates
    population: float
    records: float


def fit_mixture(fields: Sequence[Field], sample: Sample, posterior: Posterior | None = None) -> tuple[Mixture, np.ndarray]:
    """The mixture, and which fields are evidence. `posterior` lets pairs compete."""
    fit = _Fit(fields, sample, posterior)
    used = np.array([field.assumed for field in fields], bool)
    belief = fit.run(used, WARM_UP, ANCHORING)
    fit.measure_strangers()
    used |= fit.evident(~used, belief)
    fit.run(used, ITERATIONS, X("AN2", 0))
    return fit.mixture, used


class _Fit:
    def __init__(self, fields: Sequence[Field], sample: Sample, posterior: Posterior | None) -> None:
        self.fields, self.sample, self.posterior = fields, sample, posterior
        self.naming = [at for at, field in enumerate(fields) if field.role == "identity" and TYPES[field.type].levels[0].likely]
        missed = self._missed() if not posterior else sample.random[:0]
        self.pattern, self.patterns = _distinct_rows(np.concatenate([sample.candidates, missed]))
        self.labels = np.r_[sample.labels, np.full(len(missed), np.nan)]
        self.stands_for = np.r_[np.ones(len(sample.labels)), np.full(len(missed), sample.population / max(len(sample.random), 1))]
        self.counts = np.bincount(self.pattern, self.stands_for, len(self.patterns)).astype(np.float32)
        width = LEVELS * IDF_STEPS + 1
        columns = (self.patterns % width + width * np.arange(len(fields))).ravel()
        starts = len(fields) * np.arange(len(self.patterns) + 1)
        self.outcomes = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), (len(starts) - 1, width * len(fields)))
        self.conflicts = conflicts(fields, self.patterns)
        self.ceilings = {at: self._ceiling(at) for at in self.naming}

        alone = [at for at, field in enumerate(fields) if field.role == "identity" and TYPES[field.type].varies_alone]
        differs = np.array([-1] * (1 + len(RELATED)) + alone)
        self.prior = np.array([[_prior(field, kind, at == only) for at, field in enumerate(fields)] for kind, only in enumerate(differs)])
        self.prior = self.prior.reshape(len(differs), len(fields), LEVELS + 1)
        self.bounds = [
            (kind, at, *bound)
            for kind, only in enumerate(differs)
            for at, field in enumerate(fields)
            if (bound := _bound(field, kind, at == only, only >= 0 and (only not in self.naming or not TYPES[field.type].decisive)))
        ]
        self.prior_counts = np.r_[1.0, np.full(len(differs) - 1, 0.3)]
        shares = self._shares(0.1 * sample.records * self.prior_counts)
        self.mixture = Mixture(shares, self._unused(np.ones(len(fields), bool), self.prior), _chance(fields, sample.random), differs)

    def _missed(self) -> np.ndarray:
        """Random pairs with like names, to stand for those that search left out because its lists were full."""
        random = self.sample.random[self.sample.unsearched]
        likely = np.zeros(len(random))
        for at in self.naming:
            prior = np.array([level.likely or 0 for level in TYPES[self.fields[at].type].levels] + [0])
            likely = np.maximum(likely, prior[level_of(random[:, at])])
        return random[(likely >= X("ML", 0.7)) & ((likely >= X("ML", 0.7)).sum() >= FEWEST_MISSED)]

    def _ceiling(self, field: int) -> np.ndarray:
        """The most matches that there can be at each level of a name, given how often an identifier agrees there."""
        level = level_of(self.patterns[:, field]) % (LEVELS + 1)
        share = np.ones(LEVELS + 1)
        for at, other in enumerate(self.fields):
            seen, agreeing = self.patterns[:, at] != MISSING, ~self.conflicts[:, at]
            # If only one source has the identifier, it is never seen on a match, and tells nothing.
            if other.role == "identifier" and other.assumed and self.counts[seen & agreeing].sum() >= FEWEST_MISSED:
                pairs, agree = (np.bincount(level, self.counts * rows, LEVELS + 1) for rows in (seen, seen & agreeing))
                share = np.minimum(share, 2 * (agree + 1) / (pairs + 1))
        return share * np.bincount(level, self.counts, LEVELS + 1)

    def _shares(self, counts: np.ndarray) -> np.ndarray:
        counts = counts + self.prior_counts
        return counts / (max(self.sample.population, 1.1 * counts.sum()) + 2 * self.prior_counts.sum())

    def _unused(self, used: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """Within their bounds, and with no weight for the fields that are not used."""
        rates = np.where(used[:, None], rates, np.arange(LEVELS + 1) == INDEPENDENT)
        for kind, at, bounded, most in self.bounds:
            if used[at] and (total := rates[kind, at, bounded].sum()) > most:
                rates[kind, at] *= np.where(bounded, most / total, (1 - most) / (1 - total))
        return rates

    def run(self, used: np.ndarray, iterations: int, anchoring: float) -> np.ndarray:
        self.mixture = replace(self.mixture, rates=self._unused(used, self.mixture.rates))
        for _ in range(iterations):
            belief = self._expected()
            counts, sizes = self._anchored(self._counts(self.mixture, belief), belief, anchoring)
            rates = self._unused(used, self._rates(counts))
            self.mixture = replace(self.mixture, shares=self._shares(sizes), rates=rates)
        return belief

    def _expected(self) -> np.ndarray:
        """By pattern and class: the expected number of pairs."""
        mixture = self.mixture
        ratios = mixture.ratios(self.fields).reshape(-1, len(mixture.shares))
        odds = self.outcomes @ ratios + np.log(mixture.shares / (1 - mixture.shares.sum()), dtype=np.float32)
        against = non_match_odds(odds)
        log_odds, labels = (odds[:, MATCH] - against)[self.pattern], self.labels
        matched = self.posterior(log_odds, mixture.shares[MATCH]) if self.posterior else expit(log_odds)
        matches = np.bincount(self.pattern, np.where(np.isnan(labels), matched, labels) * self.stands_for, len(self.counts))
        others = np.exp(odds[:, 1:] - against[:, None]) * np.maximum(self.counts - matches, 0)[:, None]
        return np.column_stack([matches, others]).astype(np.float32)

    def _anchored(self, counts: np.ndarray, belief: np.ndarray, pull: float) -> tuple[np.ndarray, np.ndarray]:
        """The counts and the size of each class, with the matches at each level of a name pulled to their prior."""
        sizes = belief.sum(axis=0)
        for at in self.naming:
            likely = np.array([level.likely or 0 for level in TYPES[self.fields[at].type].levels][:-1])
            level = level_of(self.patterns[:, at])
            seen = (level >= 0) & (level < len(likely)) & ~np.delete(self.conflicts, at, axis=1).any(axis=1)
            pairs, matches = (np.bincount(level[seen], each[seen], len(likely)) for each in (self.counts, belief[:, MATCH]))
            target = matches + pull * (likely * pairs - matches)
            every = np.bincount(level % (LEVELS + 1), belief[:, MATCH], LEVELS + 1)
            target -= np.maximum(every[: len(likely)] + target - matches - self.ceilings[at][: len(likely)], 0)
            own = counts[:, at, : len(likely)]
            before = own.sum(axis=1)
            own[MATCH] += np.maximum(target - matches, -own[MATCH])
            own[1:] *= np.minimum((pairs - target) / (pairs - matches + 1e-3), 2)
            sizes = np.maximum(sizes + own.sum(axis=1) - before, 0)
        return counts, sizes

    def _rates(self, counts: np.ndarray) -> np.ndarray:
        counts = counts + PRIOR_PAIRS * self.prior
        return counts / counts.sum(axis=2, keepdims=True)

    def _counts(self, mixture: Mixture, belief: np.ndarray) -> np.ndarray:
        """By class and field: the expected copies at each level, and then the independent values."""
        tallies = (self.outcomes.T @ belief).reshape(len(self.fields), -1, belief.shape[1])[:, :-1]
        counts = np.zeros(self.prior.shape)
        for at, own in enumerate(tallies):
            pairs = own.T.reshape(-1, LEVELS, IDF_STEPS)
            copied = mixture.rates[:, at, :LEVELS, None] / mixture.strangers(at)
            copies = (pairs * copied / (copied + mixture.rates[:, at, INDEPENDENT, None, None] + 1e-12)).sum(axis=2)
            counts[:, at] = np.column_stack([copies, np.maximum(pairs.sum(axis=(1, 2)) - copies.sum(axis=1), 0)])
        return counts

    def measure_strangers(self) -> None:
        """Again, without the random pairs that are matches."""
        odds = self.mixture.class_odds(self.mixture.ratios(self.fields), self.sample.random)
        strangers = self.sample.random[odds[:, MATCH] < non_match_odds(odds)]
        self.mixture = replace(self.mixture, chance=_chance(self.fields, strangers))

    def evident(self, doubted: np.ndarray, belief: np.ndarray) -> np.ndarray:
        """Which of the doubted fields agree more on the matches that the others found than on strangers."""
        trial = replace(self.mixture, rates=self.prior)
        for _ in range(WARM_UP):
            trial = replace(trial, rates=self._rates(self._counts(trial, belief)))
        tallies = (self.outcomes.T @ belief[:, MATCH]).reshape(len(self.fields), LEVELS * IDF_STEPS + 1)
        gain = (tallies * trial.ratios(self.fields)[:, :, MATCH]).sum(axis=1)
        self.mixture = replace(self.mixture, rates=np.where(doubted[:, None], trial.rates, self.mixture.rates))
        return doubted & (gain > EVIDENT) & (gain > 0.02 * tallies[:, :-1].sum(axis=1))


def conflicts(fields: Sequence[Field], outcomes: np.ndarray) -> np.ndarray:
    """By pair and field: whether it is a clear conflict in what makes a thing's identity."""
    found = np.zeros(outcomes.shape, bool)
    for at, field in enumerate(fields):
        if field.assumed and field.role in ("identity", "identifier"):
            verdicts = np.array([level.verdict == "conflicts" for level in TYPES[field.type].levels] + [False])
            found[:, at] = verdicts[level_of(outcomes[:, at])]
    return found


def _distinct_rows(outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    multipliers = np.random.default_rng(0).integers(1, 2**62, outcomes.shape[1])
    place = pd.factorize(outcomes @ multipliers)[0]
    rows = np.zeros((place.max(initial=-1) + 1, outcomes.shape[1]), np.int64)
    rows[place] = outcomes
    return place, rows


def _prior(field: Field, kind: int, differs: bool) -> np.ndarray:
    """The rates of one class in one field."""
    own = TYPES[field.type]
    copies, verdicts = np.zeros(LEVELS), np.array([level.verdict for level in own.levels])
    copies[: len(verdicts)] = [level.m for level in own.levels]
    copied = 1 - own.changes if field.assumed else 0.5
    if differs:
        copies[: len(verdicts)] *= verdicts == "conflicts"
        copied = 0.5 if copies.any() else 0
    elif 0 < kind <= len(RELATED):
        copied = RELATED[kind - 1]
        if field.role == "identity" and own.levels[0].likely:  # their names share words, but not all
            copies[: len(verdicts)] = [(1 - (level.likely or 1)) ** 2 for level in own.levels]
    return np.r_[copied * copies / max(copies.sum(), 1e-9), 1 - copied]


def _bound(field: Field, kind: int, differs: bool, variant: bool) -> tuple[np.ndarray, float] | None:
    """The rates that a class may have only so much of, and how much."""
    own = TYPES[field.type]
    verdicts = np.array([*(level.verdict for level in own.levels), *[""] * (LEVELS - len(own.levels)), "conflicts"])
    if field.role not in ("identity", "identifier") or not field.assumed or differs:
        return None
    if kind == MATCH:
        return verdicts == "conflicts", own.most_conflicts
    if variant and field.role == "identity":
        return None
    return (verdicts == "agrees") if own.levels[0].likely else (verdicts != "conflicts"), own.lookalikes_share


def _chance(fields: Sequence[Field], strangers: np.ndarray) -> np.ndarray:
    chance = np.ones((len(fields), LEVELS))
    for at, field in enumerate(fields):
        own, seen = TYPES[field.type].levels, level_of(strangers[:, at][strangers[:, at] != MISSING])
        prior, counts = np.array([level.u for level in own]), np.bincount(seen, minlength=len(own))
        measured = np.maximum((counts + PRIOR_STRANGERS * prior) / (len(seen) + PRIOR_STRANGERS), np.minimum(prior, 0.5 / (len(seen) + 1)))
        chance[at, : len(own)] = np.where([level.by_frequency for level in own], prior, measured)
    return chance
