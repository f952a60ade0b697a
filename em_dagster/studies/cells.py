"""Training and measuring for one cell of a serialization study. A cell's value is rows of row, metric, ours and n."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np
import pandas as pd

from em_dagster.config.settings import Settings
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.checkpoints import Checkpoint, checkpoint
from em_dagster.encoders.cross import CrossEncoder
from em_dagster.encoders.examples import for_cross_encoder, for_encoder
from em_dagster.encoders.validation import mean_reciprocal_rank, ranks_in_pool
from em_dagster.evaluation.ranking import HITS
from em_dagster.stages.context import Context
from em_dagster.stages.records import Records
from em_dagster.stages.run import run_stages
from em_dagster.stages.scored_pairs import ScoredPairs
from em_dagster.storage.home import Home
from em_dagster.studies.catalogue import Dataset
from em_dagster.studies.corpora import sampled
from em_dagster.studies.profile import Model

TIMED = 100  # entities for each kind of text in Figure 2


def figures(rows: list[tuple[str, str, float, int]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["row", "metric", "ours", "n"])


def tune(model: Model, text: str, seed: int, store: Path, *corpora: pd.DataFrame) -> Checkpoint:
    """One model on all of these sets at once."""

    def joined(split: str) -> pd.DataFrame:
        parts = [sampled(corpus, model.sample, split).assign(source=at) for at, corpus in enumerate(corpora)]
        rows = pd.concat(parts, ignore_index=True)
        return rows.assign(query=rows.groupby(["source", "query"]).ngroup())[["query", "label", "a", "b"]]

    training, spec = joined("train"), model.fine_tune.but(seed=seed)
    if model.kind == "cross-encoder":
        examples = for_cross_encoder(training, model.negatives)
    else:
        examples = for_encoder(training, pd.concat([training["a"], training["b"]]), spec)
    return checkpoint(lambda folder: model.opened(folder, text), examples, joined("valid"), "labels", spec, store)


def among_eleven_cell(
    model: Model, text: str, row: str, corpus: pd.DataFrame, tuned: Checkpoint | None = None
) -> pd.DataFrame:
    test = sampled(corpus, model.sample, "test")
    scores = model.opened(tuned.folder if tuned else "", text).scores(test)
    return figures([(row, "MRR", mean_reciprocal_rank(test, scores), test["query"].nunique())])


def pool_cell(model: Model, rows: dict[str, bool], corpus: pd.DataFrame, tuned: Checkpoint) -> pd.DataFrame:
    """Each test entity is ranked against all the test targets. `rows` says which keep only the pairs that differ."""
    test, encoder = sampled(corpus, model.sample, "test"), model.opened(tuned.folder)
    assert not isinstance(encoder, CrossEncoder), "a pool is searched by vectors"
    a, b = np.split(cached_vectors(encoder, [*test["a"], *test["b"]], None), 2)
    ranks, found = ranks_in_pool(test, a, b), []
    for row, differing in rows.items():
        if len(own := ranks[~test["same_name"].to_numpy()] if differing else ranks):
            found += [(row, f"Hits@{k}", float(np.mean(own <= k)), len(own)) for k in HITS]
            found.append((row, "MRR", float(np.mean(1 / own)), len(own)))
    return figures(found)


def timing_cell(model: Model, rows: list[str], *corpora: pd.DataFrame) -> pd.DataFrame:
    """All in one cell, so that the times can be compared."""
    encoder, found = model.opened(), []
    assert not isinstance(encoder, CrossEncoder), "only encoders embed"
    cached_vectors(encoder, ["warm-up"], None)
    for row, corpus in zip(rows, corpora, strict=True):
        texts = list(sampled(corpus, model.sample, "test")["b"].unique()[:TIMED])
        started = time.perf_counter()
        cached_vectors(encoder, texts, None)
        found.append((row, "ms an entity", 1000 * (time.perf_counter() - started) / len(texts), len(texts)))
    return figures(found)


def records_of(data: Dataset) -> Records:
    """The set as a job has it, with the training and validation labels."""
    return Records(data.left, data.right, data.labels("train", "valid"))


def scored_pairs(home: Home, data: Dataset, job: Settings) -> ScoredPairs:
    return run_stages(job, Context(home), records_of(data)).scored


def matcher_cell(home: Home, data: Dataset, lists: pd.DataFrame) -> pd.DataFrame:
    """A pair that the job's search did not find scores 0."""
    test, scored = lists[lists["split"] == "test"], scored_pairs(home, data, Settings()).pairs
    scores = test.merge(scored, on=["left", "right"], how="left")["probability"].fillna(0).to_numpy()
    return figures([("default matcher", "MRR", mean_reciprocal_rank(test, scores), test["query"].nunique())])
