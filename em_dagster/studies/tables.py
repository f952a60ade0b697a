"""A study's cells gathered into one table, with the paper's figures beside ours."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from em_dagster.studies.intervals import differences, interval
from em_dagster.studies.partitions import Cell

PUBLISHED = Path(__file__).with_name("published.tsv")
KEYS = ["set", "row", "paper_model", "metric"]
COLUMNS = [
    "set",
    "row",
    "model",
    "metric",
    "ours",
    "spread",
    "n",
    "seeds",
    "paper_model",
    "paper",
    "note",
    "low",
    "high",
]
PAIRING = ["sample", "cases"]  # the columns that `differences` reads, and that are not shown
NOT_RUN = "not run"
NOTES = dict.fromkeys(["D9", "D10"], "not comparable: the pinned copy of ICEWS has no facts on one side")
NOTES["D3"] = "the non-matches come from the records of the 539 labelled pairs, a smaller pool than the paper's"


def metric_table(study: str, cells: Sequence[Cell], values: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return our figures beside the paper's. `ours` is the mean over seeds, and `spread` the standard deviation.

    `low` and `high` are the interval over the test cases, for a figure that has them.
    """
    rows = pd.concat(
        (value[value["row"].isin(cell.rows)] if cell.rows else value).assign(
            set=cell.set, model=cell.model, paper_model=cell.paper_model
        )
        for cell, value in zip(cells, values, strict=True)
    )
    groups = rows.reindex(columns=rows.columns.union(PAIRING)).groupby([*KEYS, "model"], sort=False, as_index=False)
    ours = groups.agg(
        ours=("ours", "mean"),
        spread=("ours", "std"),
        n=("n", "max"),
        seeds=("ours", "size"),
        sample=("sample", "first"),
    )
    cases = [_over_seeds(own["cases"].dropna()) for _, own in groups]
    ours["cases"] = pd.Series(cases, dtype=object)
    ours[["low", "high"]] = [(np.nan, np.nan) if own is None else interval(own) for own in cases]
    published = pd.read_csv(PUBLISHED, sep="\t")
    published = published[published["study"] == study].drop(columns="study")
    missed = published.merge(ours[KEYS], how="left", indicator=True).query("_merge == 'left_only'")
    table = ours.merge(published, how="left").assign(note=ours["set"].map(NOTES).fillna(""))
    if len(missed):
        table = pd.concat([table, missed.assign(model="", note=NOT_RUN, n=0, seeds=0)], ignore_index=True)
    return table[COLUMNS + PAIRING]


def _over_seeds(cases: pd.Series) -> np.ndarray | None:
    return np.mean([*cases], axis=0) if len(cases) else None


def as_markdown(table: pd.DataFrame) -> str:
    """Return a grid of rows by sets for each model, with the paper's figure in brackets."""
    ran, blocks = table[table["note"] != NOT_RUN], []
    for (model, paper_model), own in ran.groupby(["model", "paper_model"], sort=False):
        several = own["metric"].nunique() > 1
        grid: dict[str, dict[str, str]] = {}
        for cell in own.itertuples():
            text = _number(cell.ours) + (f" ± {_number(cell.spread)}" if cell.seeds > 1 else "")
            text += f" [{_number(cell.low)}, {_number(cell.high)}]" if pd.notna(cell.low) else ""
            text += f" ({_number(cell.paper)})" if pd.notna(cell.paper) else ""
            grid.setdefault(f"{cell.row}: {cell.metric}" if several else cell.row, {})[cell.set] = text
        for gap in _against_the_first(differences(own)).itertuples():
            name = f"{gap.row} less {gap.against}" + f": {gap.metric}" * several
            grid.setdefault(name, {})[gap.set] = "{} [{}, {}]".format(
                *map(_signed, (gap.difference, gap.low, gap.high))
            )
        sizes = own.groupby("set", sort=False)["n"].agg(lambda n: " to ".join(map(str, sorted({min(n), max(n)}))))
        lines = [["" if several else own["metric"].iloc[0], *sizes.index], ["---"] * (len(sizes) + 1)]
        lines += [[row, *(cells.get(name, "") for name in sizes.index)] for row, cells in grid.items()]
        lines.append(["sample", *sizes])
        title = model + (f", with the paper's {paper_model} in brackets" if own["paper"].notna().any() else "")
        blocks.append("\n".join([f"{title}:\n", *(f"| {' | '.join(line)} |" for line in lines)]))
    notes = ran[ran["note"] != ""].groupby("note", sort=False)["set"].unique()
    blocks += [f"{', '.join(sets)}: {note}." for note, sets in notes.items()]
    missed = table[table["note"] == NOT_RUN].groupby("paper_model", sort=False)["set"].unique()
    if len(missed):
        listed = "; ".join(f"{name} on {', '.join(sets)}" for name, sets in missed.items())
        blocks.append(f"Cells of the paper that were not run: {listed}.")
    return "\n\n".join(blocks)


def _against_the_first(gaps: pd.DataFrame) -> pd.DataFrame:
    return gaps.drop_duplicates(["metric", "set", "row"])


def _signed(value: float) -> str:
    return f"{value:+.3f}".replace("0.", ".", 1)


def _number(value: float) -> str:
    return f"{value:.3f}".removeprefix("0") if abs(value) <= 1 else f"{value:.1f}".removesuffix(".0")
