"""The two passes of scoring: a first by cheap evidence, and the full one that yields the scorer."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from em_dagster.candidates.dense import Meanings
from em_dagster.candidates.search import ends, union
from em_dagster.entities import EntitySet
from em_dagster.job import Cardinality
from em_dagster.options import Rules
from em_dagster.reading.labels import Labels
from em_dagster.scoring.boosted import Boosted, boost, enough_labels
from em_dagster.scoring.cardinality import (
    COMMON,
    bulk_shape,
    check_labels_fit,
    convincing,
    found_by_model,
    found_in_labels,
)
from em_dagster.scoring.evidence import in_parts, record_evidence
from em_dagster.scoring.neighbours import align_relations, named_relations
from em_dagster.scoring.rivals import among_best, balanced, capped, limits, looser, tighter
from em_dagster.scoring.rounds import SETTLED, Matcher, Round, confident, of_one_kind, told_about
from em_dagster.scoring.rules import barred, resolved
from em_dagster.scoring.self_training import SelfTrained, bound
from em_dagster.text.terms import Terms

KEPT = 6  # lexical candidates of each entity that get the full evidence
SEEDED_ROUNDS, FIRST_ROUNDS, FULL_ROUNDS, FINAL_ROUNDS = 3, 6, 7, 2  # at most; DBP15K gains under .001 a round by then


@dataclass(frozen=True)
class FirstPass:
    """`ranked` has left, right, probability and unlabelled, which is the probability if no label bound it.

    `shape` is the cardinality of the bulk of the data, and `cardinality` the one that the result keeps to.
    """

    ranked: pd.DataFrame
    shape: Cardinality
    cardinality: Cardinality
    collective: bool


@dataclass(frozen=True)
class Scorer:
    base: SelfTrained
    boosted: Boosted | None
    cardinality: Cardinality

    def probability(self, pairs: pd.DataFrame, evidence: pd.DataFrame, told: np.ndarray) -> np.ndarray:
        """Labels bind: a labelled pair is 1 or 0, and takes all the probability that its rivals had."""
        if self.boosted:
            probability = self.boosted.probability(pairs, evidence, self.base)
        else:
            probability = self.base.probability(pairs, self.base.linear.log_odds(evidence), told, self.cardinality)
        for entity, has_one in zip(ends(pairs), limits(self.cardinality), strict=True):
            if has_one:
                probability = np.where(np.isin(entity, entity[told == 1]), 0, probability)
        probability = np.where(np.isnan(told), probability, told)
        return capped(pairs, probability, self.cardinality) if self.boosted else probability


@dataclass(frozen=True)
class Training:
    """The scorer and the last round's candidates.

    `validation` is the held-out labels, and `rehearsal` all the candidates of their left entities, both as they were
    scored before those labels were used.
    """

    scorer: Scorer
    pairs: pd.DataFrame
    evidence: pd.DataFrame
    columns: pd.DataFrame
    relations: pd.DataFrame
    validation: pd.DataFrame
    rehearsal: pd.DataFrame


def first_evidence(
    left: EntitySet, right: EntitySet, terms: Terms, candidates: pd.DataFrame, labels: Labels, shard: slice
) -> pd.DataFrame:
    """left, right, prior (log-odds), likeness and convincing, of the candidates and the training labels."""
    matcher, training = Matcher(left, right, terms, None, "one-to-one"), labels.pairs[~labels.pairs["held_out"]]

    def summed_up(some: pd.DataFrame) -> pd.DataFrame:
        evidence = record_evidence(terms, some)
        prior, likeness = matcher.prior(evidence), evidence["coverage"] + evidence["characters"] + evidence["words"]
        return pd.DataFrame(
            {"prior": prior, "likeness": likeness, "convincing": convincing(evidence, prior)}, dtype=np.float32
        )

    pairs = union(ends(of_one_kind(candidates, left, right)), ends(training))[shard].reset_index(drop=True)
    return pairs.join(in_parts(summed_up, pairs))


def first_pass(
    left: EntitySet,
    right: EntitySet,
    terms: Terms,
    candidates: pd.DataFrame,
    seeds: pd.DataFrame,
    labels: Labels,
    asked: Literal["auto"] | Cardinality,
) -> FirstPass:
    """`candidates` are as `first_evidence` gives them."""
    training = labels.pairs[~labels.pairs["held_out"]]
    seeds = of_one_kind(
        seeds[~seeds["left"].isin(training["left"]) & ~seeds["right"].isin(training["right"])], left, right
    )
    pairs, told = candidates[["left", "right"]], told_about(candidates, training)
    matcher = Matcher(left, right, terms, None, "one-to-one")
    prior, likeness = candidates["prior"].to_numpy(float), candidates["likeness"].to_numpy()

    shape = looser(bulk_shape(candidates), found_in_labels(training[training["label"] == 1], COMMON))
    if asked != "auto":
        check_labels_fit(labels.matches, asked, (left.ids, right.ids))
        shape = tighter(shape, asked)

    probability = balanced(pairs, bound(prior, told), shape)
    kept = among_best(pairs, likeness, KEPT) | among_best(pairs, probability, 2) | ~np.isnan(told)
    ranked = pairs.assign(probability=probability)[kept].reset_index(drop=True)
    matcher = replace(matcher, shape=shape, spreading=bool(len(seeds)))
    if len(seeds):  # they stand in for labels until there are anchors enough to judge them like any other pair
        seeds = seeds.assign(label=1)
        ranked = matcher.rounds(_told(ranked, seeds), pd.concat([training, seeds]), SEEDED_ROUNDS).ranked
    result = matcher.rounds(ranked, training, FIRST_ROUNDS)
    # Doubt ignores the labels, or labelled pairs would be the only hard ones with no vectors to learn from.
    log_odds = result.model.linear.log_odds(result.evidence)
    unbound = result.model.probability(result.ranked, log_odds, np.full(len(log_odds), np.nan), shape)
    ranked = result.ranked.assign(unlabelled=unbound)
    if asked != "auto":
        return FirstPass(ranked, shape, asked, matcher.collective)
    found = found_by_model(result.ranked, result.evidence, result.model, told_about(result.ranked, training))
    return FirstPass(ranked, shape, looser(found, found_in_labels(labels.matches)), matcher.collective)


def train(
    left: EntitySet, right: EntitySet, terms: Terms, first: FirstPass, meanings: Meanings, labels: Labels
) -> Training:
    meanings = meanings.unless_blind(first.ranked[first.ranked["probability"] > SETTLED])
    matcher = Matcher(left, right, terms, meanings, first.shape)
    held_out, training = (labels.pairs[labels.pairs["held_out"] == held] for held in (True, False))
    ranked = _with(first.ranked, of_one_kind(meanings.pairs, left, right))
    result = matcher.rounds(ranked, training, FULL_ROUNDS)
    scorer, validation, rehearsal = _validated(result, training, held_out, first.cardinality)

    if len(held_out):
        result = matcher.rounds(_told(result.ranked, held_out), labels.pairs, FINAL_ROUNDS)
        scorer = _fitted(result, labels.pairs, first.cardinality, trees=scorer.boosted is not None)
    relations = named_relations(*matcher.graphs, align_relations(*matcher.graphs, confident(result.ranked)))
    pairs = result.ranked[["left", "right"]]
    return Training(scorer, pairs, result.evidence, result.columns, relations, validation, rehearsal)


def revised(
    left: EntitySet,
    right: EntitySet,
    terms: Terms,
    first: FirstPass,
    meanings: Meanings,
    labels: Labels,
    training: Training,
    ranked: pd.DataFrame,
) -> Training:
    """After one more round, whose anchors come from `ranked`."""
    meanings = meanings.unless_blind(first.ranked[first.ranked["probability"] > SETTLED])
    result = Matcher(left, right, terms, meanings, first.shape).rounds(ranked, labels.pairs, 1)
    scorer = _fitted(result, labels.pairs, first.cardinality, trees=training.scorer.boosted is not None)
    pairs = result.ranked[["left", "right"]]
    return replace(training, scorer=scorer, pairs=pairs, evidence=result.evidence, columns=result.columns)


def score(training: Training, labels: Labels, terms: Terms, rules: Rules) -> pd.DataFrame:
    """left, right, probability, told and a judge's verdict (none yet), a row for each row of the evidence.

    A pair that breaks a rule is 0, and leaves its probability to its rivals. A label outranks a rule.
    """
    told = told_about(training.pairs, labels.pairs)
    binding = np.where(np.isnan(told) & barred(resolved(rules, terms), terms, training.pairs), 0, told)
    probability = training.scorer.probability(training.pairs, training.evidence, binding)
    return training.pairs.assign(probability=probability, told=told, verdict=0.0)


def _with(ranked: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    return union(ends(ranked), ends(more)).merge(ranked[["left", "right", "probability"]], how="left").fillna(0.0)


def _told(ranked: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    ranked = _with(ranked, labels)
    told = told_about(ranked, labels)
    return ranked.assign(probability=np.where(np.isnan(told), ranked["probability"], told))


def _fitted(result: Round, labels: pd.DataFrame, cardinality: Cardinality, trees: bool) -> Scorer:
    scorer = Scorer(result.model, None, cardinality)
    if not trees:
        return scorer
    pairs, told = result.ranked, told_about(result.ranked, labels)
    guess = scorer.probability(pairs, result.evidence, told)
    return replace(scorer, boosted=boost(pairs, result.evidence, result.model, told, guess))


def _validated(
    result: Round, training: pd.DataFrame, held_out: pd.DataFrame, cardinality: Cardinality
) -> tuple[Scorer, pd.DataFrame, pd.DataFrame]:
    """The trees replace the self-trained model only if they predict the held-out labels better."""
    told = told_about(result.ranked, training)
    options = []
    for trees in (False, True) if enough_labels(told) and len(held_out) else (False,):
        scorer = _fitted(result, training, cardinality, trees)
        ranked = result.ranked.assign(probability=scorer.probability(result.ranked, result.evidence, told))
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
