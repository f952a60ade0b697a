"""Explaining the score of any two records of a job, whether or not blocking made them a candidate."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from em_dagster.core.errors import InputError
from em_dagster.core.strings import found_in
from em_dagster.graphs.neighbours import NO_NEIGHBOURS
from em_dagster.graphs.rounds import GraphMatcher
from em_dagster.model.parts import Compared, LazyModel
from em_dagster.reading.entities import EntitySet
from em_dagster.scoring.competition import limits
from em_dagster.scoring.explanation import Explanation, findings, grouped_weights
from em_dagster.text.terms import terms_of


def explain(parts: LazyModel, left_id: str, right_id: str) -> Explanation:
    """Return the weights that add up to two records' match probability, and whether the job matched them."""
    (left, right), model = parts.sides, parts.serving
    a, b = _position(left, left_id), _position(right, right_id)
    if parts.within and a == b:
        raise InputError(f"'{left_id}' and '{right_id}' are one record. Give two.")
    records = left.take(np.array([a])), right.take(np.array([b]))
    compared = Compared(parts, *(records[::-1] if parts.within and a > b else records), *np.zeros((2, 1), int))
    pair = pd.DataFrame([sorted([a, b]) if parts.within else [a, b]], columns=["left", "right"])
    scored = parts.run.scored
    found = scored[(scored["left"] == pair["left"][0]) & (scored["right"] == pair["right"][0])]
    evidence = (
        parts.part("training").evidence.loc[found.index]
        if len(found) and model.fields.graphs
        else _evidence(parts, compared, pair)
    )

    fields = model.fields.schema.fields
    weights = grouped_weights(model.scorer.base.linear, fields, evidence, NO_NEIGHBOURS).iloc[0]
    words, columns = (
        findings(fields, compared.typed.comparer(compared.pairs)[0]),
        {field.name: field for field in fields},
    )
    rows = []
    for name, weight in weights.items():
        sides = (columns[name].left, columns[name].right) if name in columns else ({}, {})
        values = [
            _shown(record, own, columns[name].type if own else "") for record, own in zip(records, sides, strict=True)
        ]
        if abs(weight) > 1e-9 or any(values) != all(values):
            rows.append((name, *values, words[name], weight))

    decided = compared.rules.decided(compared.pairs)[0]
    probability = found["probability"].iloc[0] if len(found) else _unsearched(parts, pair, weights.sum(), decided)
    if cause := _cause(parts, found, decided, logit(probability) - weights.sum(), probability, weights.sum()):
        rows.append((cause[0], "", "", cause[1], logit(probability) - weights.sum()))
    groups = parts.part("outcome").groups
    matched = groups[a] == groups[b] if parts.within else len(parts.part("outcome").matches.merge(pair)) > 0
    table = pd.DataFrame(rows, columns=["evidence", "left", "right", "finding", "weight"])
    remark = _remark(bool(matched), probability > model.cut, bool(len(found)), parts.within)
    return Explanation(str(left_id), str(right_id), float(probability), bool(matched), table, remark)


def _position(records: EntitySet, key: str) -> int:
    """Return the position of the record with this id. Where several sources have an id, it is written SOURCE:ID."""
    places = np.flatnonzero(records.records["id"] == str(key))
    if len(places) == 1:
        return int(places[0])
    if (place := found_in([str(key)], records.shown_ids)[0]) >= 0:
        return int(place)
    if len(places):
        raise InputError(
            f"Several sources have the id '{key}'. Give one of {', '.join(records.shown_ids.take(places).to_pylist())}."
        )
    raise InputError(f"{records.source} has no record with the id '{key}'. Give an id as clusters.csv has it.")


def _evidence(parts: LazyModel, compared: Compared, pair: pd.DataFrame) -> pd.DataFrame:
    names, more = parts.serving.evidence, []
    if "meaning" in names:
        more.append(parts.dense.evidence(pair))
    if "facts" in names and (right := parts.run.right) is not None:
        left = parts.run.left
        matcher = GraphMatcher(left, right, terms_of(left, right), None, compared.typed, "one-to-one")
        more.append(matcher.anchored(parts.run.scored).evidence(pair))
    return pd.concat([compared.evidence, *more], axis=1).reindex(columns=names)


def _unsearched(parts: LazyModel, pair: pd.DataFrame, log_odds: float, decided: float) -> float:
    """Return the probability of a pair that was no candidate. It gets only what its records' candidates leave over."""
    if not np.isnan(decided):
        return decided
    scored, free = parts.run.scored, 1.0
    for side, has_one in zip(("left", "right"), limits(parts.serving.cardinality), strict=True):
        free *= max(1 - scored["probability"][scored[side] == pair[side][0]].sum(), 1e-9) if has_one else 1
    return float(expit(log_odds + np.log(free)))


def _cause(
    parts: LazyModel, found: pd.DataFrame, decided: float, rest: float, probability: float, log_odds: float
) -> tuple[str, str] | None:
    """Return the name and description of whatever separates the sum of the weights from the probability, or None."""
    if found["label"].notna().any():
        return "label", f"labelled {'a match' if probability else 'no match'}"
    if found["rule"].notna().any() or not np.isnan(decided):
        return "rule", f"a rule of the job {'joins' if probability else 'bars'} them"
    if found["verdict"].any():
        return "judge", "the judge's verdict, and the records' other candidates"
    if parts.serving.scorer.boosted and len(found):
        return "labels", "what the trees learned from the labels and the other candidates"
    if parts.within or abs(rest) < 1e-3:
        return None
    return (
        "competition",
        "other records fit better" if rest < 0 else "most records have a partner, and no other fits as well",
    )


def _remark(matched: bool, likely: bool, searched: bool, within: bool) -> str:
    """Return a sentence on why the decision and the probability disagree, or an empty one."""
    if matched and not likely:
        return "They were joined through other records." if within else "An identical record would do as well."
    if likely and not matched:
        lost = "Their clusters differ too much as a whole." if within else "Another pair was chosen."
        return lost if searched else "Search did not pair them."
    return ""


def _shown(record: EntitySet, parts: dict[str, list[str]], kind: str) -> str:
    """Return the cells that a field was read from. A part of a name shows its own column, if it has one."""
    own = parts.get(kind.removesuffix("_name").removeprefix("name_")) or parts.get("value")
    names = own or [name for part, names in parts.items() if part != "context" for name in names]
    cells = record.attributes
    return " ".join(value for name in names for value in cells["value"][cells["column"] == name])
