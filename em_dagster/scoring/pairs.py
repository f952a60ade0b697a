"""Small steps on tables of pairs, which every way of scoring shares."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from em_dagster.blocking.search import pair_indices, pair_keys, union
from em_dagster.reading.entities import EntitySet
from em_dagster.scoring.self_training import SelfTrained

CONFIDENT, SETTLED = 0.5, 0.99
NO_PAIRS = pd.DataFrame({"left": [], "right": []}, dtype=np.int32)


@dataclass(frozen=True)
class Round:
    """`ranked` has left, right and probability, and `evidence` a row for each of its rows."""

    ranked: pd.DataFrame
    evidence: pd.DataFrame
    model: SelfTrained
    columns: pd.DataFrame


def labels_of(pairs: pd.DataFrame, labels: pd.DataFrame) -> np.ndarray:
    """Each pair's label: 1 for a match, 0 for a non-match, NaN if it is unlabelled."""
    if not len(labels):
        return np.full(len(pairs), np.nan)
    known = pd.Series(labels["label"].to_numpy(float), pair_keys(*pair_indices(labels)))
    return known.reindex(pair_keys(*pair_indices(pairs))).to_numpy()


def confident(ranked: pd.DataFrame) -> pd.DataFrame:
    """The likely pairs, one for each entity."""
    likely = ranked[ranked["probability"] > CONFIDENT].sort_values("probability", ascending=False, kind="stable")
    return likely.drop_duplicates("left").drop_duplicates("right").sort_index()


def of_one_kind(pairs: pd.DataFrame, left: EntitySet, right: EntitySet) -> pd.DataFrame:
    """Entities outside the job's type are aligned too, as neighbours, but only with each other."""
    return pairs[left.wanted[pairs["left"]] == right.wanted[pairs["right"]]].reset_index(drop=True)


def with_pairs(ranked: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    """The ranked pairs and more, those at probability 0."""
    return (
        union(pair_indices(ranked), pair_indices(more))
        .merge(ranked[["left", "right", "probability"]], how="left")
        .fillna(0.0)
    )


def with_labels(ranked: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """The ranked pairs and the labelled ones, those at probability 1 or 0."""
    ranked = with_pairs(ranked, labels)
    known = labels_of(ranked, labels)
    return ranked.assign(probability=np.where(np.isnan(known), ranked["probability"], known))
