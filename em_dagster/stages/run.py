"""The stages from records to matches, one after another in this process."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, partial

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.config.judges import Judging
from em_dagster.config.settings import Settings
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.resolving.matches import Resolution
from em_dagster.scoring.scorer import FirstPass
from em_dagster.stages.candidate_index import embed_sides, embed_within, search_vectors, tune_encoder
from em_dagster.stages.candidates import compare_across, compare_within, rank_candidates
from em_dagster.stages.comparison import Comparison
from em_dagster.stages.context import Context
from em_dagster.stages.corpora import rank_schemes, uses_encoder, write_corpora
from em_dagster.stages.fields import fit_features
from em_dagster.stages.matches import choose_matches, group_duplicates
from em_dagster.stages.previous_model import find_previous_model
from em_dagster.stages.records import Records
from em_dagster.stages.scored_pairs import ScoredPairs, score_across, score_within
from em_dagster.stages.segmenter import Segments, find_hard_cases
from em_dagster.stages.verdicts import Judged, judge_hard_cases, open_judge, tune_judge


@dataclass(frozen=True)
class StageOutputs:
    """What the metrics, the report and the model are made from. The optional ones come only with their settings."""

    comparison: Comparison
    scored: ScoredPairs
    segmented: Callable[[], Segments]
    resolution: Resolution
    dense: DenseNeighbours | None = None
    checkpoint: Checkpoint | None = None
    judged: Judged | None = None

    @cached_property
    def segments(self) -> Segments:
        """The hard cases. Unless a judge needs them, they are found only for the metrics, the review or the model."""
        return self.segmented()

    @property
    def final(self) -> ScoredPairs:
        """The probabilities that the matches were chosen by."""
        return self.judged.scored if self.judged else self.scored

    @property
    def embeddings(self) -> Embeddings:
        return self.dense.embeddings if self.dense else Embeddings.none()


class Stopwatch:
    """The seconds of each stage, by its name."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.seconds[stage] = round(time.monotonic() - started, 2)


def run_stages(job: Settings, context: Context, records: Records, timed: Stopwatch | None = None) -> StageOutputs:
    timed = timed or Stopwatch()
    with timed("previous_model"):
        previous = find_previous_model(job, context, records)
    with timed("fields"):
        comparison = Comparison(job, records, previous, fit_features(job, records, previous))
    return (_deduplicate if records.within else _match)(job, context, comparison, timed)


def _match(job: Settings, context: Context, comparison: Comparison, timed: Stopwatch) -> StageOutputs:
    records, previous, features = comparison.records, comparison.previous, comparison.features
    corpora = checkpoint = dense = judged = None
    if uses_encoder(job, within=False):
        with timed("corpora"):
            schemes = rank_schemes(job, context, records, features) if job.scheme == "auto" else None
            corpora = write_corpora(job, context, records, features, schemes)
    with timed("candidates"):
        first = rank_candidates(comparison, compare_across(comparison), corpora)
    if corpora and (job.fine_tune or job.sdea):
        with timed("encoder_checkpoint"):
            checkpoint = tune_encoder(job, context, records, previous, features, corpora, first)
    if corpora or job.left_vectors:
        with timed("candidate_index"):
            embeddings = embed_sides(job, context, records, previous, corpora, first, checkpoint)
            dense = search_vectors(embeddings, known=previous.dense(records.left, records.right))
    with timed("scored_pairs"):
        scored = score_across(comparison, first, dense)
    segments = cache(timed("segmenter")(partial(find_hard_cases, job.segmenter, records, previous, dense, scored)))
    if job.judge:
        with timed("verdicts"):
            judged = _judge(job.judge, context, comparison, first, dense, scored, segments())
    with timed("matches"):
        resolution = choose_matches(comparison, judged.scored if judged else scored)
    return StageOutputs(comparison, scored, segments, resolution, dense, checkpoint, judged)


def _judge(
    spec: Judging,
    context: Context,
    comparison: Comparison,
    first: FirstPass | None,
    dense: DenseNeighbours | None,
    scored: ScoredPairs,
    segments: Segments,
) -> Judged:
    cross = spec.cross_encoder
    tuned = tune_judge(cross, cross.fine_tune, context, comparison, scored) if cross and cross.fine_tune else None
    judge = open_judge(spec, context, comparison, tuned)
    return judge_hard_cases(spec, judge, comparison, first, dense, scored, segments)


def _deduplicate(job: Settings, context: Context, comparison: Comparison, timed: Stopwatch) -> StageOutputs:
    records, previous, dense, judged = comparison.records, comparison.previous, None, None
    if uses_encoder(job, within=True):
        with timed("corpora"):
            corpora = write_corpora(job, context, records, comparison.features)
        with timed("candidate_index"):
            dense = search_vectors(embed_within(job, context, corpora))
    with timed("candidates"):
        compared = compare_within(comparison, dense)
    with timed("scored_pairs"):
        scored = score_within(comparison, compared, dense)
    segments = cache(timed("segmenter")(partial(find_hard_cases, job.segmenter, records, previous, dense, scored)))
    if job.judge:
        with timed("verdicts"):
            judged = _judge(job.judge, context, comparison, None, dense, scored, segments())
    with timed("matches"):
        resolution = group_duplicates(comparison, dense, judged.scored if judged else scored)
    return StageOutputs(comparison, scored, segments, resolution, dense, judged=judged)
