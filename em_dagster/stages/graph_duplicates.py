"""Deduplicating a graph, by aligning it with itself. Each entity anchors its neighbours, and may not match itself."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from em_dagster.blocking.candidates import unordered
from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.blocking.search import pair_indices, pair_keys, union
from em_dagster.core.arrays import positions_in
from em_dagster.graphs import passes
from em_dagster.scoring.pairs import NO_PAIRS, both_ways, of_one_kind, with_pairs
from em_dagster.scoring.scorer import Training, train
from em_dagster.stages.comparison import Comparison


def self_aligned(
    comparison: Comparison, candidates: pd.DataFrame, dense: DenseNeighbours, joined: pd.DataFrame
) -> tuple[Training, np.ndarray]:
    """Return the training on each pair once, and the probabilities that they had among their competitors."""
    graph, labels = comparison.records.left, comparison.records.labels
    labels = replace(labels, pairs=_sorted_both_ways(labels.pairs))
    pairs = union(pair_indices(_sorted_both_ways(of_one_kind(candidates[["left", "right"]], graph, graph))))
    matcher = comparison.graph_matcher()
    first = passes.first_pass(matcher, passes.first_evidence(matcher, pairs), NO_PAIRS, labels, "one-to-one")
    ranked = with_pairs(first.ranked, _sorted_both_ways(joined))
    training = train(comparison.graph_matcher(first, dense if len(dense.pairs) else None), first, ranked, labels)

    probability = training.scorer.probability(training.pairs, training.evidence, np.full(len(training.pairs), np.nan))
    rows = np.flatnonzero(graph.wanted[training.pairs["left"]])
    rows = rows[np.argsort(-probability[rows], kind="stable")]
    a, b = np.sort(training.pairs.to_numpy()[rows], axis=1).T
    once = unordered(training.pairs.iloc[rows], joined, comparison.records.labels.pairs)
    keys, best = np.unique(pair_keys(a, b), return_index=True)
    at = positions_in(keys, pair_keys(*pair_indices(once)))
    once, rows = once[at >= 0].reset_index(drop=True), rows[best][at[at >= 0]]
    evidence = training.evidence.iloc[rows].reset_index(drop=True)
    return replace(training, pairs=once, evidence=evidence), probability[rows]


def _sorted_both_ways(pairs: pd.DataFrame) -> pd.DataFrame:
    return both_ways(pairs).sort_values(["left", "right"], ignore_index=True)
