"""A job's result, and the files that it is written to."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import call
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from em_dagster.core.compiled import in_threads
from em_dagster.core.errors import InputError
from em_dagster.core.spreadsheets import write_csv
from em_dagster.core.strings import with_objects
from em_dagster.evaluation.audit import USUAL_SIZE, Audit, Sample
from em_dagster.evaluation.metrics import Metrics
from em_dagster.reading.ids import FrameIds
from em_dagster.reading.labels import Labels, labels_from, read_located
from em_dagster.reading.sources import Given, as_source
from em_dagster.reporting.cards import facing_columns
from em_dagster.reporting.folder import staged
from em_dagster.reporting.links import write_alignment, write_same_as, write_sssom
from em_dagster.reporting.report import report_html
from em_dagster.reporting.review import Review
from em_dagster.reporting.summary import summary
from em_dagster.reporting.workbooks import audit_table, review_table, write_workbook
from em_dagster.scoring.explanation import Explanation
from em_dagster.storage.frames import plain_table

ALWAYS_WRITTEN = (
    "matches.csv",
    "clusters.csv",
    "changes.csv",
    "fields.csv",
    "candidates.parquet",
    "metrics.json",
    "report.html",
    "review.xlsx",
)


@dataclass(frozen=True, repr=False)
class Result:
    """A job's matches, clusters, candidates and metrics.

    `tables` has what each CSV file holds, by its name: matches, clusters, changes and fields, and perhaps more.
    `columns` says which of the two sources' columns were found to correspond. Ids are text in `tables` and `ranking`,
    and of the frames' own types in `matches`, `clusters` and `candidates`.
    """

    frames: dict[str, pd.DataFrame]  # the tables, with their text in Arrow
    columns: pd.DataFrame
    measured: Callable[[], Metrics]  # these three take time, and many callers want none of them
    ranked: Callable[[], pd.DataFrame]
    reviewed: Callable[[], Review]
    sampled: Callable[[int], Sample]  # from a seed
    labels: Labels
    sources: list[str]
    linked: Callable[[], pd.DataFrame] | None = None  # the matches by IRI, if a source is a graph
    job: str = ""  # its name in a home
    explainer: Callable[[object, object], Explanation] | None = None
    ids: FrameIds = field(default_factory=lambda: FrameIds({}))

    @property
    def metrics(self) -> Metrics:
        return self.measured()

    @property
    def ranking(self) -> pd.DataFrame:
        return self.ranked()

    @property
    def review(self) -> Review:
        return self.reviewed()

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: with_objects(frame) for name, frame in self.frames.items()}

    @cached_property
    def matches(self) -> pd.DataFrame:
        return self.ids.restored(self.frames["matches"])

    @cached_property
    def clusters(self) -> pd.DataFrame:
        return self.ids.restored(self.frames["clusters"])

    @cached_property
    def candidates(self) -> pd.DataFrame:
        return self.ids.restored(self.ranking)

    @property
    def fields(self) -> pd.DataFrame:
        return self.frames["fields"]

    def explain(self, left_id: object, right_id: object) -> Explanation:
        """Return each field's weight for any two records, by id. Where several sources have an id, write SOURCE:ID."""
        if not self.explainer:
            raise InputError("This result has no model. Use em-dagster explain, or Linker.load.")
        return self.explainer(left_id, right_id)

    def audit_sample(self, size: int = USUAL_SIZE, seed: int = 0) -> pd.DataFrame:
        """Return a random sample of the matched pairs, with their values and an empty `label` to fill for `audit`."""
        facing = facing_columns(self.columns, self.frames.get("relations"))
        return self.ids.restored(audit_table(self.sampled(seed), size, facing))

    def audit(self, answers: Given, seed: int = 0) -> Audit:
        """Return the precision with its interval, from the labelled `audit_sample` that has this seed."""
        sample = self.sampled(seed)
        given = labels_from(sample.left, read_located(as_source(answers), sample.left, sample.other, strict=True))
        if not (audit := sample.measured(given.pairs, self.labels.pairs)):
            raise InputError("No matched pair has an answer. Fill the column label of audit_sample with 1 or 0.")
        return audit

    def __repr__(self) -> str:
        return summary(self.metrics)

    def write(self, out: str | PathLike[str], beside: Mapping[Path, Path] | None = None) -> list[Path]:
        """Write the output files to a folder, and return their paths. `beside` has drafts to move with them."""
        with staged(Path(out), beside or {}) as stage:
            (stage / "metrics.json").write_text(json.dumps(self.metrics, indent=2) + "\n")
            writers = [
                lambda: _write_parquet(self.ranking, stage / "candidates.parquet"),
                lambda: write_workbook(review_table(self.review), "review", stage / "review.xlsx"),
                *(partial(write_csv, table, stage / f"{name}.csv") for name, table in self.frames.items()),
            ]
            in_threads(call, writers)
            page = report_html(self.sources, self.frames, self.columns, self.metrics, self.review, self.job)
            (stage / "report.html").write_text(page, "utf-8")
            if self.linked:
                write_same_as(matches := self.linked(), stage / "matches.nt")
                write_sssom(matches, stage / "matches.sssom.tsv")
                write_alignment(matches, self.metrics["cardinality"], stage / "alignment.rdf")
            return [Path(out, path.name) for path in sorted(stage.iterdir())]


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    pq.write_table(plain_table(table), path, use_dictionary=False, write_statistics=False)
