"""What a job yields, and the files that it becomes."""

from __future__ import annotations

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd

from em_dagster.entities import EntitySet
from em_dagster.evaluation.metrics import Metrics
from em_dagster.reporting.folder import staged
from em_dagster.reporting.links import write_alignment, write_same_as, write_sssom
from em_dagster.reporting.report import report_html
from em_dagster.reporting.summary import summary
from em_dagster.text.spreadsheets import escaped

ALWAYS_WRITTEN = ("matches.csv", "clusters.csv", "candidates.parquet", "metrics.json", "report.html")


@dataclass(frozen=True, repr=False)
class Result:
    """`matches`, `clusters`, `candidates` and `metrics` hold what the output files of those names hold.

    `columns` and `relations` say which of the two sources' columns and relations were found to correspond.
    """

    matches: pd.DataFrame
    clusters: pd.DataFrame
    candidates: pd.DataFrame
    metrics: Metrics
    columns: pd.DataFrame
    relations: pd.DataFrame
    left: EntitySet
    right: EntitySet

    def __repr__(self) -> str:
        return summary(self.metrics)

    def write(self, out: str | PathLike[str]) -> list[Path]:
        """Write the output files to a folder, and return their paths."""
        with staged(Path(out)) as stage:
            _write_csv(self.matches, stage / "matches.csv")
            _write_csv(self.clusters, stage / "clusters.csv")
            self.candidates.to_parquet(stage / "candidates.parquet", index=False)
            (stage / "metrics.json").write_text(json.dumps(self.metrics, indent=2) + "\n")
            page = report_html(
                self.left, self.right, self.matches, self.candidates, self.columns, self.relations, self.metrics
            )
            (stage / "report.html").write_text(page, "utf-8")
            if self.left.is_graph or self.right.is_graph:
                write_same_as(self.matches, stage / "matches.nt")
                write_sssom(self.matches, stage / "matches.sssom.tsv")
                write_alignment(self.matches, self.metrics["cardinality"], stage / "alignment.rdf")
                _write_csv(self.relations, stage / "relations.csv")
            return [Path(out, path.name) for path in sorted(stage.iterdir())]


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    safe = table.assign(**{name: cells.map(escaped) for name, cells in table.select_dtypes(object).items()})
    safe.to_csv(path, index=False, float_format="%.4f", lineterminator="\r\n")
