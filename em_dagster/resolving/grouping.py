"""The clusters of a dedupe job, and the matches within them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from em_dagster.config.matching import Threshold
from em_dagster.resolving.constraints import Constraints, components
from em_dagster.resolving.linkage import agglomerate
from em_dagster.resolving.matches import Resolution, described_matches
from em_dagster.resolving.precision import estimated_precision
from em_dagster.resolving.reasons import Reasons
from em_dagster.scoring.linear import Linear
from em_dagster.scoring.pairs import labels_of
from em_dagster.scoring.weights import FieldEvidence

CUT = 0.38  # the threshold on two clusters' mean probability. A true cluster's far ends are often under 0.5
# A pair that a conflict rules out counts against a merge, or a record with no given name would join two spouses.
RULED_OUT, REPULSION = 0.05, 0.3
HIGHER_CUTS = (0.55, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999)  # thresholds tried in turn, to reach a precision


def group(
    typed: FieldEvidence,
    evidence: Callable[[pd.DataFrame], pd.DataFrame],
    model: Linear,
    scored: pd.DataFrame,
    constraints: Constraints,
    settled: np.ndarray,
    spec: Threshold,
    previous_cut: float | None,
    reasons: Reasons,
) -> Resolution:
    """Cluster a dedupe job's records by average linkage, within the constraints.

    `settled` has the previous cluster of each record that keeps it, or -1. Only the other records' links are followed.
    """
    records, judged = constraints.records, scored[scored["verdict"] != 0]

    def likely(pairs: pd.DataFrame, repelling: bool = False) -> np.ndarray:
        if records.is_graph:  # a pair's evidence depends on the anchors, so only the candidates have any
            return np.nan_to_num(labels_of(pairs, scored.assign(label=scored["probability"])))
        probability = expit(model.log_odds(measures := evidence(pairs)))
        if len(judged):
            with_verdict = labels_of(pairs, judged.assign(label=judged["probability"]))
            probability = np.where(np.isnan(with_verdict), probability, with_verdict)
        return probability - repelling * REPULSION * ((probability < RULED_OUT) & typed.conflicting(measures))

    def affinity(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return likely(pd.DataFrame({"left": left, "right": right}), repelling=True)

    decided = scored[["left", "right"]].assign(label=scored["label"].fillna(scored["rule"])).dropna(subset="label")

    def probability(unjoined: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
        """A pair that only labels brought together, since it is in two `unjoined` clusters, is taken to be right."""
        known = np.where(unjoined[pairs["left"]] == unjoined[pairs["right"]], labels_of(pairs, decided), 1)
        return np.where(np.isnan(known), likely(pairs), known)

    matches = scored[scored["label"] == 1]

    def linked(kept: np.ndarray, joined: pd.DataFrame, cut: float) -> np.ndarray:
        copies = _chained(constraints.start(typed.comparer, with_matches=bool(len(joined))))
        start = components(pd.concat([copies, _chained(kept), joined[["left", "right"]]]), len(records))
        # A rule joins whole clusters whatever else they hold, unless that would break a label or another rule.
        start = agglomerate(start, scored[scored["rule"] == 1], _certain, CUT, constraints.forbidden)
        links = scored[["left", "right", "probability"]][(kept[scored["left"]] < 0) | (kept[scored["right"]] < 0)]
        return agglomerate(start, links, affinity, cut, constraints.forbidden)

    def with_labels(cluster: np.ndarray, cut: float) -> np.ndarray:
        """A labelled match joins its records' whole clusters. Where that is barred, those are formed anew around it."""
        if len(matches):
            cluster = agglomerate(cluster, matches, _certain, CUT, constraints.forbidden)
        ends = cluster[matches[["left", "right"]].to_numpy()]
        barred = np.isin(cluster, ends[ends[:, 0] != ends[:, 1]])
        return linked(np.where(barred, -1, cluster), matches, cut) if barred.any() else cluster

    for cut in [spec.cut or previous_cut or CUT, *(HIGHER_CUTS if spec.precision and not previous_cut else ())]:
        cluster = with_labels(unjoined := linked(settled, matches[:0], cut), cut)
        implied, precision = estimated_precision(cluster, scored, partial(probability, unjoined))
        if precision >= (spec.precision or 0):
            break

    together = cluster[scored["left"]] == cluster[scored["right"]]
    chosen, correct = scored[together], implied * precision
    described = described_matches(records, records, chosen, reasons, cut, "; joined through other records")
    pairs, missed = chosen[["left", "right"]].reset_index(drop=True), float(scored["probability"][~together].sum())
    return Resolution(described, pairs, cluster, cut, "many-to-many", implied, correct, correct + missed)


def _certain(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.ones(len(left))


def _chained(cluster: np.ndarray) -> pd.DataFrame:
    """Return pairs that link each record to the first of its cluster. A record in cluster -1 is left out."""
    members = np.flatnonzero(cluster >= 0)
    first = np.zeros(cluster.max(initial=0) + 1, np.int64)
    first[cluster[members[::-1]]] = members[::-1]
    later = members[first[cluster[members]] != members]
    return pd.DataFrame({"left": first[cluster[later]], "right": later})
