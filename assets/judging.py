"""The assets that pick out the hard cases and, if the job names a judge, put them to it."""

import time

from em_dagster.assets.job_run import JobRun
from em_dagster.assets.registering import checkpoint_logger
from em_dagster.assets.stage import JobAssets
from em_dagster.assets.value_types import CHECKPOINT, SEGMENTS, VERDICTS
from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.config.encoders import FineTuning
from em_dagster.config.judges import CrossEncoding, Judging
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.encoders.loading import fingerprint
from em_dagster.model.reuse import PreviousModel
from em_dagster.scoring.scorer import FirstPass
from em_dagster.stages.comparison import Comparison
from em_dagster.stages.fields import Features
from em_dagster.stages.records import Records
from em_dagster.stages.scored_pairs import ScoredPairs
from em_dagster.stages.segmenter import Segments, find_hard_cases
from em_dagster.stages.verdicts import Judged, judge_hard_cases, open_cross_encoder, open_judge, tune_judge


def add_segmenter(assets: JobAssets) -> None:
    spec = assets.job.segmenter

    @assets.asset(SEGMENTS, find_hard_cases, settings=lambda: spec)
    def segmenter(
        records: Records,
        previous_model: PreviousModel,
        scored_pairs: ScoredPairs,
        candidate_index: DenseNeighbours | None = None,
    ) -> Segments:
        """The SVM that tells hard cases from simple ones, and the hard cases, the most doubtful first."""
        return find_hard_cases(spec, records, previous_model, candidate_index, scored_pairs)


def add_verdicts(assets: JobAssets, spec: Judging) -> None:
    job, context, cross = assets.job, assets.context, spec.cross_encoder
    if cross and cross.fine_tune:
        _add_checkpoint(assets, cross, cross.fine_tune)

    def judge_state() -> object:
        """An endpoint is always asked again: kept answers cost nothing, and those that failed get another try."""
        if cross:
            return spec, open_cross_encoder(cross, context).identity
        return spec, fingerprint(spec.local) if spec.local else time.time_ns()

    first_pass = {"first": [] if job.sources else ["candidates"]}  # a dedupe job has none

    @assets.asset(
        VERDICTS, judge_hard_cases, settings=judge_state, gathers=first_pass, on="home" if spec.endpoint else "gpu"
    )
    def verdicts(
        run: JobRun,
        records: Records,
        previous_model: PreviousModel,
        fields: Features,
        first: list[FirstPass],
        scored_pairs: ScoredPairs,
        segmenter: Segments,
        candidate_index: DenseNeighbours | None = None,
        cross_encoder_checkpoint: Checkpoint | None = None,
    ) -> Judged:
        """What the judge said of the hard cases, if it passed its trial, and the probabilities that follow."""
        comparison = Comparison(job, records, previous_model, fields)
        judge = open_judge(spec, context, comparison, cross_encoder_checkpoint, run.chat)
        return judge_hard_cases(
            spec, judge, comparison, next(iter(first), None), candidate_index, scored_pairs, segmenter
        )


def _add_checkpoint(assets: JobAssets, spec: CrossEncoding, tuning: FineTuning) -> None:
    job, context = assets.job, assets.context
    opening = {"kind": "cross-encoder", "pairwise": spec.scheme == "pairwise", "max_tokens": spec.max_tokens}

    @assets.asset(
        CHECKPOINT,
        tune_judge,
        settings=lambda: (spec, open_cross_encoder(spec, context).identity),
        log=checkpoint_logger(assets.registry, f"{job.name}_cross_encoder", opening),
        on="gpu",
    )
    def cross_encoder_checkpoint(
        records: Records, previous_model: PreviousModel, fields: Features, scored_pairs: ScoredPairs
    ) -> Checkpoint:
        """The cross-encoder, fine-tuned on this job. It is used only if it wins on validation."""
        return tune_judge(spec, tuning, context, Comparison(job, records, previous_model, fields), scored_pairs)
