"""The steps that pick out the hard cases and, if the job names a judge, put them to it."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial

import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.config.judges import CrossEncoding, Judging
from em_dagster.config.settings import SIDES, Settings
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.encoders.cross import CrossEncoder
from em_dagster.encoders.loading import fingerprint
from em_dagster.judging.chat import Chat
from em_dagster.judging.hard_cases import hard_cases, segment
from em_dagster.judging.judges import LanguageJudge, PairJudge, open_chat
from em_dagster.judging.requests import judge_requests
from em_dagster.judging.verdicts import Verdicts, adjudicate, with_verdicts
from em_dagster.reading.entities import EntitySet
from em_dagster.scoring.cardinality import found_in_labels
from em_dagster.scoring.competition import looser
from em_dagster.scoring.duplicates import SURE
from em_dagster.scoring.scorer import FirstPass, Training
from em_dagster.serialization.corpus import serialize
from em_dagster.stages.scoring import SIDES_READ, Scoring, on_sides
from em_dagster.stages.steps import RECORDS, Context, Step
from em_dagster.stages.tuning import tune_cross_encoder

PAIR_CORPORA = ("left_pair_corpus", "right_pair_corpus")


def segmenting_steps(job: Settings, left: str) -> list[Step]:
    return [
        Step(
            "segmenter",
            "The SVM that tells hard cases from simple ones.",
            "segmenter",
            ("scorer", "scored_pairs", "embeddings", "labels"),
            partial(segment, spec=job.segmenter),
            settings=lambda: job.segmenter,
        ),
        Step(
            "hard_cases",
            "The left entities whose answer is in doubt, the most doubtful first.",
            "hard_cases",
            (left, "segmenter", "scored_pairs", "embeddings"),
            partial(hard_cases, spec=job.segmenter),
        ),
    ]


@dataclass(frozen=True)
class Hearing:
    job: Settings
    spec: Judging
    context: Context

    def steps(self) -> list[Step]:
        cross = self.spec.cross_encoder
        return [
            Step(
                "docket",
                "The cases that the judge will be asked, with their calls and estimated tokens.",
                "pairs",
                (*RECORDS, "scorer", "scored_pairs", "labels", "segmenter", "hard_cases"),
                partial(judge_requests, spec=self.spec),
                settings=lambda: self.spec,
            ),
            *(self._cross_encoder(cross) if cross else [self._language_model()]),
            Step(
                "judged_scorer",
                "On graphs, the scorer after one more collective round that starts from the verdicts.",
                "scorer",
                (*SIDES_READ, "first_pass", "dense_candidates", "scorer", "scored_pairs", "verdicts"),
                on_sides(self.job, _once_more),
            ),
            Step(
                "judged_pairs",
                "The probability of each candidate, verdicts included.",
                "scored",
                (*SIDES_READ, "judged_scorer", "verdicts"),
                on_sides(self.job, _judged),
            ),
        ]

    def _language_model(self) -> Step:
        spec = self.spec

        def ask(
            left: EntitySet, right: EntitySet, rows: pd.DataFrame, training: Training, chat: Chat | None = None
        ) -> Verdicts:
            judge = LanguageJudge(left, right, spec, chat or open_chat(spec), self.context.home.replies)
            return adjudicate(judge, spec.name, rows, training.scorer.cardinality)

        # An endpoint's step always runs: kept answers cost nothing, and those that failed get another try.
        settings = partial(fingerprint, spec.local) if spec.local else time.time_ns
        description = "What the judge said, if it passed its trial."
        return Step(
            "verdicts", description, "verdicts", (*RECORDS, "docket", "scorer"), ask, settings, bool(spec.local)
        )

    def _cross_encoder(self, cross: CrossEncoding) -> list[Step]:
        def opened(folder: str) -> CrossEncoder:
            return CrossEncoder(
                folder or self.context.locate(cross.model), cross.scheme == "pairwise", cross.max_tokens
            )

        def ask(
            a: pd.DataFrame, b: pd.DataFrame, rows: pd.DataFrame, training: Training, tuned: Checkpoint | None = None
        ) -> Verdicts:
            judge = PairJudge(opened(tuned.folder if tuned else ""), a, b)
            return adjudicate(judge, cross.model, rows, training.scorer.cardinality)

        def settings() -> object:
            return cross, opened("").identity

        written = partial(serialize, scheme=cross.scheme, walks=self.job.walks)
        steps = [
            Step(
                name,
                f"The {side} entities as the cross-encoder reads them.",
                "corpus",
                (f"{side}_records",),
                written,
                lambda: (cross.scheme, self.job.walks),
            )
            for side, name in zip(SIDES, PAIR_CORPORA, strict=True)
        ]
        inputs = [*PAIR_CORPORA, "docket", "scorer"]
        if cross.fine_tune:
            inputs.append("cross_encoder_checkpoint")
            tune = partial(tune_cross_encoder, opened=opened, spec=cross.fine_tune, store=self.context.home.checkpoints)
            description = "The cross-encoder fine-tuned on this job. It is used only if it wins on validation."
            needs = (*PAIR_CORPORA, "terms", "labels", "first_pass")
            steps.append(Step(inputs[-1], description, "checkpoint", needs, tune, settings, gpu=True))
        description = "The cross-encoder's scores for the hard cases, if it passed its trial."
        return [*steps, Step("verdicts", description, "verdicts", tuple(inputs), ask, settings, gpu=True)]


def _once_more(
    scoring: Scoring,
    first: FirstPass,
    dense_neighbours: DenseNeighbours,
    training: Training,
    scored: pd.DataFrame,
    verdicts: Verdicts,
) -> Training:
    if not first.collective or not len(verdicts.pairs):
        return training
    return scoring.revised(
        first, dense_neighbours, training, with_verdicts(scored, verdicts, training.scorer.cardinality)
    )


def _judged(scoring: Scoring, training: Training, verdicts: Verdicts) -> pd.DataFrame:
    scored = scoring.scored(training)
    return with_verdicts(
        scored, verdicts, looser(training.scorer.cardinality, found_in_labels(scored[scored["probability"] > SURE]))
    )
