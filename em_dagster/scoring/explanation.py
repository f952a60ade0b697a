"""Explaining a pair's probability as a weight for each field, in plain words. The weights add up to its log-odds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from em_dagster.comparing.levels import level_of
from em_dagster.fields.base import MISSING, Field
from em_dagster.fields.catalogue import TYPES
from em_dagster.scoring.linear import BIAS, Linear
from em_dagster.scoring.weights import BASE_RATE, measure_names

MEANING = ("meaning", "meaning lead", "meaning across scripts")
SHOWN = 40  # characters of a value that are shown
FINDINGS = {
    BASE_RATE: "how rare a match is among pairs like this one",
    "wording": "the words that the two share and lack",
    "meaning": "how alike the encoder finds the two",
    "siblings": "different names, and little else in common",
    "types": "types that matches do not have together",
    "neighbours": "the neighbours that are matched with each other",
}


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why two records have their match probability.

    `weights` has evidence, left, right, finding and weight, and the weights add up to the log-odds of `probability`.
    `matched` says whether the job put the two together, and `remark` why, where the probability does not tell.
    """

    left_id: str
    right_id: str
    probability: float
    matched: bool
    weights: pd.DataFrame
    remark: str = ""

    def __repr__(self) -> str:
        table = self.weights.assign(weight=self.weights["weight"].map("{:+.2f}".format))
        table.loc[len(table)] = [
            "total",
            "",
            "",
            f"the log-odds of {self.probability:.4f}",
            f"{self.weights['weight'].sum():+.2f}",
        ]
        for side in ("left", "right"):
            table[side] = [_shortened(text) for text in table[side]]
        rows = [["", self.left_id, self.right_id, "", "weight"], *table.to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([*map(str.ljust, row[:-1], widths), row[-1].rjust(widths[-1])]) for row in rows]
        verdict = f"{self.left_id} and {self.right_id}: {'a match' if self.matched else 'no match'}"
        return "\n".join([f"{verdict}, at probability {self.probability:.4f}. {self.remark}".strip(), "", *lines])


def _shortened(text: str) -> str:
    """Return the text on one short line, without control characters."""
    text = " ".join("".join(char if char.isprintable() else " " for char in text).split())
    return text if len(text) <= SHOWN else text[: SHOWN - 1] + "…"


def grouped_weights(
    model: Linear, fields: list[Field], evidence: pd.DataFrame, structure: tuple[str, ...]
) -> pd.DataFrame:
    """Return what each field, the wording, encoder, neighbours and base rate add to each pair's log-odds."""
    groups = {name: field.name for field in fields for name in measure_names(field)} | {
        BIAS: BASE_RATE,
        BASE_RATE: BASE_RATE,
    }
    groups |= {"types in conflict": "types", "siblings": "siblings"}
    groups |= dict.fromkeys(MEANING, "meaning") | dict.fromkeys(structure, "neighbours")
    each = model.contributions(evidence)
    return each.T.groupby([groups.get(name, "wording") for name in each], sort=False).sum().T


def findings(fields: list[Field], outcomes: np.ndarray) -> dict[str, str]:
    """Return a phrase for each field of one pair that says how it compared, and one for each other kind of evidence."""
    return FINDINGS | {
        field.name: "nothing to compare" if outcome == MISSING else TYPES[field.type].levels[level_of(outcome)].words
        for field, outcome in zip(fields, outcomes, strict=True)
    }


def cause_of_rest(
    probability: float, rest: float, label: float, rule: float, verdict: float, trees: bool, within: bool
) -> tuple[str, str] | None:
    """Return the name and description of the `rest` that separates a pair's weights from its probability, if any."""
    if not np.isnan(label):
        return "label", f"labelled {'a match' if probability else 'no match'}"
    if not np.isnan(rule):
        return "rule", f"a rule of the job {'joins' if probability else 'bars'} them"
    if verdict:
        return "judge", "the judge's verdict, and the records' other candidates"
    if trees:
        return "labels", "what the trees learned from the labels and the other candidates"
    if abs(rest) < 1e-3 or (within and not 1e-8 < probability < 1 - 1e-8):
        return None
    return (
        "competition",
        "other records fit better" if rest < 0 else "most records have a partner, and no other fits as well",
    )


def remark_on(matched: bool, likely: bool, searched: bool, within: bool) -> str:
    """Return a sentence on why the decision and the probability disagree, or an empty one."""
    if matched and not likely:
        return (
            "They were joined through other records."
            if within
            else "Identical records share that chance, and any of them would do."
        )
    if likely and not matched:
        lost = "Their clusters differ too much as a whole." if within else "Another pair was chosen."
        return lost if searched else "Search did not pair them."
    return ""
