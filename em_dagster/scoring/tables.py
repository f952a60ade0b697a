"""Scoring tables: the fields' weights first, and then what wording and labels add to them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from em_dagster.blocking.dense import Meanings
from em_dagster.blocking.search import ends, union
from em_dagster.comparing.columns import align_columns
from em_dagster.comparing.levels import Comparer
from em_dagster.comparing.wording import text_evidence
from em_dagster.job import Cardinality
from em_dagster.matrices import paired_dot
from em_dagster.reading.labels import Labels
from em_dagster.scoring.cardinality import found_in_labels
from em_dagster.scoring.competition import among_best, looser, tighter
from em_dagster.scoring.duplicates import COMMON, bulk_shape
from em_dagster.scoring.linear import BIAS, PRIOR, Linear
from em_dagster.scoring.pairs import Round, confident, labels_of
from em_dagster.scoring.scorer import FirstPass
from em_dagster.scoring.self_training import SelfTrained, overlaps, self_train
from em_dagster.scoring.weights import FieldEvidence, fit_weights, outcomes_in
from em_dagster.text.terms import Terms

KEPT = 4  # candidates of each record, by weight and again by spelling, that get the evidence of their wording too
ITERATIONS = 8  # of self-training, which levels off by then
WORDING = 0.5  # its share of the start and the prior where free text names the thing. The fields have the rest
# In a bare list of names the losing candidates are near namesakes, which teaches the fit to mark all likeness down.
# These log-odds make up for it, twice over at the start, and by half once there are MANY_LABELS to learn from.
ALLOWANCE = 1.0
MANY_LABELS = 100  # from which labels train a second model, beyond their part in the fields' fit
ACROSS_SCRIPTS = "meaning across scripts"
NO_COLUMNS = pd.DataFrame({"left": [], "right": [], "agreement": []})


def first_pass(
    comparer: Comparer, terms: Terms, compared: pd.DataFrame, labels: Labels, asked: Literal["auto"] | Cardinality
) -> FirstPass:
    """`compared` has the candidates of two tables, with their outcomes."""
    training = labels.pairs[~labels.pairs["held_out"]]
    pairs, outcomes = compared[["left", "right"]], outcomes_in(compared)
    typed = FieldEvidence(comparer, fit_weights(comparer, compared, training, "many-to-many"))
    shape = bulk_shape(pairs, typed.log_odds_of(outcomes), typed)
    shape = looser(shape, found_in_labels(training[training["label"] == 1], COMMON))
    shape = shape if asked == "auto" else tighter(shape, asked)
    typed = FieldEvidence(comparer, fit_weights(comparer, compared, training, shape))

    log_odds, known = typed.log_odds_of(outcomes), labels_of(pairs, training)
    model = _as_fitted(typed, shape)
    probability, unlabelled = (model.probability(pairs, log_odds, each, shape) for each in (known, known * np.nan))
    spelling = paired_dot(terms.left.grams, terms.right.grams, *ends(pairs))
    kept = (
        among_best(pairs, log_odds, KEPT) | among_best(pairs, spelling, KEPT) | (probability > 0.01) | ~np.isnan(known)
    )
    ranked = pairs.assign(probability=probability, unlabelled=unlabelled)[kept].reset_index(drop=True)
    cardinality = looser(shape, found_in_labels(labels.matches)) if asked == "auto" else asked
    return FirstPass(ranked, typed.weights, shape, cardinality, False)


def summed(typed: FieldEvidence, trust: float = 1.0) -> Linear:
    """The sum of the fields' weights and, where spelling can say nothing, of the encoder's."""
    weights = typed.prior(trust) | {ACROSS_SCRIPTS: PRIOR[ACROSS_SCRIPTS]}
    return Linear(weights, weights)


def _as_fitted(typed: FieldEvidence, shape: Cardinality) -> SelfTrained:
    sizes = typed.comparer.sizes[0], typed.comparer.sizes[-1]
    matches = typed.weights.mixture.shares[0] * sizes[0] * sizes[1]
    return SelfTrained(summed(typed), shape, overlaps(matches, sizes), 0)


def table_evidence(
    typed: FieldEvidence, terms: Terms | None, columns: pd.DataFrame, meanings: Meanings | None, pairs: pd.DataFrame
) -> pd.DataFrame:
    """The fields' weights, the encoder's evidence and, with `terms`, that of the wording."""
    others = text_evidence(terms, pairs, columns, meanings) if terms else meanings.evidence(pairs) if meanings else None
    return pd.concat([typed(pairs), others], axis=1, copy=False)


@dataclass(frozen=True)
class TableMatcher:
    """Two tables. Where candidates compete, the losers show what wording is worth beyond the fields' levels."""

    typed: FieldEvidence
    terms: Terms | None
    meanings: Meanings
    shape: Cardinality

    def rounds(self, ranked: pd.DataFrame, labels: pd.DataFrame, most: int) -> Round:
        pairs = union(ends(ranked), ends(labels))
        columns = align_columns(self.terms, confident(ranked)) if self.terms else NO_COLUMNS
        evidence = table_evidence(self.typed, self.terms, columns, self.meanings, pairs)
        known, model = labels_of(pairs, labels), _as_fitted(self.typed, self.shape)
        if self.terms or len(labels) >= MANY_LABELS or self.meanings.embeddings.across_scripts:
            model = self._trained(pairs, evidence, known)
        probability = model.probability(pairs, model.linear.log_odds(evidence), known, self.shape)
        return Round(pairs.assign(probability=probability), evidence, model, columns)

    def _trained(self, pairs: pd.DataFrame, evidence: pd.DataFrame, known: np.ndarray) -> SelfTrained:
        used, sizes, labels = self.typed.used, self.typed.comparer.sizes, (~np.isnan(known)).sum()
        share = 0 if not self.terms else WORDING if used else 1
        prior = {name: share * weight for name, weight in PRIOR.items()} | summed(self.typed, 1 - share).weights
        allowance = (bool(self.terms) and len(used) == 1) * ALLOWANCE / (1 + labels / MANY_LABELS)
        start = Linear(prior).log_odds(evidence) + 2 * allowance
        model = self_train(pairs, evidence, prior, start, known, (sizes[0], sizes[1]), self.shape, ITERATIONS)
        weights = model.linear.weights | {BIAS: float(model.linear.weights[BIAS] + allowance)}
        return replace(model, linear=Linear(weights, prior))

    def relations(self, ranked: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame()
