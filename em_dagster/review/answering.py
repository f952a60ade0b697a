"""Giving, listing, importing and exporting a job's answers, and those of its audit."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from em_dagster.config.job import Job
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

    def __init__(self, job: Job, run: LastRun, store: AnswerStore) -> None:
        self._job, self._run, self.store = job, run, store
        self._samples: dict[int, Sample] = {}

    def listed(self, audit: bool = False) -> pd.DataFrame:
        """Return the answers, the oldest first. Their left and right are -1 if the last run lacks a record."""
        stored = self.store.answers(audit)
        return stored.join(self._located(stored)[["left", "right"]], how="inner")

    def labels(self, answers: pd.DataFrame | None = None) -> Labels:
        """Return the labels that the next run will have."""
        stored = self.store.answers() if answers is None else answers
        return labels_from(self._run.left, self._from_file, self._located(stored))

    @cached_property
    def last_labels(self) -> Labels:
        run = self._run
        return labels_from(run.left, located("The model's labels", run.model.run.labels, run.left, run.other))

    def unapplied(self) -> int:
        """Count the pairs whose label is not as it was in the last run."""
        now, then = (each.pairs[["left", "right", "label"]] for each in (self.labels(), self.last_labels))
        return len(pd.concat([now, then]).drop_duplicates(keep=False).drop_duplicates(["left", "right"]))

    def give(self, pairs: pd.DataFrame, label: int | None, kind: str) -> int:
        """Answer these pairs or, with None, withdraw their answers. Returns the batch."""
        rows = self._named(pairs).assign(label=label, kind=kind)
        if label is None:  # under the names that they were stored with
            rows = self.listed(kind == AUDIT).merge(pairs).assign(label=None)
        return self.store.add(rows, self._check)

    def withdraw(self, stored: dict[str, str]) -> int:
        """Withdraw the answer that is stored under this PAIR, whether or not its records are still there."""
        return self.store.add(self.store.answers().merge(pd.DataFrame([stored])).assign(label=None), self._check)

    def undo(self, batch: int) -> None:
        self.store.undo(batch, self._check)

    def take_in(self, path: Path, audit: bool = False) -> int:
        """Add the pairs of a label file or, for the `audit`, of its filled sheet. Returns the batch."""
        run = self._run
        read = read_located(path, run.left, run.other, self._job.encoding, strict=audit)
        if not len(read):
            raise InputError(
                f"{path.name} has no answer. Fill its column label with 1 for the same, and 0 for different."
            )
        kinds = np.select([read[flag].astype(bool) for flag in FLAGS], [QUESTION, CORRECTION], IMPORTED)
        read, known = read.assign(kind=AUDIT if audit else kinds), read["left"] >= 0
        own = self._named(read[known]).assign(**{name: read[name][known].to_numpy() for name in ("label", "kind")})
        gone = read[~known].reindex(columns=own.columns, fill_value="").assign(lone=self._lone)
        return self.store.add(pd.concat([own, gone]), self._check)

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
        self.store.end_audit(self._check)

    @cached_property
    def _from_file(self) -> pd.DataFrame:
        return read_located(self._job.labels, self._run.left, self._run.other, self._job.encoding)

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
        run, labels, cardinality = self._run, self.labels(answers), self._job.cardinality
        if run.within:
            check_consistent(labels.pairs, run.left)
        elif cardinality != "auto":
            check_labels_fit(labels.matches, cardinality, (run.left.ids, run.right.ids), "That gives")
