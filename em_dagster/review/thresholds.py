"""What the last run would have given at another threshold, by the functions that a run uses."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from em_dagster.config.matching import Rules, Threshold
from em_dagster.evaluation.metrics import quality
from em_dagster.reading.labels import Labels
from em_dagster.resolving.constraints import Constraints
from em_dagster.resolving.grouping import group
from em_dagster.resolving.matches import Resolution, is_matched, resolve
from em_dagster.review.last_run import LastRun
from em_dagster.scoring.rules import BoundRules
from em_dagster.scoring.tables import NO_COLUMNS, table_evidence
from em_dagster.scoring.weights import FieldEvidence


@dataclass(frozen=True)
class Preview:
    """`gained` and `lost` are the rows of the scored pairs that flip, those nearest to `cut` first."""

    cut: float
    matches: int
    clusters: int
    estimated: dict[str, float | None]
    gained: np.ndarray
    lost: np.ndarray


class Previews:
    def __init__(self, run: LastRun, labels: Labels) -> None:
        """`labels` are those that the run had."""
        self._run, self._labels, self._made = run, labels, dict[float, Preview]()

    def at(self, cut: float) -> Preview:
        if cut not in self._made:
            run, found = self._run, self._resolved(Threshold(cut=cut))
            matched = is_matched(run.scored, found.pairs, found.groups, run.within)
            rows = np.flatnonzero(matched != run.matched)
            rows = rows[np.argsort(np.abs(run.scored["probability"].to_numpy()[rows] - cut), kind="stable")]
            clusters, estimated = (
                np.count_nonzero(np.bincount(found.groups)),
                quality(found.right, found.found, found.expected),
            )
            self._made[cut] = Preview(
                cut, found.found, int(clusters), estimated, rows[matched[rows]], rows[~matched[rows]]
            )
        return self._made[cut]

    def _resolved(self, spec: Threshold) -> Resolution:
        run, model = self._run, self._run.model
        scorer = model.serving.scorer
        if not run.within:
            return resolve(None, spec, run.left, run.right, scorer.cardinality, run.scored, _no_reasons)
        rules = BoundRules(Rules.model_validate(model.serving.rules), run.left, run.left)
        constraints = Constraints(run.left, self._labels.pairs, rules, run.settings.one_per_source)
        evidence = partial(table_evidence, self._typed, None, NO_COLUMNS, model.dense)
        unsettled = np.full(len(run.left), -1)
        return group(
            self._typed, evidence, scorer.base.linear, run.scored, constraints, unsettled, spec, None, _no_reasons
        )

    @cached_property
    def _typed(self) -> FieldEvidence:
        serving = self._run.model.serving
        return FieldEvidence(serving.fields.comparer(self._run.left), serving.scorer.weights)


def _no_reasons(pairs: pd.DataFrame) -> pa.Array:
    return pa.repeat(pa.scalar("", pa.large_string()), len(pairs))
