"""The clusters of a dedupe job, and the matches within them."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.deduplication.constraints import Constraints, components
from em_dagster.deduplication.dossier import Dossier
from em_dagster.deduplication.learning import Comparer, by_model
from em_dagster.deduplication.linkage import agglomerate
from em_dagster.options import Cutting
from em_dagster.resolution.assignment import cut_for_precision
from em_dagster.resolution.matches import Resolution, described_matches
from em_dagster.scoring.scorer import Training

CUT = 0.35  # of the mean probability between two clusters. A true cluster's far ends are often less alike than even


def group(
    compare: Comparer,
    training: Training,
    scored: pd.DataFrame,
    constraints: Constraints,
    settled: np.ndarray,
    spec: Cutting,
) -> Resolution:
    """`settled` has the earlier cluster of each record that keeps it, or -1. Only the others' links are followed."""
    records, open_pairs = constraints.records, scored[scored["told"].isna()]
    cut = spec.cut or cut_for_precision(open_pairs["probability"].to_numpy(), spec.precision, CUT)
    start = components(pd.concat([_chained(constraints.start()), _chained(settled)]), len(records))
    links = scored[(settled[scored["left"]] < 0) | (settled[scored["right"]] < 0)]
    probability = by_model(training.scorer.base.linear, Dossier(compare, training.pairs, training.evidence))
    cluster = agglomerate(start, links, probability, cut, constraints.forbidden)

    chosen = scored[cluster[scored["left"]] == cluster[scored["right"]]]
    remark = np.where((chosen["probability"] > cut) | (chosen["told"] == 1), "", "; joined through other records")
    matches = described_matches(records, records, compare.terms, training.columns, chosen, scored, remark)
    pairs, expected = chosen[["left", "right"]].reset_index(drop=True), float(scored["probability"].sum())
    return Resolution(matches, pairs, cluster, cut, "many-to-many", expected)


def _chained(cluster: np.ndarray) -> pd.DataFrame:
    """Each record with the first of its cluster."""
    members = pd.Series(np.flatnonzero(cluster >= 0))
    return pd.DataFrame({"left": members.groupby(cluster[members]).transform("first"), "right": members})
