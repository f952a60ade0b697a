"""Fitting the mixture with no labels, by expectation-maximisation over the distinct patterns of outcomes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from em_dagster.comparing.levels import IDF_STEPS, level_of
from em_dagster.core.arrays import distinct_rows
from em_dagster.fields.base import MISSING, Field
from em_dagster.fields.catalogue import TYPES
from em_dagster.scoring.mixture import INDEPENDENT, LEVELS, MATCH, OUTCOMES, Mixture, non_match_odds
from em_dagster.scoring.name_prior import NamePrior, rests_on_name
from em_dagster.scoring.priors import bounds, classes, is_name, likely, name_bounds, prior_rates

# The fit warms up on the assumed fields alone, pulled towards the names' prior. Then it runs without that pull, on all
# the fields that proved to be evidence.
WARM_UPS, WARM_ITERATIONS, ANCHORING, ITERATIONS = 3, 4, 0.5, 20
MORE_ROUNDS, SHRINKING = 20, 0.99  # extra rounds of four iterations, while each leaves under this share of the matches
PRIOR_PAIRS, PRIOR_STRANGERS = 20, 200  # pseudo-counts of the prior rates, and of the prior u probabilities
HELD = 0.25  # prior pairs for each match in an identity field, or households would slowly pass for matches
PRIOR_LOOKALIKES = 0.3  # prior pairs in each look-alike class, for each match
START = 0.1  # matches for each record that the fit starts from
# A column that was not assumed is evidence from this log likelihood ratio, in all and for each match that has it.
EVIDENT, EVIDENT_EACH = 8.0, 0.25
ALIKE, SURELY_ALIKE = 0.7, 0.8  # the prior match probabilities from which two names count as such
FEWEST_RANDOM = 30  # random pairs, below which they are noise and no estimate
Posterior = Callable[[np.ndarray, float], np.ndarray]  # from the pairs' log-odds and the matches' share of all pairs


@dataclass(frozen=True)
class Sample:
    """The data for EM: outcomes of candidates and of random pairs, drawn from `population` pairs of `records`."""

    candidates: np.ndarray
    labels: np.ndarray
    random: np.ndarray
    unsearched: np.ndarray  # which of the random pairs are not candidates
    population: float
    records: float
    within: bool  # whether the pairs are of one table


def fit_mixture(fields: Sequence[Field], sample: Sample, posterior: Posterior | None) -> tuple[Mixture, np.ndarray]:
    """Return the fitted mixture, and a mask of the fields that are evidence. `posterior` lets pairs compete."""
    fit, used = _Fit(fields, sample, posterior), np.array([field.assumed for field in fields], bool)
    for _ in range(WARM_UPS):
        expected = fit.run(used, WARM_ITERATIONS, ANCHORING)
        fit.reestimate_u()
    used |= fit.screen(~used, expected)
    matches = fit.run(used, ITERATIONS - WARM_ITERATIONS, 0)[:, MATCH].sum()
    # In a tidy table the names' prior promises far too many matches, and the other fields take long to undo that.
    for _ in range(MORE_ROUNDS if sample.within and used.sum() > 1 else 1):
        before, matches = matches, fit.run(used, WARM_ITERATIONS, 0)[:, MATCH].sum()
        if matches > SHRINKING * before:
            break
    return fit.mixture, used


class _Fit:
    """The state of one EM fit."""

    def __init__(self, fields: Sequence[Field], sample: Sample, posterior: Posterior | None) -> None:
        self.fields, self.sample, self.posterior = fields, sample, posterior
        self.names = [at for at, field in enumerate(fields) if is_name(field)]
        missed = sample.random[:0] if posterior else self._missed()
        self.labels = np.r_[sample.labels, np.full(len(missed), np.nan)]
        each = sample.population / max(len(sample.random), 1)
        self.stands_for = np.r_[np.ones(len(sample.labels)), np.full(len(missed), each)]
        self.pattern, patterns = distinct_rows(np.concatenate([sample.candidates, missed]))
        self.pairs = np.bincount(self.pattern, self.stands_for, len(patterns))
        self.outcomes = _one_hot(patterns)
        self.anchors = [NamePrior(fields, patterns, self.pairs, at, sample.within) for at in self.names]

        self.prior, self.bounds = prior_rates(fields), bounds(fields) + (name_bounds(fields) if sample.within else [])
        self.held = np.zeros((*self.prior.shape[:2], 1))
        for bound in self.bounds:
            graded = bound.field in self.names or TYPES[fields[bound.field].type].levels_are_distances
            self.held[MATCH, bound.field] = 0 if graded else HELD
        self.prior_sizes = np.r_[1.0, np.full(len(self.prior) - 1, PRIOR_LOOKALIKES)]
        limits = [TYPES[fields[only].type].max_variants if only >= 0 else np.inf for only in classes(fields)]
        self.max_sizes = np.array(limits) * max(sample.records, 1)
        chance = _chance(fields, sample.random, np.ones(len(sample.random)))
        shares = self._shares(START * sample.records * self.prior_sizes)
        self.mixture = Mixture(shares, self.prior, chance, classes(fields))

    def _missed(self) -> np.ndarray:
        """Return random pairs with similar names, to stand for those that blocking dropped from its full lists."""
        random = self.sample.random[self.sample.unsearched]
        alike = np.zeros(len(random), bool)
        for at in self.names:
            alike |= likely(self.fields[at])[level_of(random[:, at])] >= ALIKE
        return random[alike & (alike.sum() >= FEWEST_RANDOM)]

    def run(self, used: np.ndarray, iterations: int, anchoring: float) -> np.ndarray:
        """Run EM on the `used` fields, and return the expected number of pairs by pattern and class."""
        self.mixture = replace(self.mixture, rates=self._bounded(used, self.mixture.rates))
        for _ in range(iterations):
            expected = self._expected()
            counts, sizes = self._counts(self.mixture, expected), np.einsum("pc->c", expected, dtype=float)
            for anchor in self.anchors:
                sizes = np.maximum(sizes + anchor.pull(counts, expected[:, MATCH], anchoring), 0)
            rates = self._bounded(used, self._rates(counts))
            self.mixture = replace(self.mixture, shares=self._shares(sizes), rates=rates)
        return expected

    def _expected(self) -> np.ndarray:
        """The E step: return the expected number of pairs by pattern and class."""
        mixture = self.mixture
        odds = self.outcomes @ mixture.ratios(self.fields).reshape(-1, len(mixture.shares)) + mixture.prior_odds
        against = non_match_odds(odds)
        log_odds = (odds[:, MATCH] - against)[self.pattern]
        matched = self.posterior(log_odds, mixture.shares[MATCH]) if self.posterior else expit(log_odds)
        matched = np.where(np.isnan(self.labels), matched, self.labels)
        matches = np.bincount(self.pattern, matched * self.stands_for, len(self.pairs))
        odds[:, MATCH] = against
        expected = np.exp(odds - against[:, None]) * np.maximum(self.pairs - matches, 0).astype(np.float32)[:, None]
        expected[:, MATCH] = matches
        return expected

    def _counts(self, mixture: Mixture, expected: np.ndarray) -> np.ndarray:
        """Return, by class and field, the expected number of copies at each level and then of independent values."""
        tallies = (self.outcomes.T @ expected).reshape(len(self.fields), OUTCOMES, expected.shape[1])[:, :-1]
        counts = np.zeros(self.prior.shape)
        for at, own in enumerate(tallies):
            pairs = own.T.reshape(-1, LEVELS, IDF_STEPS)
            copied = mixture.rates[:, at, :LEVELS, None] / mixture.strangers(at)
            copies = (pairs * copied / (copied + mixture.rates[:, at, INDEPENDENT, None, None] + 1e-12)).sum(axis=2)
            counts[:, at] = np.column_stack([copies, np.maximum(pairs.sum(axis=(1, 2)) - copies.sum(axis=1), 0)])
        return counts

    def _rates(self, counts: np.ndarray) -> np.ndarray:
        """Turn the counts into rates, smoothed towards the prior."""
        counts = counts + (PRIOR_PAIRS + self.held * counts.sum(axis=2, keepdims=True)) * self.prior
        return counts / counts.sum(axis=2, keepdims=True)

    def _shares(self, sizes: np.ndarray) -> np.ndarray:
        """Return each class's share of all pairs, not just of the candidates. Some are always left for strangers."""
        sizes = np.minimum(sizes, self.max_sizes) + self.prior_sizes
        return sizes / (max(self.sample.population, 1.1 * sizes.sum()) + 2 * self.prior_sizes.sum())

    def _bounded(self, used: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """Return the rates held within their bounds, and with no weight for the fields that are not `used`."""
        rates = np.where(used[:, None], rates, np.arange(LEVELS + 1) == INDEPENDENT)
        for bound in self.bounds:
            bound.apply(rates)
        return rates

    def reestimate_u(self) -> None:
        """Estimate the u probabilities again, discounting the random pairs that now look like matches."""
        random = self.sample.random
        matched = expit(self.mixture.log_odds(self.mixture.ratios(self.fields), random))
        for at in self.names:
            prior = likely(self.fields[at])[level_of(random[:, at])]
            matched = np.maximum(matched, prior * (prior > SURELY_ALIKE) * rests_on_name(self.fields, random, at))
        self.mixture = replace(self.mixture, chance=_chance(self.fields, random, 1 - matched))

    def screen(self, unproven: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Fit the `unproven` fields' rates, and return which agree more on the matches so far than on strangers."""
        trial = replace(self.mixture, rates=self.prior)
        for _ in range(ITERATIONS // 2 if unproven.any() else 0):
            trial = replace(trial, rates=self._rates(self._counts(trial, expected)))
        tallies = (self.outcomes.T @ expected[:, MATCH]).reshape(len(self.fields), OUTCOMES)
        gain = (tallies * trial.ratios(self.fields)[:, :, MATCH]).sum(axis=1)
        self.mixture = replace(self.mixture, rates=np.where(unproven[:, None], trial.rates, self.mixture.rates))
        return unproven & (gain > EVIDENT) & (gain > EVIDENT_EACH * tallies[:, :-1].sum(axis=1))


def _one_hot(patterns: np.ndarray) -> sparse.csr_array:
    """Return a sparse matrix with a row for each pattern, and a column for each field and outcome."""
    count, fields = patterns.shape
    columns = (patterns % OUTCOMES + OUTCOMES * np.arange(fields)).ravel()
    entries = np.ones(len(columns), np.float32), columns, fields * np.arange(count + 1)
    return sparse.csr_array(entries, (count, OUTCOMES * fields))


def _chance(fields: Sequence[Field], random: np.ndarray, non_match: np.ndarray) -> np.ndarray:
    """Estimate the u probabilities, `Mixture.chance`, from random pairs weighted by their `non_match` probability."""
    chance = np.ones((len(fields), LEVELS))
    for at, field in enumerate(fields):
        own, seen = TYPES[field.type].levels, random[:, at] != MISSING
        level, prior = level_of(random[seen, at]), np.array([level.u for level in own])
        pairs, strangers = (np.bincount(level, weights, len(own)) for weights in (None, non_match[seen]))
        measured = (strangers + PRIOR_STRANGERS * prior) / (strangers.sum() + PRIOR_STRANGERS)
        measured = np.maximum(measured, np.minimum(prior, 0.5 / (len(level) + 1)))
        # A value's frequency counts its matches too, which in large clusters are most of those that have it.
        unmatched = (strangers + PRIOR_PAIRS / 2) / (pairs + PRIOR_PAIRS / 2)
        chance[at, : len(own)] = np.where([level.by_frequency for level in own], prior * unmatched, measured)
    return chance
