"""The matches and clusters stages: from probabilities to the pairs and the cluster ids that the user gets."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.resolving.clusters import Clusters, listed, name_clusters
from em_dagster.resolving.grouping import group
from em_dagster.resolving.matches import Resolution, resolve
from em_dagster.resolving.reasons import Reasons, field_reasons, graph_reasons
from em_dagster.scoring.tables import NO_COLUMNS
from em_dagster.stages.comparison import Comparison
from em_dagster.stages.records import Records
from em_dagster.stages.scored_pairs import ScoredPairs


def choose_matches(comparison: Comparison, scored: ScoredPairs) -> Resolution:
    """A match job's best set of pairs above the threshold, each with its reason."""
    left, right, scorer = comparison.records.left, comparison.records.right, scored.training.scorer
    threshold, reasons = comparison.job.threshold, _reasons(comparison, scored)
    return resolve(comparison.previous.cut(), threshold, left, right, scorer.cardinality, scored.pairs, reasons)


def group_duplicates(comparison: Comparison, dense: DenseNeighbours | None, scored: ScoredPairs) -> Resolution:
    """A dedupe job's clusters, and the candidate pairs within them, each with its reason."""
    scorer, previous = scored.training.scorer, comparison.previous
    typed = comparison.field_evidence(scorer.weights)
    return group(
        typed,
        partial(comparison.evidence, scorer.weights, dense, columns=NO_COLUMNS),
        scorer.base.linear,
        scored.pairs,
        comparison.constraints,
        np.full(len(comparison.records.left), -1) if comparison.job.judge else previous.settled(),
        comparison.job.threshold,
        previous.cut(),
        _reasons(comparison, scored),
    )


def _reasons(comparison: Comparison, scored: ScoredPairs) -> Reasons:
    records, terms, training = comparison.records, comparison.features.terms, scored.training
    if comparison.fields.graphs:
        return partial(graph_reasons, records.left, records.right, terms, training.columns, scored.pairs)
    return partial(field_reasons, comparison.field_evidence(training.scorer.weights), terms)


def assign_cluster_ids(records: Records, resolution: Resolution, ledger: pd.DataFrame) -> Clusters:
    """Every record once, with its cluster. `ledger` has the cluster ids that the last run gave."""
    return name_clusters(listed(*records.sides), resolution.groups, ledger)
