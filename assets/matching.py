"""The stages of a match job, from raw files to the report."""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from em_dagster.assets import checks, frames
from em_dagster.assets.encoding import RECORDS, Encoding
from em_dagster.assets.stage import Stage
from em_dagster.candidates.dense import build_indexes, search_indexes
from em_dagster.candidates.lexical import lexical_candidates
from em_dagster.entities import EntitySet
from em_dagster.evaluation.metrics import Metrics, flat_numbers, measure
from em_dagster.home import Home
from em_dagster.job import SIDES, Job, Side
from em_dagster.reading.files import content_digest
from em_dagster.reading.labels import read_labels
from em_dagster.reading.sources import check_settings_apply, read_source
from em_dagster.reporting.result import Result
from em_dagster.resolution.clusters import cluster
from em_dagster.resolution.matches import Resolution, ranking, resolve
from em_dagster.resources.tracking import TrackedRun
from em_dagster.scoring.scorer import Training, first_pass, score, train
from em_dagster.text.terms import Terms, terms_of


def stages(job: Job, home: Home) -> list[Stage]:
    tuned = ["encoder_checkpoint"] if job.fine_tune else []
    return [
        *(_records(job, side) for side in SIDES),
        _pairs_file("labels", "Pairs that train the scorer and bind the result.", job.labels, job.encoding),
        _pairs_file("truth", "Pairs that the result is only scored against.", job.truth, job.encoding),
        *Encoding(job, home).stages(),
        Stage(
            "terms",
            "Both sides' values in normal form, as words and character n-grams.",
            frames.TERMS,
            RECORDS,
            partial(_terms, job),
            settings=lambda: (job.reading("left"), job.reading("right")),
        ),
        Stage(
            "lexical_candidates", "Pairs found by BM25 and by n-grams.", frames.PAIRS, ("terms",), lexical_candidates
        ),
        Stage(
            "first_pass",
            "Probabilities from cheap evidence. They give the cardinality, and say what is still in doubt.",
            frames.FIRST_PASS,
            (*RECORDS, "terms", "lexical_candidates", "seeds", "labels"),
            partial(first_pass, asked=job.cardinality),
            settings=lambda: job.cardinality,
        ),
        Stage(
            "candidate_index", "A FAISS index of each side's vectors.", frames.INDEXES, ("embeddings",), build_indexes
        ),
        Stage(
            "dense_candidates",
            "Pairs found by embedding.",
            frames.MEANINGS,
            ("embeddings", "candidate_index"),
            search_indexes,
        ),
        Stage(
            "scorer",
            "The model learned from all the evidence; on graphs, over collective rounds.",
            frames.SCORER,
            (*RECORDS, "terms", "first_pass", "dense_candidates", "labels"),
            train,
            check=checks.candidate_recall if job.labels else None,
            log=lambda run, training: run.log_value("scorer", training.scorer),
        ),
        Stage("scored_pairs", "The probability of each candidate.", frames.SCORED, ("scorer", "labels"), score),
        Stage(
            "matches",
            "The best set of pairs above the cut, each with its reason.",
            frames.MATCHES,
            (*RECORDS, "terms", "scorer", "scored_pairs"),
            resolve,
            check=checks.cardinality,
        ),
        Stage(
            "clusters",
            "Every record once, with its cluster.",
            frames.CLUSTERS,
            (*RECORDS, "matches"),
            lambda left, right, resolution: cluster(left, right, resolution.matches),
        ),
        Stage(
            "metric_table",
            "Counts, seconds, and estimated and measured quality.",
            frames.METRICS,
            (*RECORDS, "labels", "truth", "embeddings", "scorer", "scored_pairs", "matches", *tuned),
            _metrics,
            log=partial(_log_run, job),
            timed=True,
        ),
        Stage(
            "report",
            "The files in the output folder.",
            frames.FILES,
            (*RECORDS, "scorer", "scored_pairs", "matches", "clusters", "metric_table"),
            partial(_write, job.out),
            settings=time.time_ns,  # the folder is the user's, and may have been emptied since
        ),
    ]


def _records(job: Job, side: Side) -> Stage:
    path, reading = getattr(job, side), job.reading(side)
    return Stage(
        f"{side}_records",
        f"The {side} source as read: ids, attributes and edges.",
        frames.RECORDS,
        (),
        partial(read_source, path, side, reading),
        settings=lambda: (path, content_digest(path), reading),
        check=checks.unique_ids,
    )


def _pairs_file(name: str, description: str, path: Path | None, encoding: str | None) -> Stage:
    read = partial(read_labels, path, encoding=encoding)
    return Stage(
        name, description, frames.LABELS, RECORDS, read, settings=lambda: path and (content_digest(path), encoding)
    )


def _metrics(*inputs: Any) -> Metrics:
    """Takes the arguments of `measure`, and then the seconds of each stage."""
    return measure(*inputs[:-1]) | {"seconds": inputs[-1]}


def _terms(job: Job, left: EntitySet, right: EntitySet) -> Terms:
    check_settings_apply(left, right, job)
    return terms_of(left, right)


def _log_run(job: Job, run: TrackedRun, metrics: Metrics) -> None:
    chosen = {f"chosen.{key}": metrics[key] for key in ("encoder", "scheme", "scorer", "cardinality")}
    run.log_settings(job.model_dump(mode="json") | chosen)
    run.log_metrics(flat_numbers(metrics))


def _write(
    out: Path,
    left: EntitySet,
    right: EntitySet,
    training: Training,
    scored: pd.DataFrame,
    resolution: Resolution,
    clusters: pd.DataFrame,
    metrics: Metrics,
) -> pd.DataFrame:
    candidates = ranking(left, right, training, scored)
    result = Result(
        resolution.matches, clusters, candidates, metrics, training.columns, training.relations, left, right
    )
    return pd.DataFrame([(str(path), path.stat().st_size) for path in result.write(out)], columns=["file", "bytes"])
