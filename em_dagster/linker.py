"""One model for matching, deduplicating, nightly increments, lookups and explanations."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

import pandas as pd

from em_dagster.config.job import named_sources
from em_dagster.config.settings import Settings, Side
from em_dagster.core.errors import InputError
from em_dagster.model.explaining import explain
from em_dagster.model.lookup import SHOWN, Lookup
from em_dagster.model.parts import LazyModel
from em_dagster.model.reuse import TUNED
from em_dagster.reading.cells import as_text
from em_dagster.reading.frames import ArrowTable, numbered
from em_dagster.reading.ids import FrameIds, own_ids
from em_dagster.reading.sources import Given, Source, as_source
from em_dagster.reporting.result import Result
from em_dagster.resolving.clusters import read_ledger
from em_dagster.scoring.explanation import Explanation
from em_dagster.stages.context import Context
from em_dagster.stages.matches import assign_cluster_ids
from em_dagster.stages.migration import migrated
from em_dagster.stages.model import build_model
from em_dagster.stages.records import labelled_records, pooled_records, read_pairs, read_records
from em_dagster.stages.report import gather_result, measure_job
from em_dagster.stages.run import Stopwatch, run_stages
from em_dagster.storage import formats
from em_dagster.storage.checksums import seal, verify_checksums
from em_dagster.storage.home import Home
from em_dagster.storage.model_settings import SETTINGS_FILE, settings_of, write_settings

Sources: TypeAlias = Given | Sequence[Given] | Mapping[str, Given]


class Linker:
    """Finds the records that are the same thing, in two sources or within one.

    The settings are the keys of a job file, such as `id="sku"`, `fields={"ref": "identifier"}` or `encoder="none"`.
    Bad input raises `InputError`.
    """

    def __init__(self, **settings: Any) -> None:
        self._settings = Settings.checked(settings, "em_dagster")
        self._run: _Run | None = None

    def fit(
        self, left: Sources, right: Given | None = None, *, labels: Given | None = None, truth: Given | None = None
    ) -> Self:
        """Match `left` with `right` or, with no `right`, deduplicate one source, a list or a mapping of them."""
        self._run = self._ran(Context(Home.find()), left, right, labels, truth, read_ledger(None))
        return self

    def update(
        self, left: Sources, right: Given | None = None, *, labels: Given | None = None, truth: Given | None = None
    ) -> Self:
        """Take in today's records, all of them. Only the new and changed ones are searched for and compared.

        Weights and cluster ids stay as they are, and so do the labels unless others are given.
        """
        parts = self._fitted.parts
        if parts.within != (right is None):
            raise InputError(f"This Linker was fitted on {'one side' if parts.within else 'two sides'}. Give the same.")
        labels = parts.run.labels if labels is None and len(parts.run.labels) else labels
        with tempfile.TemporaryDirectory() as scratch:
            self.save(folder := Path(scratch, "model"))
            pinned = not (self._settings.needs_all_records or (parts.within and parts.serving.fields.graphs))
            context = Context(Home.find(), model=folder.__str__, pinned=pinned)
            run = self._ran(context, left, right, labels, truth, parts.run.clusters)
            run.parts = LazyModel(parts.folder, **vars(run.parts.whole()) | {"checkpoint": parts.part("checkpoint")})
        self._run = run
        return self

    @property
    def result(self) -> Result:
        """The matches, clusters and figures of the last `fit` or `update`."""
        if not self._fitted.result:
            raise InputError("A Linker that was loaded has no result yet. Call update with the records.")
        return replace(self._fitted.result, explainer=self._fitted.explain, ids=self._fitted.ids)

    def predict(
        self, rows: pd.DataFrame | Mapping[str, Any] | Iterable[Mapping[str, Any]], top: int = SHOWN
    ) -> pd.DataFrame:
        """The likeliest records for each row: the right ones or, in a dedupe job, any. A row is read as a left one."""
        if isinstance(rows, pd.DataFrame | ArrowTable):
            rows = numbered(as_source(rows)).to_dict("records")
        listed: list[Any] = [rows] if isinstance(rows, Mapping) or not isinstance(rows, Iterable) else list(rows)
        if not all(isinstance(row, Mapping) for row in listed):
            raise InputError("Give predict a mapping from columns to values, a list of them, or a DataFrame.")
        return self._fitted.ids.restored(self._fitted.lookup.predict(listed, top))

    def explain(self, left_id: object, right_id: object) -> Explanation:
        """Each field's weight for any two records, by their ids. Where several sources have an id, write SOURCE:ID."""
        return self._fitted.explain(left_id, right_id)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model, with its records, to a new folder or over an earlier model's."""
        target, parts = Path(folder).expanduser().resolve(), self._fitted.parts
        if target.exists() and not (target / SETTINGS_FILE).is_file() and (target.is_file() or any(target.iterdir())):
            raise InputError(f"{target} holds other files. Give a new folder.")
        model = parts.whole()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
            formats.save(model, draft := Path(scratch, "new"))
            write_settings(draft, {"kind": "matcher"})
            if model.checkpoint and model.checkpoint.folder:
                held = parts.folder and (parts.folder / TUNED).is_dir()
                shutil.copytree(Path(parts.folder or "", TUNED) if held else model.checkpoint.folder, draft / TUNED)
            seal(draft)
            if target.exists():
                target.rename(Path(scratch, "old"))
            draft.rename(target)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """From a folder that `save` wrote, or that of a registered model."""
        path = Path(folder).expanduser().resolve()
        stored = settings_of(path)
        if stored.get("kind") != "matcher":
            raise InputError(f"{path} holds an encoder, and not a job's model.")
        verify_checksums(path)
        parts = migrated(path) if stored["format"] == 1 else LazyModel(path)
        linker = cls(**parts.part("run/settings"))
        linker._run = _Run(lambda: parts, None, FrameIds({}))
        return linker

    @property
    def _fitted(self) -> _Run:
        if self._run is None:
            raise InputError("This Linker has no model yet. Call fit, or Linker.load.")
        return self._run

    def _ran(
        self,
        context: Context,
        left: Sources,
        right: Given | None,
        labels: Given | None,
        truth: Given | None,
        ledger: pd.DataFrame,
    ) -> _Run:
        """Run the whole job. `ledger` has the cluster ids to keep."""
        job, timed = self._settings, Stopwatch()
        job.check_kind(dedupe=right is None)
        label_source, truth_source = (None if given is None else as_source(given) for given in (labels, truth))
        sources = _dedupe_sources(left) if right is None else {"left": as_source(left), "right": as_source(right)}
        sides: dict[str, Side] = dict.fromkeys(sources, "left") if right is None else {"left": "left", "right": "right"}
        with timed("records"):
            read = {name: read_records(job, sides[name], source) for name, source in sources.items()}
            if right is None:
                records = pooled_records(job, read, label_source)
            else:
                records = labelled_records(job, read["left"], read["right"], label_source)
        true_pairs = read_pairs(job, truth_source, records.left, records.other)
        outputs = run_stages(job, context, records, timed)
        clusters = assign_cluster_ids(records, outputs.resolution, ledger)
        joined = sources if job.joined else {}
        originals = {name: read_records(job, sides[name], source, all_columns=True) for name, source in joined.items()}
        result = gather_result(outputs, clusters, partial(measure_job, outputs, true_pairs, timed.seconds), originals)
        ids = FrameIds({name: own_ids(source, job.reading(sides[name]).id) for name, source in sources.items()})
        return _Run(lambda: LazyModel(None, **vars(build_model(outputs, clusters))), result, ids)


