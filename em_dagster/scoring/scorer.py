"""Training a job's scorer, validating it on held-out labels, and applying it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from em_dagster.blocking.search import pair_indices
from em_dagster.config.settings import Cardinality
from em_dagster.reading.labels import Labels, without_corrections
from em_dagster.scoring.boosted import Boosted, boost, enough_labels
from em_dagster.scoring.competition import capped, limits
from em_dagster.scoring.duplicates import with_second_partners
from em_dagster.scoring.learner import Learner, log_odds_of, most_likely_change, teaching
from em_dagster.scoring.linear import Linear
from em_dagster.scoring.pairs import Round, labelled_rows, labels_of, with_competitors, with_labels
from em_dagster.scoring.rules import BoundRules
from em_dagster.scoring.self_training import SelfTrained
from em_dagster.scoring.weights import FieldEvidence, FieldWeights

FULL_ROUNDS, FINAL_ROUNDS = 7, 2  # the most rounds for graphs; DBP15K gains under .001 a round by then


@dataclass(frozen=True)
class FirstPass:
    """The candidates as cheap evidence ranks them, with the fields' weights and the cardinality.

    `ranked` has left, right, probability and unlabelled, which is the probability with the labels ignored.
    `bulk_cardinality` is the cardinality of most of the data, and `cardinality` the one that the result keeps to.
    """

    ranked: pd.DataFrame
    weights: FieldWeights
    bulk_cardinality: Cardinality
    cardinality: Cardinality
    collective: bool


@dataclass(frozen=True)
class Scorer:
    """A trained scorer: the fields' weights, a linear model and, with many labels, boosted trees.

    If answers have changed the linear model, `untaught` is the one before.
    """

    weights: FieldWeights
    base: SelfTrained
    boosted: Boosted | None
    cardinality: Cardinality
    untaught: Linear | None = None

    @property
    def before_answers(self) -> Scorer:
        return replace(self, base=replace(self.base, linear=self.untaught or self.base.linear), untaught=None)

    def taught(self, pairs: pd.DataFrame, evidence: pd.DataFrame, labels: pd.DataFrame) -> Scorer:
        """Return the scorer as the labels of some of these pairs change it, in place of any earlier answers."""
        before, labels = self.before_answers, teaching(labels, not self.boosted)
        if not len(labels) or not len(rows := labelled_rows(pairs, labels)):
            return before
        rows = with_competitors(pairs, with_competitors(pairs, rows))  # no others bear much on their probabilities
        pairs, evidence = pairs.iloc[rows], evidence.iloc[rows]
        asked = ~np.isnan(answers := labels_of(pairs, labels))
        learner = Learner(before.base.linear, evidence.columns)
        log_odds = log_odds_of(before.probability(pairs, evidence, np.full(len(pairs), np.nan))[asked])
        change = most_likely_change(learner.features(evidence[asked]), log_odds, answers[asked])
        return replace(self, base=replace(self.base, linear=learner.model(change)), untaught=before.base.linear)

    def probability(self, pairs: pd.DataFrame, evidence: pd.DataFrame, known: np.ndarray) -> np.ndarray:
        """Return each pair's match probability. A labelled pair is 1 or 0, and a match leaves its competitors 0."""
        if self.boosted:
            probability = self.boosted.probability(pairs, evidence, self.before_answers.base)
            if self.untaught:
                change = self.base.linear.log_odds(evidence) - self.untaught.log_odds(evidence)
                probability = expit(logit(probability) + change)
        else:
            probability = self.base.probability(pairs, self.base.linear.log_odds(evidence), known, self.cardinality)
        for entity, has_one in zip(pair_indices(pairs), limits(self.cardinality), strict=True):
            if has_one:
                probability = np.where(np.isin(entity, entity[known == 1]), 0, probability)
        if self.boosted:
            probability = capped(pairs, np.where(np.isnan(known), probability, known), self.cardinality)
        return np.where(np.isnan(known), probability, known)


@dataclass(frozen=True)
class Training:
    """The trained scorer, with the last round's candidates and their evidence.

    `validation` has the held-out labels, and `validation_scores` all the candidates of their left entities. Both were
    scored before those labels were used.
    """

    scorer: Scorer
    pairs: pd.DataFrame
    evidence: pd.DataFrame
    columns: pd.DataFrame
    relations: pd.DataFrame
    validation: pd.DataFrame
    validation_scores: pd.DataFrame


