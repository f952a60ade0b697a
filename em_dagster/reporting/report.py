"""report.html: one page that needs no network, and may run no script but its own."""

from __future__ import annotations

import base64
import hashlib
import json

import numpy as np
import pandas as pd

from em_dagster.core.strings import encoded
from em_dagster.evaluation.metrics import Metrics, flat_numbers
from em_dagster.reporting.pages import FILTERS, KEYS, PACKAGE, STYLE, static
from em_dagster.reporting.review import Review
from em_dagster.reporting.summary import summary

SHOWN = 30  # aligned relations that the page lists
LARGE = 10  # clusters of this size and more share a bar
QUALITY = {"estimated": "Estimated by the model", "validation": "On held-out labels", "measured": "Against the truth"}


def report_html(
    sources: list[str],
    tables: dict[str, pd.DataFrame],
    columns: pd.DataFrame,
    metrics: Metrics,
    shown: Review,
    job: str,
) -> str:
    from jinja2 import Environment, PackageLoader

    script = static(KEYS) + static("report.js")
    sizes = (
        pd.Series(np.bincount(encoded(tables["clusters"]["cluster_id"])[0]))
        .clip(upper=LARGE)
        .value_counts()
        .sort_index()
    )
    environment = Environment(loader=PackageLoader(PACKAGE), autoescape=True)
    environment.filters.update(FILTERS)
    return environment.get_template("report.html").render(
        job=job,
        sources=sources,
        summary=summary(metrics, with_fields=False).splitlines(),
        cut=metrics["cut"],
        within="records" in metrics["counts"],
        audit=metrics.get("audit"),
        quality={title: metrics[key] for key, title in QUALITY.items() if key in metrics},
        sizes={f"{size}+" if size == LARGE else size: count for size, count in sizes.items()},
        stages=_stages(metrics, tables["matches"]),
        subject=metrics["subject"],
        fields=tables["fields"].to_dict("records"),
        review=shown,
        labels={
            "key": hashlib.sha256(json.dumps(sources).encode()).hexdigest(),
            "columns": list(shown.known),
            "known": shown.known.astype(str).to_numpy().tolist(),
            "asked": [list(card.pair.ids.values()) for card in shown.questions],
        },
        style=static(STYLE),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        columns=columns.to_dict("records") if "left" in metrics["counts"] else [],
        relations=tables["relations"].head(SHOWN).to_dict("records") if "relations" in tables else [],
        figures=flat_numbers(metrics),
    )


def _stages(metrics: Metrics, matches: pd.DataFrame) -> dict[str, str]:
    """Return a phrase for each stage of the job that says what it did."""
    counts, by = metrics["counts"], matches["decided_by"].value_counts()
    stages = {
        "Search": f"found {counts['candidates']:,} candidate pairs",
        "Labels and rules": f"decided {by.get('label', 0) + by.get('rule', 0):,} matches",
        "Encoder": f"embedded {counts['embedded']:,} records with {metrics['encoder']}"
        if counts["embedded"]
        else "was not used",
        "Scorer": f"decided {by.get('model', 0):,} matches ({metrics['scorer']})",
        "Segmenter": f"called {counts['hard_cases']:,} records hard",
    }
    return stages | ({"Judge": f"decided {by.get('judge', 0):,} matches"} if "judge" in metrics else {})
