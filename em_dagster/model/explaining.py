"""Explaining the score of any two records of a job, whether or not blocking made them a candidate."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from em_dagster.core.errors import InputError
from em_dagster.core.strings import found_in
from em_dagster.graphs.conflicts import qualified
from em_dagster.graphs.neighbours import NO_NEIGHBOURS
from em_dagster.graphs.rounds import GraphMatcher
from em_dagster.model.parts import Compared, LazyModel
from em_dagster.reading.entities import EntitySet
from em_dagster.resolving.matches import is_matched
from em_dagster.scoring.competition import limits
from em_dagster.scoring.explanation import Explanation, cause_of_rest, findings, grouped_weights, remark_on
from em_dagster.text.terms import terms_of, terms_within


def explain(parts: LazyModel, left_id: str, right_id: str) -> Explanation:
    """Return the weights that add up to two records' match probability, and whether the job matched them."""
    a, b = position_of(parts.sides[0], left_id), position_of(parts.sides[1], right_id)
    if parts.within and a == b:
        raise InputError(f"'{left_id}' and '{right_id}' are one record. Give two.")
    return explain_at(parts, a, b, str(left_id), str(right_id))


def explain_at(parts: LazyModel, a: int, b: int, left_id: str, right_id: str) -> Explanation:
    """Explain the records at these positions."""
    (left, right), model = parts.sides, parts.serving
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
    rest, trees = logit(probability) - weights.sum(), bool(model.scorer.boosted and len(found))
    label, rule, verdict = found[["label", "rule", "verdict"]].iloc[0] if len(found) else (np.nan, decided, 0)
    if cause := cause_of_rest(probability, rest, label, rule, verdict, trees, parts.within):
        rows.append((cause[0], "", "", cause[1], rest))
    outcome = parts.part("outcome")
    matched = is_matched(pair, outcome.matches, outcome.groups, parts.within)[0]
    table = pd.DataFrame(rows, columns=["evidence", "left", "right", "finding", "weight"])
    remark = remark_on(bool(matched), probability > model.cut, bool(len(found)), parts.within)
    if not (left.wanted[a] and right.wanted[b]):
        remark = "The job matches only entities of its type."
    return Explanation(left_id, right_id, float(probability), bool(matched), table, remark)


def position_of(records: EntitySet, key: str) -> int:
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
    if not parts.serving.fields.graphs:
        return pd.concat([compared.evidence, *more], axis=1).reindex(columns=names)
    (left, right), ranked = parts.graphs, parts.run.scored.sort_values(["left", "right"])
    terms = terms_within(left) if parts.within else terms_of(left, right)
    matcher = GraphMatcher(left, right, terms, None, compared.typed, "one-to-one")
    more.append(matcher.anchored_evidence(ranked, matcher.anchored(ranked), pair))
    evidence = pd.concat([compared.evidence, *more], axis=1)
    return qualified(evidence, parts.serving.aligned, left if parts.within else None).reindex(columns=names)


def _unsearched(parts: LazyModel, pair: pd.DataFrame, log_odds: float, decided: float) -> float:
    """Return the probability of a pair that was no candidate. It gets only what its records' candidates leave over."""
    if not np.isnan(decided):
        return decided
    scored, free = parts.run.scored, 1.0
    for side, has_one in zip(("left", "right"), limits(parts.serving.cardinality), strict=True):
        free *= max(1 - scored["probability"][scored[side] == pair[side][0]].sum(), 1e-9) if has_one else 1
    return float(expit(log_odds + np.log(free)))


def _shown(record: EntitySet, parts: dict[str, list[str]], kind: str) -> str:
    """Return the cells that a field was read from. A part of a name shows its own column, if it has one."""
    own = parts.get(kind.removesuffix("_name").removeprefix("name_")) or parts.get("value")
    names = own or [name for part, names in parts.items() if part != "context" for name in names]
    cells = record.attributes
    return " ".join(value for name in names for value in cells["value"][cells["column"] == name])
