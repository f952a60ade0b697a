"""The first pass over two graphs, on cheap evidence. It infers the cardinality, and finds the pairs still in doubt."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from em_dagster.comparing.tokens import in_parts, record_evidence
from em_dagster.config.settings import Cardinality
from em_dagster.graphs.cardinality import COMMON, bulk_cardinality_of, cardinality_by_model, convincing
from em_dagster.graphs.rounds import GraphMatcher
from em_dagster.reading.labels import Labels
from em_dagster.scoring.cardinality import cardinality_of_labels
from em_dagster.scoring.competition import among_best, looser, marginals, tighter
from em_dagster.scoring.pairs import labels_of, of_one_kind, with_labels
from em_dagster.scoring.scorer import FirstPass
from em_dagster.scoring.self_training import bound

KEPT = 6  # lexical candidates of each entity that get the full evidence
SEEDED_ROUNDS, FIRST_ROUNDS = 3, 6  # the most rounds with seeds as labels, and the most after that


def first_evidence(matcher: GraphMatcher, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs with three cheap scores: prior (log-odds), likeness and convincing."""

    def summed_up(some: pd.DataFrame) -> pd.DataFrame:
        evidence = record_evidence(matcher.terms, some)
        prior, likeness = matcher.prior(evidence), evidence["coverage"] + evidence["characters"] + evidence["words"]
        return pd.DataFrame(
            {"prior": prior, "likeness": likeness, "convincing": convincing(evidence, prior)}, dtype=np.float32
        )

    return pairs.join(in_parts(summed_up, pairs))


def first_pass(
    matcher: GraphMatcher,
    candidates: pd.DataFrame,
    seeds: pd.DataFrame,
    labels: Labels,
    asked: Literal["auto"] | Cardinality,
) -> FirstPass:
    """Prune the candidates, run the first collective rounds, and infer the cardinality unless one is `asked` for.

    `candidates` come from `first_evidence`.
    """
    training = labels.training
    seeds = seeds[~seeds["left"].isin(training["left"]) & ~seeds["right"].isin(training["right"])]
    seeds = of_one_kind(seeds, matcher.left, matcher.right)
    pairs, known = candidates[["left", "right"]], labels_of(candidates, training)
    prior, likeness = candidates["prior"].to_numpy(float), candidates["likeness"].to_numpy()

    bulk = looser(
        bulk_cardinality_of(candidates), cardinality_of_labels(labels.sampled_matches.query("not held_out"), COMMON)
    )
    bulk = bulk if asked == "auto" else tighter(bulk, asked)

    probability = marginals(pairs, bound(prior, known), bulk)
    kept = among_best(pairs, likeness, KEPT) | among_best(pairs, probability, 2) | ~np.isnan(known)
    ranked = pairs.assign(probability=probability)[kept].reset_index(drop=True)
    matcher = replace(matcher, bulk_cardinality=bulk, spreading=bool(len(seeds)))
    if len(seeds):  # seeds stand in for labels until there are enough anchors to score them like any other pair
        seeds = seeds.assign(label=1)
        ranked = matcher.rounds(with_labels(ranked, seeds), pd.concat([training, seeds]), SEEDED_ROUNDS).ranked
    result = matcher.rounds(ranked, training, FIRST_ROUNDS)
    # Uncertainty is measured without the labels, or labelled pairs would be the only hard ones never embedded, and so
    # have no vectors to learn from.
    unlabelled = result.model.probability(result.ranked, result.log_odds, np.full(len(result.ranked), np.nan), bulk)
    ranked, weights = result.ranked.assign(unlabelled=unlabelled), matcher.typed.weights
    if asked != "auto":
        return FirstPass(ranked, weights, bulk, asked, matcher.collective)
    found = cardinality_by_model(result.ranked, result.evidence, result.model, labels_of(result.ranked, training))
    return FirstPass(
        ranked, weights, bulk, looser(found, cardinality_of_labels(labels.sampled_matches)), matcher.collective
    )