def match(
    left: Given, right: Given, *, labels: Given | None = None, truth: Given | None = None, **settings: Any
) -> Result:
    """Find the records or entities of `left` and `right` that are the same thing.

    Each source is a path, or a table of pandas, Arrow, Polars or DuckDB. The settings are the keys of a job file,
    such as `id="sku"`, `cardinality="many-to-one"` or `encoder="none"`. Bad input raises `InputError`.
    """
    if right is None:
        raise InputError("match takes two sources. To find the duplicates within one, call dedupe.")
    return Linker(**settings).fit(left, right, labels=labels, truth=truth).result


def dedupe(sources: Sources, *, labels: Given | None = None, truth: Given | None = None, **settings: Any) -> Result:
    """Group the records that are the same thing: of one source, a list of them, or a mapping from their names.

    The rest is as for `match`. The groups are in the result's `clusters`.
    """
    return Linker(**settings).fit(sources, labels=labels, truth=truth).result


class _Run:
    """A fitted Linker's state. Its model is built only when something needs it."""

    def __init__(self, build: Callable[[], LazyModel], result: Result | None, ids: FrameIds) -> None:
        self._build, self.result, self.ids = build, result, ids

    @cached_property
    def parts(self) -> LazyModel:
        return self._build()

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.parts)

    def explain(self, left_id: object, right_id: object) -> Explanation:
        return explain(self.parts, as_text(left_id), as_text(right_id))


def _dedupe_sources(given: Sources) -> dict[str, Source]:
    if isinstance(given, Mapping):
        return named_sources({str(name): as_source(each) for name, each in given.items()})
    several = isinstance(given, Iterable) and not isinstance(given, str | pd.DataFrame | ArrowTable)
    return named_sources([*map(as_source, given if several else [given])])  # type: ignore[arg-type]
