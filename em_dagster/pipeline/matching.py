"""The steps of a match job, from its records to its result."""

from __future__ import annotations

from functools import partial
from typing import Any

import pandas as pd

from em_dagster.candidates.dense import build_indexes, search_indexes
from em_dagster.candidates.lexical import lexical_candidates
from em_dagster.entities import EntitySet
from em_dagster.evaluation.metrics import Metrics, measure
from em_dagster.home import Home
from em_dagster.job import Settings
from em_dagster.pipeline.encoding import Encoding, Locate
from em_dagster.pipeline.judging import Hearing, segmenting_steps
from em_dagster.pipeline.steps import RECORDS, SECONDS, Step
from em_dagster.reading.sources import check_settings_apply
from em_dagster.reporting.result import Result
from em_dagster.resolution.clusters import cluster
from em_dagster.resolution.matches import Resolution, ranking, resolve
from em_dagster.scoring.scorer import Training, first_pass, score, train
from em_dagster.text.terms import Terms, terms_of


def matching_steps(job: Settings, home: Home, locate: Locate) -> list[Step]:
    """They follow the steps left_records, right_records, labels and truth, and end in `result`."""
    reported = {"encoder_checkpoint": "fine_tune"} if job.fine_tune or job.sdea else {}
    reported |= {"segmenter": "segmenter"} | ({"verdicts": "judge"} if job.judge else {})
    final = ("judged_scorer", "judged_pairs") if job.judge else ("scorer", "scored_pairs")
    return [
        *Encoding(job, home, locate).steps(),
        Step(
            "terms",
            "Both sides' values in normal form, as words and character n-grams.",
            "terms",
            RECORDS,
            partial(_terms, job),
            settings=lambda: (job.reading("left"), job.reading("right")),
        ),
        Step("lexical_candidates", "Pairs found by BM25 and by n-grams.", "pairs", ("terms",), lexical_candidates),
        Step(
            "first_pass",
            "Probabilities from cheap evidence. They give the cardinality, and say what is still in doubt.",
            "first_pass",
            (*RECORDS, "terms", "lexical_candidates", "seeds", "labels"),
            partial(first_pass, asked=job.cardinality),
            settings=lambda: job.cardinality,
        ),
        Step("candidate_index", "A FAISS index of each side's vectors.", "indexes", ("embeddings",), build_indexes),
        Step(
            "dense_candidates",
            "Pairs found by embedding.",
            "meanings",
            ("embeddings", "candidate_index"),
            search_indexes,
        ),
        Step(
            "scorer",
            "The model learned from all the evidence; on graphs, over collective rounds.",
            "scorer",
            (*RECORDS, "terms", "first_pass", "dense_candidates", "labels"),
            train,
        ),
        Step("scored_pairs", "The probability of each candidate.", "scored", ("scorer", "labels"), score),
        *segmenting_steps(job),
        *(Hearing(job, job.judge, home, locate).steps() if job.judge else []),
        Step(
            "matches",
            "The best set of pairs above the cut, each with its reason.",
            "matches",
            (*RECORDS, "terms", *final),
            resolve,
        ),
        Step(
            "clusters",
            "Every record once, with its cluster.",
            "clusters",
            (*RECORDS, "matches"),
            lambda left, right, resolution: cluster(left, right, resolution.matches),
        ),
        Step(
            "metric_table",
            "Counts, seconds, and estimated and measured quality.",
            "metrics",
            (*reported, *RECORDS, "labels", "truth", "embeddings", *final, "matches", "hard_cases", SECONDS),
            partial(_metrics, list(reported.values())),
        ),
        Step(
            "result",
            "All that the job yields.",
            "result",
            (*RECORDS, *final, "matches", "clusters", "metric_table"),
            _result,
        ),
    ]


def _terms(job: Settings, left: EntitySet, right: EntitySet) -> Terms:
    check_settings_apply(left, right, job)
    return terms_of(left, right)


def _metrics(keys: list[str], *inputs: Any) -> Metrics:
    """Takes a value with figures of its own for each key, the arguments of `measure`, and the seconds."""
    own = {key: value.figures() for key, value in zip(keys, inputs, strict=False)}
    return measure(*inputs[len(keys) : -1]) | own | {"seconds": dict(inputs[-1])}


def _result(
    left: EntitySet,
    right: EntitySet,
    training: Training,
    scored: pd.DataFrame,
    resolution: Resolution,
    clusters: pd.DataFrame,
    metrics: Metrics,
) -> Result:
    candidates = ranking(left, right, training, scored)
    return Result(resolution.matches, clusters, candidates, metrics, training.columns, training.relations, left, right)
