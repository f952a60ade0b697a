"""The candidates stage: blocking, the candidates' cheap comparison and, for two sides, a first ranking of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from em_dagster.blocking.candidates import find_candidates, unordered
from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.blocking.search import pair_indices, union
from em_dagster.core.compiled import WHOLE
from em_dagster.graphs import passes
from em_dagster.resolving.constraints import check_consistent
from em_dagster.scoring import tables
from em_dagster.scoring.cardinality import cardinality_of_labels, check_labels_fit
from em_dagster.scoring.competition import looser
from em_dagster.scoring.pairs import NO_PAIRS, of_one_kind
from em_dagster.scoring.scorer import FirstPass, Scorer
from em_dagster.scoring.weights import with_outcomes
from em_dagster.stages.comparison import Comparison
from em_dagster.stages.corpora import Corpora


def compare_across(comparison: Comparison, shard: slice = WHOLE) -> pd.DataFrame:
    """A match job's candidates, with each field's level of agreement or, for graphs, how alike the two are."""
    found = of_one_kind(_blocked(comparison, shard), comparison.records.left, comparison.records.right)
    pairs = union(pair_indices(found), pair_indices(comparison.records.labels.training[shard]))
    if comparison.fields.graphs:
        return passes.first_evidence(comparison.graph_matcher(), pairs)
    return with_outcomes(comparison.comparer, pairs)


def compare_within(comparison: Comparison, dense: DenseNeighbours | None, shard: slice = WHOLE) -> pd.DataFrame:
    """A dedupe job's candidates, with each field's level of agreement."""
    check_consistent(comparison.records.labels.pairs, comparison.records.left)
    nearest = comparison.previous.with_new_records(dense.pairs) if dense else NO_PAIRS
    pairs = unordered(_blocked(comparison, shard), nearest[shard], comparison.records.labels.training[shard])
    return with_outcomes(comparison.comparer, pairs)


def merged_shards(shards: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Each pair once and sorted, as one shard would give them. Both of a pair's records may have found it."""
    if len(shards) == 1:
        return shards[0]
    return pd.concat(shards).drop_duplicates(["left", "right"]).sort_values(["left", "right"], ignore_index=True)


def rank_candidates(comparison: Comparison, compared: pd.DataFrame, corpora: Corpora | None) -> FirstPass:
    """Fit the match weights, keep each record's likeliest candidates, and settle the cardinality."""
    records, asked, joined = comparison.records, comparison.job.cardinality, comparison.rules.joined_pairs()
    if asked != "auto":
        check_labels_fit(records.labels.matches, asked, (records.left.ids, records.right.ids))
        check_labels_fit(joined, asked, (records.left.ids, records.right.ids), "The rule must_match gives")
    if comparison.previous.folder:
        first = _ranked_by_previous_model(comparison, compared[["left", "right"]])
    elif comparison.fields.graphs:
        seeds = corpora.seeds if corpora else NO_PAIRS
        first = passes.first_pass(comparison.graph_matcher(), compared, seeds, records.labels, asked)
    else:
        terms = comparison.features.terms
        first = tables.first_pass(comparison.comparer, terms, compared, records.labels, asked, comparison.large)
    known = pd.concat([records.labels.sampled_matches[["left", "right"]], joined]).drop_duplicates()
    return replace(
        first, cardinality=looser(first.cardinality, cardinality_of_labels(known)) if asked == "auto" else asked
    )


def _blocked(comparison: Comparison, shard: slice) -> pd.DataFrame:
    """Pairs found by blocking keys, BM25 and n-grams. With a reused model, only the new records are searched for."""
    left, right = (fresh[shard] for fresh in comparison.previous.fresh)
    blocks = comparison.fields.blocks(comparison.comparer)
    return find_candidates(comparison.features.terms, blocks, left, right, comparison.large)


def _ranked_by_previous_model(comparison: Comparison, pairs: pd.DataFrame) -> FirstPass:
    scorer: Scorer = comparison.previous.stored(Scorer, "training/scorer")
    columns = comparison.previous.stored(pd.DataFrame, "training/columns")
    base, unlabelled = scorer.base, np.full(len(pairs), np.nan)
    log_odds = base.linear.log_odds(comparison.evidence(scorer.weights, None, pairs, columns))
    probability = base.probability(pairs, log_odds, unlabelled, base.bulk_cardinality)
    ranked = pairs.assign(probability=probability, unlabelled=probability)
    return FirstPass(ranked, scorer.weights, base.bulk_cardinality, scorer.cardinality, False)
