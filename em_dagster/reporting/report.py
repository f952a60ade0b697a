"""report.html: one page with no script and no link to the network."""

from __future__ import annotations

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader

from em_dagster.entities import EntitySet
from em_dagster.evaluation.metrics import Metrics, flat_numbers
from em_dagster.reporting.summary import summary

SHOWN = 30  # rows in each list
FIELDS, CHARACTERS = 12, 200  # of a record that are shown
BINS = 20
DOUBT = (0.1, 0.9)  # probabilities between which a pair is worth a look


def report_html(
    left: EntitySet,
    right: EntitySet,
    matches: pd.DataFrame,
    candidates: pd.DataFrame,
    columns: pd.DataFrame,
    relations: pd.DataFrame,
    metrics: Metrics,
) -> str:
    ranked = candidates[["left_id", "right_id", "probability"]]
    doubtful = ranked[ranked["probability"].between(*DOUBT)]
    doubtful = doubtful.loc[(doubtful["probability"] - metrics["cut"]).abs().nsmallest(SHOWN).index]
    doubtful = doubtful.merge(matches[["left_id", "right_id", "reason"]], how="left").fillna({"reason": ""})
    sample = matches.iloc[:: len(matches) // SHOWN + 1]
    best = np.histogram(candidates["probability"][candidates["rank"] == 1], BINS, (0, 1))[0]
    template = Environment(loader=PackageLoader("em_dagster.reporting", "."), autoescape=True).get_template(
        "report.html"
    )
    return template.render(
        left=left.source,
        right=right.source,
        summary=summary(metrics).splitlines(),
        cut=metrics["cut"],
        histogram=list(zip(best, np.sqrt(best / max(best.max(), 1)), strict=True)),
        doubtful=_side_by_side(left, right, doubtful),
        matches=_side_by_side(left, right, sample),
        columns=columns.to_dict("records"),
        relations=relations.head(SHOWN).to_dict("records"),
        figures=flat_numbers(metrics),
    )


def _side_by_side(left: EntitySet, right: EntitySet, pairs: pd.DataFrame) -> list[dict[str, object]]:
    shown = pairs.assign(left=_fields(left, pairs["left_id"]), right=_fields(right, pairs["right_id"]))
    return list(shown.to_dict("records"))


def _fields(entities: EntitySet, ids: pd.Series) -> list[list[tuple[str, str]]]:
    positions = pd.Index(entities.ids).get_indexer(ids)
    cells = entities.attributes[entities.attributes["entity"].isin(positions)].groupby("entity").head(FIELDS)
    fields: dict[int, list[tuple[str, str]]] = {position: [] for position in positions}
    for entity, column, value in cells[["entity", "column", "value"]].itertuples(index=False):
        fields[entity].append((column, value[:CHARACTERS]))
    return [fields[position] for position in positions]
