"""The next question after the answers so far, and whether more answers still change anything."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logit

from em_dagster.resolving.questions import Doubts
from em_dagster.review.answering import Answering
from em_dagster.review.last_run import LastRun
from em_dagster.scoring.pairs import labels_of
from em_dagster.storage.answers import QUESTION

RECENT = 10  # answers whose effect says whether the model has settled
SETTLED = 0.002  # the share of the matches that they may flip if it has, even with their effect doubled


@dataclass(frozen=True)
class Progress:
    """`question` has one pair, or none if nothing is worth asking.

    `flipped` counts the pairs that all the answers since the last run move across the threshold, other than their own.
    `recently` counts those of the last RECENT answers, once there are as many.
    """

    question: pd.DataFrame
    answered: int
    flipped: int
    recently: int | None
    settled: bool


class Learning:
    def __init__(self, run: LastRun, answering: Answering) -> None:
        self._run, self._answering = run, answering

    def progress(self, skipped: pd.DataFrame) -> Progress:
        """Learn from the stored answers. Neither the `skipped` pairs nor the audit's are asked."""
        stored, labels = self._answering.store.answers(), self._answering.labels().pairs
        now, asked = self._taught(labels), stored.index[stored["kind"] == QUESTION]
        unanswered, threshold = now.unsettled(labels), logit(self._run.cut)

        def flips(then: np.ndarray, later: np.ndarray = now.log_odds) -> int:
            return int((unanswered & ((later > threshold) != (then > threshold))).sum())

        recently, settled = None, False
        if len(asked) >= RECENT:
            then = self._taught(self._answering.labels(stored.drop(asked[-RECENT:])).pairs).log_odds
            recently, settled = flips(then), flips(then, 2 * now.log_odds - then) <= SETTLED * self._run.matched.sum()
        passed = pd.concat([skipped, self._answering.audited()], join="inner").drop_duplicates().assign(label=1)
        question = now.questions(labels, 1, ~np.isnan(labels_of(now.pairs, passed)))
        return Progress(question, len(asked), flips(self._doubts.log_odds), recently, bool(settled))

    @cached_property
    def _doubts(self) -> Doubts:
        run = self._run
        return Doubts.of(run.model.training, run.scored, run.left.wanted, run.groups if run.within else None)

    def _taught(self, labels: pd.DataFrame) -> Doubts:
        training = self._run.model.training
        return self._doubts.under(training.scorer.taught(training.pairs, training.evidence, labels))
