"""The whole job as one Python call, with no Dagster and no MLflow."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from em_dagster.candidates.dense import build_indexes, search_indexes
from em_dagster.candidates.lexical import lexical_candidates
from em_dagster.candidates.seeds import seed_pairs
from em_dagster.encoders.embeddings import embed
from em_dagster.encoders.tuning import fine_tune
from em_dagster.errors import InputError
from em_dagster.evaluation.metrics import measure
from em_dagster.home import Home
from em_dagster.job import Settings
from em_dagster.reading.labels import read_labels
from em_dagster.reading.sources import Source, check_settings_apply, read_source
from em_dagster.reporting.result import Result
from em_dagster.resolution.clusters import cluster
from em_dagster.resolution.matches import ranking, resolve
from em_dagster.scoring.scorer import first_pass, score, train
from em_dagster.serialization.choice import compare_schemes
from em_dagster.serialization.corpus import serialize
from em_dagster.text.terms import terms_of

Given: TypeAlias = str | PathLike[str] | pd.DataFrame


def match(
    left: Given, right: Given, *, labels: Given | None = None, truth: Given | None = None, **settings: Any
) -> Result:
    """Find the records or entities of `left` and `right` that are the same thing.

    Each source is a path or a DataFrame. The settings are the keys of a job file, such as `id="sku"`,
    `ignore=["notes"]`, `cardinality="many-to-one"` or `encoder="none"`. Bad input raises `InputError`.
    """
    job = Settings.checked(settings, "em_dagster.match")
    if job.encoder.startswith("models:"):
        raise InputError(f"{job.encoder} is in MLflow, which this call does not use. Run the job with em-dagster run.")
    seconds: dict[str, float] = {}

    @contextmanager
    def timed(stage: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        seconds[stage] = round(time.monotonic() - started, 2)

    with timed("records"):
        a = read_source(_source(left), "left", job.reading("left"))
        b = read_source(_source(right), "right", job.reading("right"))
        check_settings_apply(a, b, job)
        told, true = (read_labels(None if s is None else _source(s), a, b, job.encoding) for s in (labels, truth))
    cache = None if job.encoder == "none" else Home.find().vectors
    with timed("terms"):
        terms = terms_of(a, b)
    with timed("corpora"):
        scheme: str = job.scheme
        if scheme == "auto":
            scheme = compare_schemes(a, b, terms, told, job.walks, job.embedding, cache)["scheme"][0]
        corpora = serialize(a, scheme, job.walks), serialize(b, scheme, job.walks)
    with timed("first_pass"):
        seeds = seed_pairs(a, b, *corpora, told, job.embedding, cache)
        first = first_pass(a, b, terms, lexical_candidates(terms), seeds, told, job.cardinality)
    spec, checkpoint = job.embedding, None
    if job.fine_tune:
        with timed("encoder_checkpoint"):
            checkpoint = fine_tune(
                *corpora, terms, told, first.ranked, job.encoder, job.fine_tune, Home.find().checkpoints
            )
            spec = checkpoint.applied_to(spec)
    with timed("embeddings"):
        embeddings = embed(*corpora, first.ranked, first.collective, spec, cache)
    with timed("scorer"):
        training = train(a, b, terms, first, search_indexes(embeddings, build_indexes(embeddings)), told)
        scored = score(training, told)
    with timed("matches"):
        resolution = resolve(a, b, terms, training, scored)
        clusters, candidates = cluster(a, b, resolution.matches), ranking(a, b, training, scored)
    metrics = measure(a, b, told, true, embeddings, training, scored, resolution, checkpoint) | {"seconds": seconds}
    return Result(resolution.matches, clusters, candidates, metrics, training.columns, training.relations, a, b)


def _source(given: Given) -> Source:
    return given if isinstance(given, pd.DataFrame) else Path(given).expanduser()
