"""Reporting each column's inferred type and weight, and warnings about a doubtful result."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.comparing.fitted import Fields
from em_dagster.evaluation.metrics import Metrics
from em_dagster.fields.base import Field
from em_dagster.fields.tables import Column
from em_dagster.reading.entities import EntitySet
from em_dagster.reporting.workbooks import SHEET_LABELS
from em_dagster.scoring.scorer import Scorer

GRAPH_ENTITIES = "graph entities"
COLUMNS = ["side", "column", "type", "field", "role", "weight_if_same", "weight_if_different", "note"]
UNUSED = ("", "noise", 0.0, 0.0, "matches are not seen to agree on it")
GIANT_SHARE, GIANT_SIZE = 0.2, 50  # the share of all records, and the size, from which one cluster is suspect
SHAKY = 0.85  # the estimated precision or recall below which a fit is called poorly determined
FEW_MATCHES = 10  # with fewer, the weights are mostly the types' priors


def field_table(fields: Fields, scorer: Scorer, *sides: EntitySet) -> pd.DataFrame:
    """Return the rows of fields.csv: one for each column and each field that it is a part of."""
    schema, weights, rows = fields.schema, scorer.weights, []
    for column in schema.columns:
        side = ("left", "right")[column.side] if len(sides) > 1 else ""
        own = [at for at, field in enumerate(schema.fields) if _feeds(column, field)]
        # A name with no middle part, or a title with no colour in it, makes a field that no pair has.
        for at in [at for at in own if at == own[0] or np.isfinite(weights.typical[at, 0])]:
            field = schema.fields[at]
            used = field.name, field.role, *weights.typical[at], ""
            rows.append((side, column.name, column.type, *(used if weights.used[at] else UNUSED)))
        if not own:
            wording = (column.worded or fields.graphs) and not column.noise and fields.weighs_wording
            lone = "no column of the other side holds the same" if len(sides) > 1 else "it is no part of a field"
            note = column.noise or ("its words count as wording" if wording else lone)
            use = ("wording", "shared", np.nan, np.nan) if wording else ("", "noise", 0.0, 0.0)
            rows.append((side, column.name, column.type, *use, note))
    return pd.DataFrame(rows, columns=COLUMNS).astype({"weight_if_same": float, "weight_if_different": float})


def _feeds(column: Column, field: Field) -> bool:
    """Return whether the field is read from this column."""
    parts = (field.left, field.right)[column.side]
    if (own := field.type.removesuffix("_name").removeprefix("name_")) in parts:  # a name's part with its own column
        return column.name in parts[own]
    derived = field.type in ("given_name", "middle_name", "family_name", "name_suffix")
    return any(
        column.name in names for part, names in parts.items() if part != "context" and (part == "full" or not derived)
    )


def field_figures(fields: Fields, table: pd.DataFrame) -> Metrics:
    """Return the subject, the used fields and the noise columns of the field table, for the summary."""
    used = table[(table["role"] != "noise") & (table["field"] != "wording")]
    described = [
        {"field": name, "columns": list(dict.fromkeys(rows["column"])), "type": field.type, "role": field.role}
        | {key: None if np.isnan(value := rows[key].iloc[0]) else float(value) for key in COLUMNS[5:7]}
        for field in fields.schema.fields
        for name, rows in used.groupby("field")
        if name == field.name
    ]
    noise = list(dict.fromkeys(table["column"][table["role"] == "noise"]))
    return {
        "subject": GRAPH_ENTITIES if fields.graphs else fields.schema.subject,
        "fields": described,
        "noise": noise,
    }


def warnings(metrics: Metrics) -> list[str]:
    """Return warnings about the result. Each says what is amiss, and what to try."""
    counts, estimated, found = metrics["counts"], metrics["estimated"], []
    records = counts.get("records") or min(counts.get("left", 0), counts.get("right", 0))
    if not counts["matches"] and records > ("records" in counts):
        found.append(
            "No match was found. If there should be some, check in fields.csv what each column was taken for, ask why "
            "with explain on a pair that you know, or give a few such pairs as labels."
        )
    if (largest := counts.get("largest_cluster", 0)) >= max(GIANT_SIZE, GIANT_SHARE * records):
        found.append(
            f"One cluster has {largest:,} of the {records:,} records. If they are not one thing, look for a "
            "placeholder that they share, give the column that tells them apart the role identity, or raise the cut."
        )
    if counts["labels"] + counts["unknown_labels"] > SHEET_LABELS:
        found.append(
            "The labels do not fit in review.xlsx. Add its answers to them, and do not give it in their place."
        )
    lone = len(metrics["fields"]) == 1 and "records" in counts and metrics["subject"] != GRAPH_ENTITIES
    if counts["matches"] and (lone or min(estimated["precision"], estimated["recall"] or 0) < SHAKY):
        cause = "one column cannot show how alike duplicates are" if lone else "many pairs are near even odds"
        found.append(
            f"The fit is poorly determined: {cause}. Answer some questions in em-dagster review, or in review.xlsx."
        )
    elif 0 < counts["matches"] < FEW_MATCHES and not counts["labels"]:
        found.append("So few matches teach the model little, and the probabilities rest on its priors. Check them all.")
    return found
