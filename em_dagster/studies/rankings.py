"""The rankings that Seg-Align starts from, by each of the small models."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from em_dagster.comparing.levels import Comparer
from em_dagster.config.encoders import Embedding, Walks
from em_dagster.config.settings import Settings
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.encoders.choice import open_encoder
from em_dagster.fields.values import Table
from em_dagster.judging.distances import by_embedding
from em_dagster.scoring.competition import places
from em_dagster.scoring.scorer import FirstPass
from em_dagster.scoring.weights import prior_weights
from em_dagster.serialization.corpus import serialize
from em_dagster.stages.candidate_index import embed_sides, tune_encoder
from em_dagster.stages.comparison import Comparison
from em_dagster.stages.context import Context
from em_dagster.stages.corpora import Corpora, write_corpora
from em_dagster.stages.fields import fit_features
from em_dagster.stages.previous_model import find_previous_model
from em_dagster.storage.home import Home
from em_dagster.studies.catalogue import Dataset
from em_dagster.studies.matcher import records_of, scored_pairs

MOST_OPTIONS = 20
POOL, WHOLE = "test targets", "whole graph"


@dataclass(frozen=True)
class Untrained:
    """An encoder as it is published. It reads the names alone, or all `values` as SDEA does."""

    name: str
    values: bool


@dataclass(frozen=True)
class Rankings:
    """The candidates of the validation and test entities, best first: left, right, probability and any distance.

    `ranked` is against `pool`, which the segmenter works in, and `other` has the test entities against the other one.
    """

    pool: str
    ranked: pd.DataFrame
    other: pd.DataFrame


def rank_entities(home: Home, model: Settings | Untrained, data: Dataset, sdea: Checkpoint | None) -> Rankings:
    """Rank by an untrained encoder, by an SDEA checkpoint, or else by a whole job with these settings."""
    if isinstance(model, Settings):
        return _by_sdea(home, model, data, sdea) if sdea else _by_matcher(home, model, data)
    sides = data.left, data.right
    corpora = [serialize(side, "values", Walks()) for side in sides]
    encoder = open_encoder(Embedding(encoder=model.name), *corpora)
    texts = [corpus["text"] if model.values else side.names for corpus, side in zip(corpora, sides, strict=True)]
    return _by_vectors(data, *(cached_vectors(encoder, list(own), home.vectors) for own in texts))


def _by_matcher(home: Home, job: Settings, data: Dataset) -> Rankings:
    """Rank by a job's probabilities. The validation entities have those from before their labels were used."""
    values, test = scored_pairs(home, data, job), data.matches("test")
    validation_scores = values.training.validation_scores
    scored = values.pairs[validation_scores.columns]
    scored = scored[scored["left"].isin(test["left"])]
    ranked = pd.concat([validation_scores[~validation_scores["left"].isin(test["left"])], scored])
    return Rankings(WHOLE, _best(ranked), _best(scored[scored["right"].isin(test["right"])]))


def tune_sdea(home: Home, job: Settings, data: Dataset) -> Checkpoint:
    """Train SDEA on the set's training labels."""
    own, corpora, first = _before_sdea(home, job, data)
    return tune_encoder(job, Context(home), own.records, own.previous, own.features, corpora, first)


def _before_sdea(home: Home, job: Settings, data: Dataset) -> tuple[Comparison, Corpora, FirstPass]:
    """Run the stages that SDEA needs. It learns from labels alone, so its first pass is empty."""
    context, records = Context(home), records_of(data)
    previous = find_previous_model(job, context, records)
    comparison = Comparison(job, records, previous, fit_features(job, records, previous))
    nothing = pd.DataFrame({"left": [], "right": [], "probability": []}).astype({"left": int, "right": int})
    first = FirstPass(nothing, prior_weights(Comparer([], [Table(0, {})])), "one-to-one", "one-to-one", collective=True)
    return comparison, write_corpora(job, context, records, comparison.features), first


def _by_sdea(home: Home, job: Settings, data: Dataset, tuned: Checkpoint) -> Rankings:
    own, corpora, first = _before_sdea(home, job, data)
    embeddings = embed_sides(job, Context(home), own.records, own.previous, corpora, first, tuned)
    return _by_vectors(data, embeddings.left_vectors, embeddings.right_vectors)


def _by_vectors(data: Dataset, a: np.ndarray, b: np.ndarray) -> Rankings:
    """Rank by distance. The validation pool is as large as the test's, so that the SVM learns on like distances."""

    def ranked(entities: pd.Series, targets: np.ndarray) -> pd.DataFrame:
        left, right = np.unique(entities), np.unique(targets)
        nearest, found = by_embedding(left, a[left], right, b[right], MOST_OPTIONS)
        rows = {"left": left.repeat(MOST_OPTIONS), "right": found.ravel(), "distance": nearest.distances.ravel()}
        # Vectors give no probabilities. These only keep the order, for a verdict to be weighed against.
        prior = np.tile(0.6 * 0.4 ** np.arange(MOST_OPTIONS), len(left))
        return pd.DataFrame(rows).assign(probability=prior).query("right >= 0")

    valid, test = data.matches("valid"), data.matches("test")
    targets = test["right"].to_numpy()
    pooled = [ranked(valid["left"], np.r_[valid["right"], targets[len(valid) :]]), ranked(test["left"], targets)]
    return Rankings(POOL, pd.concat(pooled, ignore_index=True), ranked(test["left"], np.arange(len(b))))


def _best(ranked: pd.DataFrame) -> pd.DataFrame:
    kept = ranked[places(ranked["left"].to_numpy(), ranked["probability"].to_numpy()) < MOST_OPTIONS]
    return kept.sort_values(["left", "probability"], ascending=[True, False], ignore_index=True)
