"""The review list: the pairs most worth labelling by hand, and what is shown of each."""

from __future__ import annotations

import difflib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.blocking.search import pair_indices, pair_keys
from em_dagster.comparing.fitted import Fields
from em_dagster.core.arrays import positions_in
from em_dagster.graphs.neighbours import NO_NEIGHBOURS
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.resolving.matches import Resolution, by_id, labels_by_id
from em_dagster.scoring.explanation import grouped_weights
from em_dagster.scoring.scorer import Training

REVIEWED, SAMPLED = 200, 12  # doubtful pairs, and sure matches, that are shown
WORTH_ASKING = 0.02  # a hard case's pair is listed only if its probability is this far from 0 and from 1
FIELDS, CHARACTERS = 20, 300  # of a record, and of a value, that are shown
BARS = 8
SHEET_LABELS = 1_000_000  # the most labels that the workbook repeats; a sheet has 1,048,576 rows
Card = dict[str, Any]


@dataclass(frozen=True)
class Review:
    """Cards for the doubtful pairs and a sample of matches. `known` has the labels, so a saved review replaces them."""

    doubtful: list[Card]
    sample: list[Card]
    known: pd.DataFrame


def most_informative(scored: pd.DataFrame, hard: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs nearest to even odds, each record once: one answer usually settles its competitors too."""
    doubt = np.minimum(scored["probability"], 1 - scored["probability"])
    worth = (doubt > WORTH_ASKING) & scored["label"].isna() & scored["left"].isin(hard["left"])
    ordered = scored.loc[doubt[worth].sort_values(ascending=False, kind="stable").index]
    return ordered.drop_duplicates("left").drop_duplicates("right").head(REVIEWED)


def review(
    left: EntitySet,
    right: EntitySet,
    fields: Fields,
    labels: Labels,
    training: Training,
    scored: pd.DataFrame,
    resolution: Resolution,
    hard: pd.DataFrame,
) -> Review:
    """Build a card for each pair to review: its two records side by side, and its largest weights."""
    matched = positions_in(np.sort(pair_keys(*pair_indices(resolution.pairs))), pair_keys(*pair_indices(scored))) >= 0
    sample = scored.iloc[np.flatnonzero(matched)[:: matched.sum() // SAMPLED + 1]]
    partner = dict(training.columns.drop_duplicates("left")[["left", "right"]].to_numpy())

    linear, typed = training.scorer.base.linear, fields.schema.fields

    def cards(pairs: pd.DataFrame) -> list[Card]:
        a, b = _fields(left, pairs["left"]), _fields(right, pairs["right"])
        weights = grouped_weights(linear, typed, training.evidence.loc[pairs.index], NO_NEIGHBOURS)
        return [
            {
                "ids": ids,
                "probability": probability,
                "matched": bool(matched[at]),
                "rows": _rows(x, y, partner),
                "bars": _bars(pair_weights),
            }
            for ids, (at, probability), x, y, (_, pair_weights) in zip(
                by_id(left, right, pairs).to_dict("records"),
                pairs["probability"].items(),
                a,
                b,
                weights.iterrows(),
                strict=True,
            )
        ]

    return Review(cards(most_informative(scored, hard)), cards(sample), labels_by_id(left, right, labels))


def _fields(entities: EntitySet, positions: pd.Series) -> list[dict[str, str]]:
    cells = entities.take(positions.to_numpy()).attributes.groupby("entity").head(FIELDS)
    fields: list[dict[str, str]] = [{} for _ in positions]
    order = {name: at for at, name in enumerate(entities.columns)}
    for entity, column, value, _ in sorted(cells.itertuples(index=False), key=lambda cell: order.get(cell.column, 0)):
        own = fields[entity]
        own[column] = (f"{own[column]}; {value}" if column in own else value)[:CHARACTERS]
    return fields


def _rows(a: dict[str, str], b: dict[str, str], partner: dict[str, str]) -> list[dict[str, Any]]:
    """Return corresponding columns side by side, each value as pieces of (text, whether it differs)."""
    names = [(name, partner.get(name, name)) for name in a]
    names += [("", name) for name in b if name not in {other for _, other in names}]
    rows = []
    for x, y in names:
        left, right = (re.findall(r"\w+|\W", value) for value in (a.get(x, ""), b.get(y, "")))
        steps = difflib.SequenceMatcher(None, [*map(str.casefold, left)], [*map(str.casefold, right)]).get_opcodes()
        both = bool(left and right)
        rows.append(
            {
                "column": " / ".join(dict.fromkeys(filter(None, (x, y)))),
                "left": [("".join(left[i:j]), both and step != "equal") for step, i, j, _, _ in steps if j > i],
                "right": [("".join(right[i:j]), both and step != "equal") for step, _, _, i, j in steps if j > i],
            }
        )
    return rows


def _bars(weights: pd.Series) -> list[tuple[str, float]]:
    """Return a pair's largest weights, by name, for its bar chart."""
    strongest = weights[weights.abs().nlargest(BARS).index].sort_values(ascending=False)
    return [(name, weight) for at, (name, weight) in enumerate(strongest.items()) if weight or not at]


def write_workbook(shown: Review, path: Path) -> None:
    """Write the review list with an empty column for the answers. Every cell is text, never a formula or a link."""
    rows = [
        card["ids"]
        | {"label": "", "reviewed": 1, "probability": round(card["probability"], 3)}
        | {side: _as_text(card, side) for side in ("left", "right")}
        for card in shown.doubtful
    ]
    columns = [*shown.known.columns, "probability", "left", "right"]
    known = shown.known.to_dict("records") if len(shown.known) <= SHEET_LABELS else []
    table = pd.DataFrame([*rows, *known], columns=columns)
    options = {"strings_to_formulas": False, "strings_to_urls": False}
    with pd.ExcelWriter(path, "xlsxwriter", engine_kwargs={"options": options}) as writer:
        table.to_excel(writer, sheet_name="review", index=False, freeze_panes=(1, 0))
        wrapped = writer.book.add_format({"text_wrap": True, "valign": "top"})
        writer.sheets["review"].set_column(0, len(columns) - 3, 13, wrapped)
        writer.sheets["review"].set_column(len(columns) - 2, len(columns) - 1, 60, wrapped)


def _as_text(card: Card, side: str) -> str:
    return "\n".join(f"{row['column']}: {''.join(text for text, _ in row[side])}" for row in card["rows"] if row[side])
