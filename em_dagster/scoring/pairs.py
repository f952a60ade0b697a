"""Small operations on tables of pairs, shared by every way of scoring."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from em_dagster.blocking.search import pair_indices, pair_keys, union
from em_dagster.core.arrays import positions_in
from em_dagster.reading.entities import EntitySet
from em_dagster.scoring.self_training import SelfTrained

CONFIDENT, SETTLED = 0.5, 0.99  # the probabilities above which a pair is likely, and is no longer in doubt
NO_PAIRS = pd.DataFrame({"left": [], "right": []}, dtype=np.int32)


@dataclass(frozen=True)
class Round:
    """The result of one round of scoring. `ranked` has left, right and probability, row for row with `evidence`."""

    ranked: pd.DataFrame
    evidence: pd.DataFrame
    model: SelfTrained
    columns: pd.DataFrame
    log_odds: np.ndarray

    @classmethod
    def of(
        cls, pairs: pd.DataFrame, evidence: pd.DataFrame, model: SelfTrained, columns: pd.DataFrame, known: np.ndarray
    ) -> Round:
        """Score the pairs by the model. `known` has each one's label or NaN."""
        log_odds = model.linear.log_odds(evidence)
        probability = model.probability(pairs, log_odds, known, model.bulk_cardinality)
        return cls(pairs.assign(probability=probability), evidence, model, columns, log_odds)


def both_ways(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs of one set of records, followed by each with its ends swapped."""
    return pd.concat([pairs, pairs.rename(columns={"left": "right", "right": "left"})])


def labels_of(pairs: pd.DataFrame, labels: pd.DataFrame) -> np.ndarray:
    """Return each pair's label: 1 for a match, 0 for a non-match, NaN if unlabelled."""
    if not len(labels):
        return np.full(len(pairs), np.nan)
    known = pd.Series(labels["label"].to_numpy(float), pair_keys(*pair_indices(labels)))
    return known.reindex(pair_keys(*pair_indices(pairs))).to_numpy()


def labelled_rows(pairs: pd.DataFrame, labels: pd.DataFrame) -> np.ndarray:
    """Return the rows of the pairs that have a label. It is quick where those are few among millions."""
    rows = np.flatnonzero(np.isin(pairs["left"], labels["left"]))
    return rows[~np.isnan(labels_of(pairs.iloc[rows], labels))]


def with_competitors(pairs: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    """Return these rows, and those of the pairs that share an entity with one of them."""
    left, right = pair_indices(pairs)
    return np.flatnonzero(np.isin(left, left[rows]) | np.isin(right, right[rows]))


def confident(ranked: pd.DataFrame) -> pd.DataFrame:
    """Return the likely pairs, keeping at most one for each entity: its likeliest."""
    likely = ranked[ranked["probability"] > CONFIDENT].sort_values("probability", ascending=False, kind="stable")
    return likely.drop_duplicates("left").drop_duplicates("right").sort_index()


def of_one_kind(pairs: pd.DataFrame, left: EntitySet, right: EntitySet) -> pd.DataFrame:
    """Keep the pairs with both entities inside the job's type, or both outside: those are aligned as neighbours.

    An ontology's property is only paired with another.
    """
    a, b = (side.wanted + 2 * np.asarray(side.records.get("property", 0)) for side in (left, right))
    return pairs[a[pairs["left"]] == b[pairs["right"]]].reset_index(drop=True)


def with_pairs(ranked: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    """Return the ranked pairs together with `more`. A pair that is new gets probability 0."""
    pairs = union(pair_indices(ranked), pair_indices(more))
    probability = np.zeros(len(pairs))
    probability[positions_in(*(pair_keys(*pair_indices(each)) for each in (pairs, ranked)))] = ranked["probability"]
    return pairs.assign(probability=probability)


def with_labels(ranked: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """Return the ranked pairs together with the labelled ones, whose probability is set to their label."""
    ranked = with_pairs(ranked, labels)
    known = labels_of(ranked, labels)
    return ranked.assign(probability=np.where(np.isnan(known), ranked["probability"], known))
