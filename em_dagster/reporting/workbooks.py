"""Pairs to answer in a spreadsheet: a run's questions, and an audit's sample."""

from __future__ import annotations

from pathlib import Path
from typing import IO

import pandas as pd

from em_dagster.evaluation.audit import Sample
from em_dagster.reporting.cards import Pair, side_by_side
from em_dagster.reporting.review import Review
from em_dagster.resolving.matches import by_id

SHEET_LABELS = 1_000_000  # the most labels that the workbook repeats; a sheet has 1,048,576 rows
SIDES = ["left", "right"]


def review_table(shown: Review) -> pd.DataFrame:
    """Return the questions with an empty label, followed by the job's earlier labels."""
    rows = [
        _row(card.pair) | {"reviewed": 1, "correction": 0, "probability": round(card.probability, 3)}
        for card in shown.questions
    ]
    known = shown.known.to_dict("records") if len(shown.known) <= SHEET_LABELS else []
    return pd.DataFrame([*rows, *known], columns=[*shown.known.columns, "probability", *SIDES])


def audit_table(sample: Sample, size: int, facing: dict[str, str]) -> pd.DataFrame:
    """Return the sample's first pairs with an empty label. It has no probability, which would sway the answers."""
    sides, pairs = (sample.left, sample.left if sample.other is None else sample.other), sample.pairs[:size]
    columns = [*by_id(*sides, pairs[:0]), "label", *SIDES]
    return pd.DataFrame(map(_row, side_by_side(*sides, pairs, facing)), columns=columns)


def _row(pair: Pair) -> dict[str, object]:
    return {**pair.ids, "label": None, **{side: pair.text(side) for side in SIDES}}


def write_workbook(table: pd.DataFrame, name: str, file: Path | IO[bytes]) -> None:
    """Write a table whose last two columns are the records. No cell is a formula or a link."""
    options, last = {"strings_to_formulas": False, "strings_to_urls": False}, len(table.columns) - 1
    with pd.ExcelWriter(file, "xlsxwriter", engine_kwargs={"options": options}) as writer:
        table.to_excel(writer, sheet_name=name, index=False, freeze_panes=(1, 0))
        wrapped = writer.book.add_format({"text_wrap": True, "valign": "top"})
        writer.sheets[name].set_column(0, last - 2, 13, wrapped)
        writer.sheets[name].set_column(last - 1, last, 60, wrapped)
