"""The scored_pairs stage: training the scorer on all the evidence, and giving each candidate its probability."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.blocking.search import pair_indices, union
from em_dagster.comparing.columns import align_columns
from em_dagster.graphs.translation import translations
from em_dagster.reading.labels import without_corrections
from em_dagster.scoring.deduplication import deduplication_training
from em_dagster.scoring.pairs import confident, labels_of, of_one_kind, with_pairs
from em_dagster.scoring.scorer import FirstPass, Training, score, train
from em_dagster.scoring.weights import FieldWeights, fit_weights
from em_dagster.stages.candidate_index import search_vectors
from em_dagster.stages.comparison import Comparison, informative
from em_dagster.stages.graph_duplicates import self_aligned
from em_dagster.text.terms import terms_of

NEW_ROUNDS = 3  # for the new entities of a reused graph model
ALIGNING = 300  # matches that are enough to see which columns correspond


@dataclass(frozen=True)
class ScoredPairs:
    """`pairs` has left, right, probability, label, rule and verdict: a row for each of the training's pairs."""

    training: Training
    pairs: pd.DataFrame


def score_across(comparison: Comparison, first: FirstPass, dense: DenseNeighbours | None) -> ScoredPairs:
    """Score a match job's candidates. On graphs, the training runs over collective rounds."""
    records, previous = comparison.records, comparison.previous
    dense, joined = dense or search_vectors(), comparison.rules.joined_pairs()
    if previous.folder:
        nearest = of_one_kind(previous.with_new_records(dense.pairs), records.left, records.right)
        found = pd.concat([first.ranked, nearest, records.labels.pairs, joined], join="inner")
        if comparison.fields.graphs:
            training = _extended_over_rounds(comparison, first, dense, found)
        else:
            training = previous.extended(found, partial(comparison.evidence, first.weights, dense))
        return scored_by(comparison, replace(training, scorer=replace(training.scorer, cardinality=first.cardinality)))
    dense = informative(dense, first)
    ranked = with_pairs(first.ranked, of_one_kind(dense.pairs, records.left, records.right))
    training = train(comparison.matcher(first, dense), first, with_pairs(ranked, joined), records.labels)
    if not comparison.wording:
        training = replace(training, columns=_aligned_columns(comparison, first.ranked))
    return scored_by(comparison, training)


def _extended_over_rounds(
    comparison: Comparison, first: FirstPass, dense: DenseNeighbours, found: pd.DataFrame
) -> Training:
    """Add the new entities' pairs to a reused graph model. Its matches anchor them, and then they anchor each other."""
    previous, labels, matcher = (
        comparison.previous,
        comparison.records.labels.pairs,
        comparison.graph_matcher(first, dense),
    )
    carried = previous.carried(previous.stored(pd.DataFrame, "run/scored"))
    ranked = with_pairs(carried, found)
    translated = translations(matcher.terms, confident(ranked)) if matcher.collective else None
    for _ in range(NEW_ROUNDS if matcher.collective and any(map(len, previous.fresh)) else 1):
        anchored = matcher.anchored(ranked, translated)
        found = union(
            pair_indices(found),
            pair_indices(previous.with_new_records(matcher.next_candidates(ranked, anchored, labels))),
        )
        training = previous.extended(found, partial(matcher.evidence, ranked, anchored))
        probability = training.scorer.probability(training.pairs, training.evidence, labels_of(training.pairs, labels))
        ranked = training.pairs.assign(probability=probability).sort_values(["left", "right"], ignore_index=True)
    return training


def scored_by(comparison: Comparison, training: Training) -> ScoredPairs:
    """Apply a match job's trained scorer, its labels and its rules."""
    open_ended = comparison.job.cardinality == "auto" and not comparison.fields.graphs
    typed = comparison.field_evidence(training.scorer.weights) if open_ended else None
    return ScoredPairs(training, score(training, comparison.records.labels, comparison.rules, typed))


def score_within(comparison: Comparison, compared: pd.DataFrame, dense: DenseNeighbours | None) -> ScoredPairs:
    """Score a dedupe job's candidates. Those of a table do not compete."""
    labels, constraints = comparison.records.labels, comparison.constraints
    dense, joined = dense or search_vectors(), constraints.rules.joined_pairs()
    if comparison.fields.graphs:
        training, probability = self_aligned(comparison, compared, dense, joined)
        pairs = score(training, labels, constraints.rules)
        pairs["probability"] = pairs["label"].fillna(pairs["rule"]).fillna(pd.Series(probability))
    else:
        training = _table_training(comparison, compared, dense, joined)
        pairs = score(training, labels, constraints.rules)
    barred = constraints.barred(pairs) & pairs["label"].isna()
    pairs = pairs.assign(probability=pairs["probability"].mask(barred, 0), rule=pairs["rule"].mask(barred, 0))
    return ScoredPairs(training, pairs)


def _table_training(
    comparison: Comparison, compared: pd.DataFrame, dense: DenseNeighbours, joined: pd.DataFrame
) -> Training:
    previous, labels = comparison.previous, comparison.records.labels
    if previous.folder:
        weights: FieldWeights = previous.stored(FieldWeights, "training/scorer/weights")
    else:
        weights = fit_weights(comparison.comparer, compared, without_corrections(labels.training), "many-to-many")
    training = deduplication_training(comparison.field_evidence(weights), compared, dense, labels, joined)
    if previous.folder:
        extended = previous.extended(training.pairs, partial(comparison.evidence, weights, dense))
        return replace(extended, columns=training.columns)
    return training


def _aligned_columns(comparison: Comparison, ranked: pd.DataFrame) -> pd.DataFrame:
    """The columns that correspond, to show records side by side where no token evidence has aligned them."""
    sure, records, fields = confident(ranked), comparison.records, comparison.fields
    a, b = pair_indices(sure.iloc[:: len(sure) // ALIGNING + 1])
    left, right = fields.worded(records.left.take(a)), fields.worded(records.right.take(b), 1)
    return align_columns(terms_of(left, right), pd.DataFrame({"left": range(len(a)), "right": range(len(b))}))
