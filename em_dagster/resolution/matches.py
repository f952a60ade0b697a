"""The final ranking and the matches, by id."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from em_dagster.candidates.search import ends
from em_dagster.entities import EntitySet
from em_dagster.job import Cardinality
from em_dagster.resolution.assignment import assign, best_cut, pooled
from em_dagster.resolution.reasons import reasons
from em_dagster.scoring.scorer import Training
from em_dagster.text.terms import Terms


@dataclass(frozen=True)
class Resolution:
    """`expected` is the number of true pairs among the candidates, by the probabilities."""

    matches: pd.DataFrame
    cut: float
    cardinality: Cardinality
    expected: float


def resolve(left: EntitySet, right: EntitySet, terms: Terms, training: Training, scored: pd.DataFrame) -> Resolution:
    wanted = scored[left.wanted[scored["left"]] & right.wanted[scored["right"]]]
    cut, cardinality = best_cut(wanted["probability"].to_numpy()), training.scorer.cardinality
    belief = wanted["probability"].to_numpy()
    if not left.is_graph and not right.is_graph:  # in a graph, equal values do not make two entities alike
        belief = pooled(wanted, left.records["content"].to_numpy(), right.records["content"].to_numpy())
    above = wanted[belief > cut]
    chosen = above[assign(above, belief[belief > cut] - cut, cardinality)]
    remark = np.where(chosen["probability"] > cut, "", "; an identical record would do as well")
    remark = np.where(chosen["verdict"] > 0, "; chosen by the judge", remark)
    decided_by = np.select([chosen["told"] == 1, chosen["verdict"] > 0], ["label", "judge"], "model")
    matches = _by_id(left, right, chosen).assign(
        probability=chosen["probability"].to_numpy(),
        decided_by=decided_by.astype(object),
        reason=reasons(left, right, terms, training.columns, chosen, scored) + remark.astype(object),
    )
    for side, entities, at in zip(("left", "right"), (left, right), ends(chosen), strict=True):
        if entities.records["row"].any():
            matches[f"{side}_row"] = entities.records["row"].to_numpy()[at]
    matches = matches.sort_values(["left_id", "right_id"], ignore_index=True)
    return Resolution(matches, cut, cardinality, float(wanted["probability"].sum()))


def ranking(left: EntitySet, right: EntitySet, training: Training, scored: pd.DataFrame) -> pd.DataFrame:
    """left_id, right_id, rank and probability, then the evidence. Equal probabilities share the better rank."""
    table = _by_id(left, right, scored).assign(rank=0, probability=scored["probability"].to_numpy())
    table = pd.concat([table, training.evidence], axis=1)[left.wanted[scored["left"]] & right.wanted[scored["right"]]]
    table["rank"] = table.groupby("left_id")["probability"].rank(method="min", ascending=False).astype("int64")
    return table.sort_values(["left_id", "rank", "right_id"], ignore_index=True)


def _by_id(left: EntitySet, right: EntitySet, pairs: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"left_id": left.ids[pairs["left"]], "right_id": right.ids[pairs["right"]]}, dtype=object)
