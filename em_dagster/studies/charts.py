"""A study's table as bars, with a mark for each of the paper's figures."""

from __future__ import annotations

import io

import numpy as np
import pandas as pd

from em_dagster.studies.tables import NOT_RUN

PANEL_INCHES = 9, 2.8


def chart(title: str, table: pd.DataFrame) -> bytes:
    """Return a PNG with a panel for each model and metric."""
    from matplotlib.figure import Figure

    panels = table[(table["note"] != NOT_RUN) & (table["metric"] != "Hits@10")].groupby(["model", "metric"], sort=False)
    figure = Figure((PANEL_INCHES[0], PANEL_INCHES[1] * len(panels) + 0.5), layout="constrained")
    figure.suptitle(title, fontsize=10, wrap=True)
    for axes, ((model, metric), own) in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
        sets, rows = pd.Index(own["set"].unique()), pd.Index(own["row"].unique())
        width = 0.8 / len(rows)
        place = sets.get_indexer(own["set"]) + width * (rows.get_indexer(own["row"]) - (len(rows) - 1) / 2)
        for row in rows:
            at = (own["row"] == row).to_numpy()
            spread = own["spread"][at].fillna(0) if (own["seeds"] > 1).any() else None
            axes.bar(place[at], own["ours"][at], width, yerr=spread, label=row)
        if own["paper"].notna().any():
            axes.scatter(place, own["paper"], s=14, c="black", marker="D", label=f"paper: {own['paper_model'].iloc[0]}")
        axes.set_xticks(np.arange(len(sets)), sets)
        axes.set_ylabel(metric)
        axes.set_title(model, fontsize=9, loc="left", parse_math=False)
        axes.legend(fontsize=7, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(image := io.BytesIO(), format="png", dpi=90)
    return image.getvalue()
