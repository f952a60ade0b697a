"""Scoring the pairs of one table. A record may have any number of duplicates, so nothing competes."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import expit

from em_dagster.blocking.candidates import unordered
from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.reading.labels import Labels
from em_dagster.scoring.competition import among_best
from em_dagster.scoring.pairs import labels_of
from em_dagster.scoring.scorer import Scorer, Training
from em_dagster.scoring.self_training import SelfTrained
from em_dagster.scoring.tables import NO_COLUMNS, summed, table_evidence
from em_dagster.scoring.weights import FieldEvidence, outcomes_in

WORTH_KEEPING = -7.0  # log-odds. A candidate below this is dropped, unless it is the best of one of its records
ALL_KEPT = 200_000  # candidates up to which none is dropped


def deduplication_training(
    typed: FieldEvidence, compared: pd.DataFrame, dense: DenseNeighbours, labels: Labels, joined: pd.DataFrame
) -> Training:
    """Prune a dedupe job's candidates, gather their evidence, and fit and validate its scorer.

    `compared` has the candidates with their outcomes, and `joined` the pairs that a rule joins.
    """
    candidates = compared[["left", "right"]]
    if len(candidates) > ALL_KEPT:
        log_odds = typed.log_odds_of(outcomes_in(compared))
        candidates = candidates[(log_odds > WORTH_KEEPING) | among_best(candidates, log_odds, 1)]
    pairs = unordered(candidates, dense.pairs, labels.pairs, joined)
    evidence = table_evidence(typed, None, NO_COLUMNS, dense, pairs)

    held_out, training = (labels.pairs[labels.pairs["held_out"] == held] for held in (True, False))
    searched = ~np.isnan(labels_of(pairs, compared[["left", "right"]].assign(label=1))) if len(held_out) else False
    validated = pairs["left"].isin(held_out["left"]) & searched
    scorer = Scorer(typed.weights, SelfTrained(summed(typed), "many-to-many", [0, 0], 0), None, "many-to-many")
    trained = (scorer.taught(pairs, evidence, training) if len(held_out) else scorer).base.linear
    validation_scores = (
        pairs[validated].assign(probability=expit(trained.log_odds(evidence[validated]))).reset_index(drop=True)
    )
    validation = held_out.merge(validation_scores, how="left")[["left", "right", "label", "probability"]]

    names = pd.Series(
        list(dict.fromkeys(name for field in typed.comparer.fields for own in field.left.values() for name in own)),
        dtype=object,
    )
    columns = pd.DataFrame({"left": names, "right": names, "agreement": 1.0})
    return Training(
        scorer.taught(pairs, evidence, labels.pairs),
        pairs,
        evidence,
        columns,
        pd.DataFrame(),
        validation,
        validation_scores,
    )
