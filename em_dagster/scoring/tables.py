"""Scoring tables: the fields' weights first, and then what wording and labels add to them."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from em_dagster.blocking.dense import Meanings
from em_dagster.blocking.search import ends, union
from em_dagster.comparing.columns import align_columns
from em_dagster.comparing.levels import Comparer
from em_dagster.comparing.wording import text_evidence
from em_dagster.job import Cardinality
from em_dagster.reading.labels import Labels
from em_dagster.scoring.cardinality import found_in_labels
from em_dagster.scoring.competition import among_best, looser, tighter
from em_dagster.scoring.duplicates import COMMON, bulk_shape
from em_dagster.scoring.linear import PRIOR, Linear
from em_dagster.scoring.pairs import Round, confident, labels_of
from em_dagster.scoring.scorer import FirstPass
from em_dagster.scoring.self_training import SelfTrained, overlaps, self_train
from em_dagster.scoring.weights import FieldEvidence, fit_weights, outcomes_in
from em_dagster.text.terms import Terms

X = lambda k, d: float(os.environ.get(k, d))
KEPT = int(X("KEPT", 6))  # candidates of each record that get the evidence of their wording too
ITERATIONS = int(X("SI", 8))  # of self-training, which levels off by then
ACROSS_SCRIPTS = "meaning across scripts"
NO_COLUMNS = pd.DataFrame({"left": [], "right": [], "agreement": []})


def first_pass(
    comparer: Comparer, compared: pd.DataFrame, labels: Labels, asked: Literal["auto"] | Cardinality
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
    kept = among_best(pairs, log_odds, KEPT) | (probability > 0.01) | ~np.isnan(known)
    ranked = pairs.assign(probability=probability, unlabelled=unlabelled)[kept].reset_index(drop=True)
    cardinality = looser(shape, found_in_labels(labels.matches)) if asked == "auto" else asked
    return FirstPass(ranked, typed.weights, shape, cardinality, False)


def _as_fitted(typed: FieldEvidence, shape: Cardinality) -> SelfTrained:
    """The model whose log-odds are just the sum of the fields' weights."""
    sizes = typed.comparer.sizes[0], typed.comparer.sizes[-1]
    matches = typed.weights.mixture.shares[0] * sizes[0] * sizes[1]
    return SelfTrained(Linear(typed.prior(), typed.prior()), shape, overlaps(matches, sizes), 0)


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
        if ITERATIONS and (self.terms or len(labels)):
            mix = X("MIX", 0)
            prior = self.typed.prior(1 - mix) | {k: v * mix for k, v in PRIOR.items()} | {ACROSS_SCRIPTS: PRIOR[ACROSS_SCRIPTS]}
            start = Linear(prior).log_odds(evidence)
            sizes = self.typed.comparer.sizes[0], self.typed.comparer.sizes[1]
            model = self_train(pairs, evidence, prior, start, known, sizes, self.shape, ITERATIONS)
        probability = model.probability(pairs, model.linear.log_odds(evidence), known, self.shape)
        return Round(pairs.assign(probability=probability), evidence, model, columns)

    def relations(self, ranked: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame()
