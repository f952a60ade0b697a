"""A card shows one pair: its two records side by side, and why it has its probability."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import PurePath

import numpy as np
import pandas as pd
from scipy.special import expit

from em_dagster.reading.entities import EntitySet
from em_dagster.reading.iris import local_name
from em_dagster.resolving.matches import by_id
from em_dagster.scoring.weights import BASE_RATE

VALUES, NEIGHBOURS, CHARACTERS = 30, 12, 300  # of a record, of a graph's entity, and of a value, that are shown
STEPS = 10  # of a waterfall. Smaller weights are added up
NAMED, TELLING = 3, 1.0  # the most weights on each side that a reason names, and the least that one must weigh
WIDEST = 40.0  # log-odds, to which a waterfall is cut
PLAIN = {  # what evidence other than a field's says, when it speaks against a match and when for
    "wording": ("their words differ", "they share telling words"),
    "meaning": ("they mean different things", "they mean much the same"),
    "neighbours": ("what they link to does not match", "what they link to matches"),
    "competition": ("other records fit better", "no other record fits as well"),
    "labels": ("your labels suggest otherwise", "your labels suggest a match"),
    "label": ("you called them different", "you called them the same"),
}
DIRECTIONS = ("{}", "{} of")  # how a relation is named at its head, and at its tail
Pieces = list[tuple[str, bool]]  # a value as pieces of text, each with whether the other value lacks it
Weight = tuple[str, str, float]  # a kind of evidence, what was found, and what that adds to the log-odds


@dataclass(frozen=True)
class Row:
    column: str
    left: Pieces
    right: Pieces


@dataclass(frozen=True)
class Pair:
    """Two records. `ids` name them as a label file does, and `files` are where they come from."""

    ids: dict[str, str]
    files: tuple[str, str]
    rows: list[Row]

    def text(self, side: str) -> str:
        values = ((row.column, "".join(text for text, _ in getattr(row, side))) for row in self.rows)
        return "\n".join(f"{column}: {value}" for column, value in values if value)


@dataclass(frozen=True)
class Step:
    """A bar of a waterfall. `start` and `width` are shares of the axis, and `probability` is that after this step."""

    name: str
    finding: str
    weight: float
    start: float
    width: float
    probability: float


@dataclass(frozen=True)
class Card:
    """A pair with the job's decision. `remark` explains one that does not follow from the probability and the `cut`."""

    pair: Pair
    probability: float
    matched: bool
    cut: float
    remark: str
    weights: list[Weight]

    @property
    def reason(self) -> str:
        found = sorted((each for each in self.weights if each[0] != BASE_RATE), key=lambda each: -abs(each[2]))
        sides = {
            title: [
                PLAIN[name][int(weight > 0)] if name in PLAIN else f"{local_name(name)} ({finding})"
                for name, finding, weight in found
                if sign * weight > TELLING
            ][:NAMED]
            for title, sign in (("For", 1), ("Against", -1))
        }
        named = [f"{title}: {'; '.join(each)}." for title, each in sides.items() if each]
        return " ".join(named) or "Nothing speaks clearly for or against."

    @property
    def waterfall(self) -> tuple[list[Step], float]:
        """The steps from the base rate to the probability, and where even odds are on their axis."""
        first = [
            ("start", "how often pairs like this one match", each[2]) for each in self.weights if each[0] == BASE_RATE
        ]
        rest = sorted((each for each in self.weights if each[0] != BASE_RATE), key=lambda each: -abs(each[2]))
        lumped = [(f"{len(rest[STEPS:])} others", "together", sum(each[2] for each in rest[STEPS:]))] * (
            len(rest) > STEPS
        )
        shown = [*first, *sorted(rest[:STEPS], key=lambda each: -each[2]), *lumped]
        totals = [0.0, *accumulate(weight for _, _, weight in shown)]
        ends = np.clip(totals, -WIDEST, WIDEST)
        ends = (ends - ends.min()) / max(np.ptp(ends), 1)
        steps = [
            Step(
                local_name(name),
                PLAIN[name][int(weight > 0)] if name in PLAIN else finding,
                weight,
                min(a, b),
                abs(a - b),
                expit(total),
            )
            for (name, finding, weight), a, b, total in zip(shown, ends, ends[1:], totals[1:], strict=False)
        ]
        return steps, ends[0]


