"""Choosing a match job's matches, and listing matches, candidates and labels by record id."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from em_dagster.blocking.search import pair_indices, pair_keys
from em_dagster.config.matching import Threshold
from em_dagster.config.settings import Cardinality
from em_dagster.core.arrays import positions_in, starts_of
from em_dagster.core.compiled import in_threads
from em_dagster.core.matrices import incidence
from em_dagster.core.strings import arrow, column_of, joined_with
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import FLAGS, Labels
from em_dagster.resolving.assignment import assign, best_threshold, pooled, threshold_for_precision
from em_dagster.resolving.reasons import Reasons
from em_dagster.scoring.cardinality import cardinality_of_labels
from em_dagster.scoring.competition import looser, places
from em_dagster.scoring.duplicates import SURE
from em_dagster.scoring.scorer import Training


@dataclass(frozen=True)
class Resolution:
    """A job's final matches and clusters, with the model's estimate of their quality.

    `matches` has them by id and `pairs` by position. `groups` has the cluster of each left record and then of each
    right. `found` counts the pairs that the user gets: in a dedupe job, all that the clusters imply. By the
    probabilities, `right` of them are true, and `expected` true pairs are among them and the other candidates.
    """

    matches: pd.DataFrame
    pairs: pd.DataFrame
    groups: np.ndarray
    cut: float
    cardinality: Cardinality
    found: int
    right: float
    expected: float


def resolve(
    previous_cut: float | None,
    spec: Threshold,
    left: EntitySet,
    right: EntitySet,
    cardinality: Cardinality,
    scored: pd.DataFrame,
    reasons: Reasons,
) -> Resolution:
    """Choose the threshold, and the best set of pairs above it that the cardinality allows.

    A reused model keeps its `previous_cut`, or new records would tip pairs that they have nothing to do with.
    """
    wanted = scored[left.wanted[scored["left"]] & right.wanted[scored["right"]]]
    probability = wanted["probability"].to_numpy()
    cut = spec.cut or threshold_for_precision(
        probability[wanted["label"].isna()], spec.precision, previous_cut or best_threshold(probability)
    )
    if not (left.is_graph or right.is_graph or spec.cut or spec.precision):  # equal values make only records alike
        probability = pooled(wanted, left.records["content"].to_numpy(), right.records["content"].to_numpy())
    above = wanted[probability > cut]
    # Two pairs of one record are both sure only if the scorer found their other records to be duplicates.
    chosen = above[assign(above, probability[probability > cut] - cut, cardinality) | (above["probability"] > SURE)]
    cardinality = looser(cardinality, cardinality_of_labels(chosen))
    matches = described_matches(left, right, chosen, reasons, cut, "; an identical record would do as well")
    (a, b), size = pair_indices(chosen), len(left) + len(right)
    groups = connected_components(incidence(a, b + len(left), (size, size)), directed=False)[1]
    pairs = chosen[["left", "right"]].reset_index(drop=True)
    sums = (float(each["probability"].sum()) for each in (chosen, wanted))
    return Resolution(matches, pairs, groups, cut, cardinality, len(pairs), *sums)


def is_matched(pairs: pd.DataFrame, matches: pd.DataFrame, groups: np.ndarray, within: bool) -> np.ndarray:
    """Return which pairs are in a result: in one of a dedupe job's `groups`, or among a match job's `matches`."""
    a, b = pair_indices(pairs)
    if within:
        return groups[a] == groups[b]
    return positions_in(np.sort(pair_keys(*pair_indices(matches))), pair_keys(a, b)) >= 0


def described_matches(
    left: EntitySet,
    right: EntitySet,
    chosen: pd.DataFrame,
    reasons: Reasons,
    cut: float,
    remark: str,
) -> pd.DataFrame:
    """Return the rows of matches.csv: the chosen pairs by id, with their probability, who decided, and why.

    The `remark` ends the reason of a pair that is chosen although it is not above the `cut`.
    """
    order = np.argsort(pair_keys(left.id_order[chosen["left"]], right.id_order[chosen["right"]]))
    chosen = chosen.iloc[order]
    labelled, ruled, judged = (
        each.to_numpy() for each in (chosen["label"] == 1, chosen["rule"] == 1, chosen["verdict"] > 0)
    )
    decider = np.select([labelled, ruled, judged], [0, 1, 2], 3)
    opening = arrow(["labelled a match; ", "joined by must_match; ", "", ""]).take(decider)
    closing = arrow(["", remark, "; chosen by the judge"]).take(np.where(judged, 2, chosen["probability"] <= cut))
    named = by_id(left, right, chosen)
    matches = named[["left_id", "right_id"]].assign(
        probability=chosen["probability"].to_numpy(),
        decided_by=column_of(arrow(["label", "rule", "judge", "model"]).take(decider)),
        reason=column_of(joined_with("", opening, arrow(reasons(chosen)), closing)),
        **named.drop(columns=["left_id", "right_id"]),
    )
    for side, entities, at in zip(("left", "right"), (left, right), pair_indices(chosen), strict=True):
        if entities.records["row"].any():
            matches[f"{side}_row"] = entities.records["row"].to_numpy()[at]
    return matches


def ranking(left: EntitySet, right: EntitySet, training: Training, scored: pd.DataFrame) -> pd.DataFrame:
    """Return every candidate as left_id, right_id, rank, probability and evidence. Ties share the better rank."""
    rows = np.flatnonzero(left.wanted[scored["left"]] & right.wanted[scored["right"]])
    (a, b), probability = pair_indices(scored), scored["probability"].to_numpy()
    rows = rows[np.argsort(pair_keys(left.id_order[a[rows]], right.id_order[b[rows]]))]
    owner = left.id_order[a[rows]]
    first = starts_of(np.bincount(owner))[owner]
    rows[first + places(owner, probability[rows])] = rows.copy()
    at, probability = np.arange(len(rows)), probability[rows]
    rank = np.maximum.accumulate(at * ((at == first) | (np.diff(probability, prepend=np.nan) != 0))) - first + 1
    named = dict(by_id(left, right, pd.DataFrame({"left": a[rows], "right": b[rows]})).items())
    leading = {name: named.pop(name) for name in ("left_id", "right_id")} | {"rank": rank, "probability": probability}
    evidence = in_threads(lambda name: (name, training.evidence[name].to_numpy()[rows]), training.evidence)
    return pd.DataFrame(leading | named | dict(evidence), copy=False)


def by_id(left: EntitySet, right: EntitySet, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs as left_id and right_id and, with several sources, left_source and right_source."""
    sides = {"left": left.records, "right": right.records}
    named = {
        f"{side}_{name}": column_of(records[name].array.take(pairs[side].to_numpy()))
        for name in ("id", "source")[: 1 + left.has_several_sources]
        for side, records in sides.items()
    }
    return pd.DataFrame(named, copy=False)


def labels_by_id(left: EntitySet, right: EntitySet, labels: Labels) -> pd.DataFrame:
    """Return the labels as a label file would have them, including those whose ids name no record."""
    pairs = labels.pairs
    known = (
        by_id(left, right, pairs)
        .astype(object)
        .assign(label=pairs["label"].to_numpy(), **{flag: pairs[flag].to_numpy(int) for flag in FLAGS})
    )
    return (
        pd.concat([known, labels.unknown.reindex(columns=known.columns, fill_value="")])
        if len(labels.unknown)
        else known
    )
