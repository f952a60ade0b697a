"""The verdicts stage: putting the hard cases to a judge, and scoring again with what it said."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.config.encoders import FineTuning
from em_dagster.config.judges import CrossEncoding, Judging
from em_dagster.config.settings import Cardinality
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.encoders.cross import CrossEncoder
from em_dagster.judging.chat import Chat
from em_dagster.judging.judges import Judge, LanguageJudge, PairJudge, open_chat
from em_dagster.judging.requests import judge_requests
from em_dagster.judging.verdicts import Verdicts, adjudicate, with_verdicts
from em_dagster.scoring.cardinality import cardinality_of_labels
from em_dagster.scoring.competition import looser
from em_dagster.scoring.duplicates import SURE
from em_dagster.scoring.scorer import FirstPass, revised
from em_dagster.serialization.corpus import serialize
from em_dagster.stages.candidate_index import search_vectors
from em_dagster.stages.comparison import Comparison, informative
from em_dagster.stages.context import Context
from em_dagster.stages.records import Records
from em_dagster.stages.scored_pairs import ScoredPairs, scored_by
from em_dagster.stages.segmenter import Segments
from em_dagster.stages.tuning import tune_cross_encoder


@dataclass(frozen=True)
class Judged:
    """`scored` has the probabilities once the verdicts are counted."""

    verdicts: Verdicts
    scored: ScoredPairs


def plan_requests(spec: Judging, records: Records, scored: ScoredPairs, segments: Segments) -> pd.DataFrame:
    """The cases that the judge will be asked, with their calls and estimated tokens."""
    hard = segments.segmentation, segments.hard_cases
    return judge_requests(records.left, records.right, scored.training, scored.pairs, records.labels, *hard, spec)


def open_cross_encoder(spec: CrossEncoding, context: Context, folder: str = "") -> CrossEncoder:
    """Open the cross-encoder in `folder`, or else the one that the job names."""
    return CrossEncoder(folder or context.locate(spec.model), spec.scheme == "pairwise", spec.max_tokens)


def tune_judge(
    spec: CrossEncoding, tuning: FineTuning, context: Context, comparison: Comparison, scored: ScoredPairs
) -> Checkpoint:
    """Fine-tune the cross-encoder on this job."""
    texts, opened = _texts(spec, comparison), partial(open_cross_encoder, spec, context)
    terms, labels, training = comparison.features.terms, comparison.records.labels, scored.training
    unlabelled = training.scorer.probability(training.pairs, training.evidence, np.full(len(training.pairs), np.nan))
    ranked = scored.pairs[["left", "right", "probability"]].assign(unlabelled=unlabelled)
    return tune_cross_encoder(*texts, terms, labels, ranked, opened, tuning, context.home.checkpoints)


def open_judge(
    spec: Judging, context: Context, comparison: Comparison, tuned: Checkpoint | None, chat: Chat | None = None
) -> Judge:
    if cross := spec.cross_encoder:
        return PairJudge(open_cross_encoder(cross, context, tuned.folder if tuned else ""), *_texts(cross, comparison))
    records = comparison.records
    return LanguageJudge(records.left, records.right, spec, chat or open_chat(spec), context.home.replies)


def judge_hard_cases(
    spec: Judging,
    judge: Judge,
    comparison: Comparison,
    first: FirstPass | None,
    dense: DenseNeighbours | None,
    scored: ScoredPairs,
    segments: Segments,
) -> Judged:
    """Try the judge, ask it, and count its verdicts. Between graphs, they also start one more collective round."""
    cardinality = _cardinality(comparison.records, scored)
    verdicts = adjudicate(judge, spec.name, plan_requests(spec, comparison.records, scored, segments), cardinality)
    if first and first.collective and len(verdicts.pairs):
        matcher = comparison.matcher(first, informative(dense or search_vectors(), first))
        ranked = with_verdicts(scored.pairs, verdicts, cardinality)
        scored = scored_by(comparison, revised(matcher, first, ranked, comparison.records.labels, scored.training))
    sure = scored.pairs[scored.pairs["probability"] > SURE]
    pairs = with_verdicts(scored.pairs, verdicts, looser(cardinality, cardinality_of_labels(sure)))
    return Judged(verdicts, replace(scored, pairs=pairs))


def _texts(spec: CrossEncoding, comparison: Comparison) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both sides as the cross-encoder reads them."""
    texts = [serialize(side, spec.scheme, comparison.job.walks) for side in comparison.records.sides]
    return texts[0], texts[-1]


def _cardinality(records: Records, scored: ScoredPairs) -> Cardinality:
    return "many-to-many" if records.within else scored.training.scorer.cardinality
