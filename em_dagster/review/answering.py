"""Giving, listing, importing and exporting a job's answers, and those of its audit."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from em_dagster.config.job import Job
from em_dagster.config.settings import SIDES
from em_dagster.core.errors import InputError
from em_dagster.evaluation.audit import Audit, Sample
from em_dagster.reading.labels import COLUMNS, FLAGS, SOURCES, Labels, labels_from, located, read_located
from em_dagster.reporting.workbooks import audit_table
from em_dagster.resolving.constraints import check_consistent
from em_dagster.review.last_run import LastRun
from em_dagster.scoring.cardinality import check_labels_fit
from em_dagster.scoring.pairs import labels_of
from em_dagster.stages.answers import located_answers
from em_dagster.storage.answers import AUDIT, CORRECTION, IMPORTED, PAIR, QUESTION, AnswerStore


class Answering:
    """A job's answers, on the records of its last run. One that would stop the next run is refused."""

    def __init__(self, job: Callable[[], Job], run: LastRun, store: AnswerStore) -> None:
        """`job` returns the job as it is now."""
        self._job, self._run, self.store = job, run, store
        self._file: tuple[object, pd.DataFrame] | None = None
        self._samples: dict[int, Sample] = {}

    def listed(self, audit: bool = False) -> pd.DataFrame:
        """Return the answers, the oldest first. Their left and right are -1 if the last run lacks a record."""
        stored = self.store.answers(audit)
        return stored.join(self._located(stored)[["left", "right"]], how="inner")

    def labels(self, answers: pd.DataFrame | None = None) -> Labels:
        """Return the labels that the next run will have."""
        stored = self.store.answers() if answers is None else answers
        return labels_from(self._run.left, self._from_file(), self._located(stored))

    @cached_property
    def last_labels(self) -> Labels:
        run = self._run
        return labels_from(run.left, located("The model's labels", run.model.run.labels, run.left, run.other))

    def unapplied(self) -> int:
        """Count the pairs whose label is not as it was in the last run."""
        now, then = (each.pairs[["left", "right", "label"]] for each in (self.labels(), self.last_labels))
        return len(pd.concat([now, then]).drop_duplicates(keep=False).drop_duplicates(["left", "right"]))

    def give(self, pairs: pd.DataFrame, label: int, kind: str) -> int:
        """Answer these pairs, and return the batch."""
        if not (self._run.left.wanted[pairs["left"]] & self._run.right.wanted[pairs["right"]]).all():
            raise InputError("This job matches only entities of its type, and one of these two has another.")
        return self._add(self._named(pairs).assign(label=label, kind=kind), pairs, kind == AUDIT)

    def withdraw(self, numbers: Collection[int]) -> int:
        """Withdraw the `listed` answers with these numbers, whether or not their records are still there."""
        stored = pd.concat([self.store.answers(), self.store.answers(audit=True)])
        return self.store.add(stored[stored["number"].isin(numbers)].assign(label=None), self._check)

    def undo(self, batch: int) -> int | None:
        return self.store.undo(batch, self._check)

    def take_in(self, path: Path, audit: bool = False) -> tuple[int, str]:
        """Add the pairs of a label file or, for the `audit`, of its filled sheet. Returns the batch and a summary."""
        run, ends = self._run, ["left", "right"]
        read = read_located(path, run.left, run.other, self._job().encoding, strict=True)
        if not audit:  # review.xlsx and the report repeat the job's label file, which must not outrank newer answers
            read = read[
                (read["left"] < 0)
                | (labels_of(read, self._from_file().query("left >= 0").drop_duplicates(ends)) != read["label"])
            ]
        if not len(read):
            raise InputError(
                f"{path.name} has no new answer. Fill its column label with 1 for the same, and 0 for different."
            )
        kinds = np.select([read[flag].astype(bool) for flag in FLAGS], [QUESTION, CORRECTION], IMPORTED)
        read = read.assign(kind=AUDIT if audit else kinds)
        known, gone = read[read["left"] >= 0].drop_duplicates(ends), read[read["left"] < 0]
        if audit and not self.sample.has_drawn(pd.concat([known, self.audited()]).drop_duplicates(ends)):
            raise InputError(f"{path.name} is not the sheet of this audit. Write a new one, and answer that.")
        turned = (
            labels_of(known, self.listed(audit).query("left >= 0").drop_duplicates(ends)) == 1 - known["label"]
        ).sum()
        own = self._named(known).assign(label=known["label"].to_numpy(), kind=known["kind"].to_numpy())
        usual = zip(SOURCES, [run.left.records["source"].iloc[0]] * 2 if run.within else SIDES, strict=True)
        gone = gone.assign(lone=self._lone, **{column: gone.get(column, name) for column, name in usual})
        said = f"Took in {len(own) + len(gone):,} answers." + f" {turned:,} reverse an earlier one." * bool(turned)
        said += f" {len(gone):,} name an id that the last run lacks." * bool(len(gone))
        return self._add(pd.concat([own, gone[own.columns]]), known, audit), said

    def exported(self) -> pd.DataFrame:
        """Return the answers as a label file, with the time of each."""
        stored = self.store.answers()
        rows = self._located(stored).astype(dict.fromkeys(FLAGS, int)).assign(time=stored["time"])
        return rows[[name for name in (*COLUMNS, *FLAGS, *SOURCES, "time") if name in rows]]

    @property
    def sample(self) -> Sample:
        """The pairs of the current audit, in order."""
        run, seed = self._run, self.store.audit_seed()
        if seed not in self._samples:
            self._samples = {seed: Sample.of(run.left, run.other, run.model.outcome.matches, run.groups, seed)}
        return self._samples[seed]

    def audited(self) -> pd.DataFrame:
        """Return the audit's answers as left, right and label."""
        return labels_from(self._run.left, self._located(self.store.answers(audit=True))).pairs

    def audit(self) -> Audit | None:
        audited = self.audited()
        return self.sample.measured(audited, self.last_labels.pairs) if len(audited) else None

    def audit_sheet(self, size: int) -> pd.DataFrame:
        """Return the first pairs of the sample, with the answers that they have."""
        labels = labels_of(self.sample.pairs[:size], self.audited())
        return audit_table(self.sample, size, self._run.facing).assign(label=labels)

    def end_audit(self) -> None:
        if not len(self.store.answers(audit=True)):
            raise InputError("No pair has been audited, so there is no audit to end.")
        self.store.end_audit(self._check)

    def _add(self, rows: pd.DataFrame, pairs: pd.DataFrame, audit: bool) -> int:
        """Store the rows, in place of any answers that their `pairs` have under their sources' earlier names."""
        earlier = self.listed(audit).merge(pairs[["left", "right"]])
        renamed = earlier[~earlier.set_index(PAIR).index.isin(rows.set_index(PAIR).index)][rows.columns]
        return self.store.add(pd.concat([rows.astype(object), renamed.assign(label=None)]), self._check)

    def _from_file(self) -> pd.DataFrame:
        """Return the rows of the job's own labels, which are read again only when their file has changed."""
        job = self._job()
        state = job.labels, isinstance(job.labels, Path) and job.labels.exists() and job.labels.stat().st_mtime_ns
        if not self._file or self._file[0] != state:
            self._file = state, read_located(job.labels, self._run.left, self._run.other, job.encoding)
        return self._file[1]

    @property
    def _lone(self) -> bool:
        return self._run.within and not self._run.left.has_several_sources

    def _located(self, stored: pd.DataFrame) -> pd.DataFrame:
        return located_answers(stored, self._run.left, self._run.other)

    def _named(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Return the pairs as they are stored. A dedupe job's two are in the order of their names."""
        ends = []
        for name, side in (("left", self._run.left), ("right", self._run.right)):
            records = side.records.iloc[pairs[name]]
            ends.append(zip(records.get("source", [name] * len(pairs)), records["id"], strict=True))
        both = [sorted(each) if self._run.within else each for each in zip(*ends, strict=True)]
        return pd.DataFrame([(*a, *b) for a, b in both], columns=PAIR).assign(lone=self._lone)

    def _check(self, answers: pd.DataFrame) -> None:
        """Refuse a conflict, unless there is one already: it may take several changes to end that."""
        if (conflict := self._conflict(answers)) and not self._conflict(self.store.answers()):
            raise conflict

    def _conflict(self, answers: pd.DataFrame) -> InputError | None:
        run, labels, cardinality = self._run, self.labels(answers), self._job().cardinality
        try:
            if run.within:
                check_consistent(labels.pairs, run.left)
            elif cardinality != "auto":
                check_labels_fit(labels.matches, cardinality, (run.left.ids, run.right.ids), "That gives")
        except InputError as error:
            return error
        return None