def facing_columns(columns: pd.DataFrame, relations: pd.DataFrame | None) -> dict[str, str]:
    """Return the right column or relation that each left one is aligned with, as `values_of` names them."""
    facing = dict(columns.drop_duplicates("left")[["left", "right"]].to_numpy())
    for row in [] if relations is None else relations.itertuples():
        for own, other in zip(DIRECTIONS, DIRECTIONS[::-1] if row.inverse else DIRECTIONS, strict=True):
            facing.setdefault(own.format(local_name(row.left_relation)), other.format(local_name(row.right_relation)))
    return facing


def side_by_side(left: EntitySet, right: EntitySet, pairs: pd.DataFrame, facing: dict[str, str]) -> list[Pair]:
    """Return the pairs' records, with each left column beside the right one that it is `facing`."""
    a, b = pairs["left"].to_numpy(), pairs["right"].to_numpy()
    named = by_id(left, right, pairs).to_dict("records")
    files, values = zip(files_of(left, a), files_of(right, b), strict=True), (values_of(left, a), values_of(right, b))
    return [Pair(ids, own, _rows(x, y, facing)) for ids, own, x, y in zip(named, files, *values, strict=True)]


def files_of(entities: EntitySet, positions: np.ndarray) -> list[str]:
    if entities.has_several_sources:
        return list(entities.records["source"].array.take(positions))
    return [PurePath(entities.source).name] * len(positions)


def values_of(entities: EntitySet, positions: np.ndarray) -> list[dict[str, str]]:
    """Return each record's values by column, in the source's order. A graph's neighbours are under their relations."""
    cells, order = entities.take(positions).attributes, {name: at for at, name in enumerate(entities.columns)}
    listed = sorted(
        cells[["entity", "column", "value"]].to_numpy(object).tolist(), key=lambda cell: order.get(cell[1], -1)
    )
    values: list[dict[str, str]] = [{} for _ in positions]
    for limit, found in ((VALUES, listed), (VALUES + NEIGHBOURS, _neighbours(entities, positions))):
        for entity, column, value in found:
            if column in (own := values[entity]) or len(own) < limit:
                own[column] = (f"{own[column]}; {value}" if column in own else value)[:CHARACTERS]
    return values


def _neighbours(entities: EntitySet, positions: np.ndarray) -> Iterable[tuple[int, str, str]]:
    """Return the place among the positions, the relation and the name, of the first few neighbours of each."""
    if not len(entities.edges):
        return []
    edges, wanted, found = entities.edges, pd.DataFrame({"own": positions, "at": range(len(positions))}), []
    for own, other, form in zip(("head", "tail"), ("tail", "head"), DIRECTIONS, strict=True):
        near = edges[np.isin(edges[own], positions)].groupby(own).head(NEIGHBOURS)
        relations = [form.format(local_name(name)) for name in near["relation"]]
        found.append(pd.DataFrame({"own": near[own], "column": relations, "other": near[other]}))
    near = pd.concat(found).groupby("own").head(NEIGHBOURS).merge(wanted)
    others = entities.take(near["other"].to_numpy())
    names = [name or local_name(key) for name, key in zip(others.names, others.ids, strict=True)]
    return zip(near["at"], near["column"], names, strict=True)


def _rows(a: dict[str, str], b: dict[str, str], facing: dict[str, str]) -> list[Row]:
    names = [(name, facing.get(name, name)) for name in a]
    names += [("", name) for name in b if name not in {other for _, other in names}]
    rows = []
    for x, y in names:
        left, right = (re.findall(r"\w+|\W", value) for value in (a.get(x, ""), b.get(y, "")))
        steps = difflib.SequenceMatcher(None, [*map(str.casefold, left)], [*map(str.casefold, right)]).get_opcodes()
        both = bool(left and right)
        rows.append(
            Row(
                " / ".join(dict.fromkeys(local_name(name) for name in (x, y) if name)),
                [("".join(left[i:j]), both and step != "equal") for step, i, j, _, _ in steps if j > i],
                [("".join(right[i:j]), both and step != "equal") for step, _, _, i, j in steps if j > i],
            )
        )
    return rows