class Matcher(Protocol):
    """What `train` needs of a table matcher or a graph matcher."""

    def rounds(self, ranked: pd.DataFrame, labels: pd.DataFrame, most: int) -> Round: ...

    def relations(self, ranked: pd.DataFrame) -> pd.DataFrame: ...


def train(matcher: Matcher, first: FirstPass, ranked: pd.DataFrame, labels: Labels) -> Training:
    """Train the scorer, validate it on the held-out labels, and then refit it with those too."""
    held_out, training = (labels.pairs[labels.pairs["held_out"] == held] for held in (True, False))
    result = matcher.rounds(ranked, training, FULL_ROUNDS)
    scorer, validation, validation_scores = _validated(result, first, training, held_out)
    if len(held_out):
        result = matcher.rounds(with_labels(result.ranked, held_out), labels.pairs, FINAL_ROUNDS)
        scorer = _fitted(result, first, labels.pairs, trees=scorer.boosted is not None)
    pairs, relations = result.ranked[["left", "right"]], matcher.relations(result.ranked)
    return Training(scorer, pairs, result.evidence, result.columns, relations, validation, validation_scores)


def revised(matcher: Matcher, first: FirstPass, ranked: pd.DataFrame, labels: Labels, training: Training) -> Training:
    """Return the training after one more round, whose anchors come from `ranked`."""
    result = matcher.rounds(ranked, labels.pairs, 1)
    scorer = _fitted(result, first, labels.pairs, trees=training.scorer.boosted is not None)
    pairs = result.ranked[["left", "right"]]
    return replace(training, scorer=scorer, pairs=pairs, evidence=result.evidence, columns=result.columns)


def score(training: Training, labels: Labels, rules: BoundRules, typed: FieldEvidence | None = None) -> pd.DataFrame:
    """Return the training's pairs, in order, with probability, label, rule and a judge's verdict (0 so far).

    `rule` is 0 for a pair that a rule bars and 1 for one that it joins. A label outranks a rule. Given the fields'
    evidence, `typed`, a record may also have further partners that are duplicates of its first.
    """
    pairs, scorer = training.pairs, training.scorer
    label = labels_of(pairs, labels.pairs)
    rule = np.where(np.isnan(label), rules.decided(pairs), np.nan)
    known = np.where(np.isnan(label), rule, label)
    probability = scorer.probability(pairs, training.evidence, known)
    if typed:
        log_odds = scorer.base.linear.log_odds(training.evidence)
        probability = with_second_partners(pairs, probability, log_odds, known, scorer.base, scorer.cardinality, typed)
    return pairs.assign(probability=probability, label=label, rule=rule, verdict=0.0)


def _fitted(result: Round, first: FirstPass, labels: pd.DataFrame, trees: bool) -> Scorer:
    scorer = Scorer(first.weights, result.model, None, first.cardinality)
    pairs = result.ranked
    if trees:
        guess = scorer.probability(pairs, result.evidence, known := labels_of(pairs, without_corrections(labels)))
        scorer = replace(scorer, boosted=boost(pairs, result.evidence, result.model, known, guess))
    return scorer.taught(pairs, result.evidence, labels)


def _validated(
    result: Round, first: FirstPass, training: pd.DataFrame, held_out: pd.DataFrame
) -> tuple[Scorer, pd.DataFrame, pd.DataFrame]:
    """Return the scorer, its validation and its validation scores. Trees are used only if their log loss is lower."""
    known = labels_of(result.ranked, without_corrections(training))
    options = []
    for trees in (False, True) if enough_labels(known) and len(held_out) else (False,):
        scorer = _fitted(result, first, training, trees)
        ranked = result.ranked[:0]
        if len(held_out):
            ranked = result.ranked.assign(probability=scorer.probability(result.ranked, result.evidence, known))
        # A held-out pair that search did not find counts as a miss.
        validation = held_out.merge(ranked, how="left")[["left", "right", "label", "probability"]]
        options.append((scorer, validation, ranked[ranked["left"].isin(held_out["left"])].reset_index(drop=True)))
    if len(options) == 1:
        return options[0]
    from sklearn.metrics import log_loss

    return min(
        options,
        key=lambda option: log_loss(
            option[1]["label"], option[1]["probability"].fillna(0).clip(1e-4, 1 - 1e-4), labels=[0, 1]
        ),
    )
