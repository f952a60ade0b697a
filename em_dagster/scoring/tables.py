"""Scoring tables: the fields' weights first, and then what wording and labels add to them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.blocking.search import pair_indices, union
from em_dagster.comparing.columns import align_columns
from em_dagster.comparing.levels import Comparer
from em_dagster.comparing.tokens import in_parts
from em_dagster.comparing.wording import text_evidence
from em_dagster.config.settings import Cardinality
from em_dagster.core.compiled import in_threads
from em_dagster.core.matrices import paired_dot
from em_dagster.reading.labels import Labels, without_corrections
from em_dagster.scoring.cardinality import cardinality_of_labels
from em_dagster.scoring.competition import among_best, looser, tighter
from em_dagster.scoring.duplicates import COMMON, bulk_cardinality_of
from em_dagster.scoring.linear import BIAS, PRIOR, Linear
from em_dagster.scoring.pairs import Round, confident, labels_of
from em_dagster.scoring.scorer import FirstPass
from em_dagster.scoring.self_training import SelfTrained, overlaps, self_train
from em_dagster.scoring.weights import FieldEvidence, fit_weights, outcomes_in
from em_dagster.text.terms import Terms

# The candidates of each record, by weight and again by spelling, that get the evidence of their wording too.
KEPT, KEPT_IF_LARGE = 4, 1
ITERATIONS = 8  # of self-training, which levels off by then
WORDING = 0.5  # token evidence's share of the start and the prior, where text names the thing. Fields have the rest
# In a bare list of names the losing candidates are near namesakes, which teaches the fit to mark all likeness down.
# These log-odds make up for it, twice over at the start, and by half once there are MANY_LABELS to learn from.
NAME_LIST_BIAS = 1.0
MANY_LABELS = 100  # labels from which a second model is trained, beyond their part in the fields' fit
ACROSS_SCRIPTS = "meaning across scripts"
NO_COLUMNS = pd.DataFrame({"left": [], "right": [], "agreement": []})


def first_pass(
    comparer: Comparer,
    terms: Terms,
    compared: pd.DataFrame,
    labels: Labels,
    asked: Literal["auto"] | Cardinality,
    large: bool = False,
) -> FirstPass:
    """Fit the fields' weights, infer the cardinality unless one is `asked` for, and prune the candidates.

    `compared` has the candidates of two tables, with their outcomes.
    """
    training = without_corrections(labels.training)
    pairs, outcomes = compared[["left", "right"]], outcomes_in(compared)
    typed = FieldEvidence(comparer, fit_weights(comparer, compared, training, "many-to-many"))
    bulk = bulk_cardinality_of(pairs, typed.log_odds_of(outcomes), typed)
    bulk = looser(bulk, cardinality_of_labels(labels.sampled_matches.query("not held_out"), COMMON))
    bulk = bulk if asked == "auto" else tighter(bulk, asked)
    if bulk != "many-to-many":
        typed = FieldEvidence(comparer, fit_weights(comparer, compared, training, bulk))

    log_odds, known = typed.log_odds_of(outcomes), labels_of(pairs, labels.training)
    model = _as_fitted(typed, bulk)
    probability = model.probability(pairs, log_odds, known, bulk)
    unlabelled = model.probability(pairs, log_odds, known * np.nan, bulk) if len(labels.training) else probability
    spelling = paired_dot(terms.left.grams, terms.right.grams, *pair_indices(pairs))
    best = in_threads(lambda score: among_best(pairs, score, KEPT_IF_LARGE if large else KEPT), (log_odds, spelling))
    kept = best[0] | best[1] | (probability > 0.01) | ~np.isnan(known)
    ranked = pairs.assign(probability=probability, unlabelled=unlabelled)[kept].reset_index(drop=True)
    cardinality = looser(bulk, cardinality_of_labels(labels.sampled_matches)) if asked == "auto" else asked
    return FirstPass(ranked, typed.weights, bulk, cardinality, False)


def summed(typed: FieldEvidence, trust: float = 1.0) -> Linear:
    """Return the model that sums the fields' weights and, across scripts, the encoder's evidence."""
    weights = typed.prior(trust) | {ACROSS_SCRIPTS: PRIOR[ACROSS_SCRIPTS]}
    return Linear(weights, weights)


def _as_fitted(typed: FieldEvidence, cardinality: Cardinality) -> SelfTrained:
    """Return the model that takes the fields' weights as EM fitted them, with no self-training."""
    sizes = typed.comparer.sizes[0], typed.comparer.sizes[-1]
    matches = typed.weights.mixture.shares[0] * sizes[0] * sizes[1]
    return SelfTrained(summed(typed), cardinality, overlaps(matches, sizes), 0)


def table_evidence(
    typed: FieldEvidence, terms: Terms | None, columns: pd.DataFrame, dense: DenseNeighbours | None, pairs: pd.DataFrame
) -> pd.DataFrame:
    """Return each pair's field weights, dense features and, given `terms`, token evidence."""

    def measured(some: pd.DataFrame) -> pd.DataFrame:
        others = text_evidence(terms, some, columns, dense) if terms else dense.evidence(some) if dense else None
        return pd.concat([typed(some), others], axis=1, copy=False)

    return in_parts(measured, pairs)


@dataclass(frozen=True)
class TableMatcher:
    """Scores two tables. Where candidates compete, the losers show what wording is worth beyond the fields' levels."""

    typed: FieldEvidence
    terms: Terms | None
    dense_neighbours: DenseNeighbours
    bulk_cardinality: Cardinality

    def rounds(self, ranked: pd.DataFrame, labels: pd.DataFrame, most: int) -> Round:
        """Score the pairs once, whatever `most` is: tables have no edges for further rounds to follow."""
        pairs = union(pair_indices(ranked), pair_indices(labels))
        if self.terms:
            self.terms.build_for_evidence()
        columns = align_columns(self.terms, confident(ranked)) if self.terms else NO_COLUMNS
        evidence = table_evidence(self.typed, self.terms, columns, self.dense_neighbours, pairs)
        known, model = labels_of(pairs, labels), _as_fitted(self.typed, self.bulk_cardinality)
        fitted_to = without_corrections(labels)
        if self.terms or len(fitted_to) >= MANY_LABELS or self.dense_neighbours.embeddings.across_scripts:
            model = self._trained(pairs, evidence, labels_of(pairs, fitted_to))
        return Round.of(pairs, evidence, model, columns, known)

    def _trained(self, pairs: pd.DataFrame, evidence: pd.DataFrame, known: np.ndarray) -> SelfTrained:
        used, sizes, labels = self.typed.used, self.typed.comparer.sizes, (~np.isnan(known)).sum()
        share = 0 if not self.terms else WORDING if used else 1
        prior = {name: share * weight for name, weight in PRIOR.items()} | summed(self.typed, 1 - share).weights
        bias = (bool(self.terms) and len(used) == 1) * NAME_LIST_BIAS / (1 + labels / MANY_LABELS)
        start = Linear(prior).log_odds(evidence) + 2 * bias
        model = self_train(
            pairs, evidence, prior, start, known, (sizes[0], sizes[1]), self.bulk_cardinality, ITERATIONS
        )
        weights = model.linear.weights | {BIAS: float(model.linear.weights[BIAS] + bias)}
        return replace(model, linear=Linear(weights, prior))

    def relations(self, ranked: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame()
