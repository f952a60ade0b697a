"""Training a job's segmenter, and finding the hard cases: the left entities that it cannot trust the scorer on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.config.judges import Segmenting
from em_dagster.core.errors import InputError
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.judging.distances import Nearest, by_embedding, by_ranking
from em_dagster.judging.segmenter import Segmenter, separation, train_segmenter
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.scoring.pairs import labels_of
from em_dagster.scoring.scorer import Training

FEWEST_HELD_OUT = 100  # entities: fewer have too few errors to learn from, and their quantiles are noise
MOST_PAIRS = 200_000  # past that, those of an even sample of the entities give the same quantiles
# Quantiles call a fixed share of any job hard. Probabilities say more, so past these they overrule the SVM.
BEYOND_DOUBT, IN_DOUBT = 0.001, 0.2


@dataclass(frozen=True)
class Segmentation:
    """A trained segmenter. `trial` lists the held-out left entities that were hard before their labels were used."""

    segmenter: Segmenter
    over: str
    trained_on: str
    trial: np.ndarray
    validation: dict[str, Any]

    def figures(self) -> dict[str, Any]:
        hard, simple = self.segmenter.examples
        own = {"over": self.over, "trained_on": self.trained_on, "hard_examples": hard, "simple_examples": simple}
        return own | ({"validation": self.validation} if self.validation["cases"] else {})


def segment(
    training: Training,
    scored: pd.DataFrame,
    embeddings: Embeddings,
    labels: Labels,
    spec: Segmenting,
    segmenter: Segmenter | None = None,
) -> Segmentation:
    """Train the segmenter on the held-out labels' validation scores or, with too few, on all distance gaps.

    The `segmenter` of a reused model is kept.
    """
    if spec.over == "embeddings" and not len(embeddings):
        raise InputError(
            "The segmenter is over embeddings, but nothing was embedded. Name an encoder, or leave it out."
        )
    held_out = labels.pairs[labels.pairs["held_out"]]
    before = _nearest(training.validation_scores, embeddings, spec)
    correct = top_is_correct(before, held_out, training.validation_scores if spec.over == "ranking" else None)
    trained_on = "labels" if len(correct) >= FEWEST_HELD_OUT else "gaps"
    if not segmenter and trained_on == "labels":
        segmenter = train_segmenter(before.distances, correct, spec)
    elif not segmenter:
        sample = _undecided(scored[scored["left"] % (len(scored) // MOST_PAIRS + 1) == 0])
        segmenter = train_segmenter(_nearest(sample, embeddings, spec).distances, None, spec)
    hard = is_hard(segmenter, before, training.validation_scores if spec.over == "ranking" else None)
    return Segmentation(segmenter, spec.over, trained_on, before.left[hard], separation(hard, correct))


def hard_cases(
    left: EntitySet, segmentation: Segmentation, scored: pd.DataFrame, embeddings: Embeddings, spec: Segmenting
) -> pd.DataFrame:
    """Return the hard cases as left and doubt (the chance that its least certain pair is misjudged), highest first."""
    eligible = left.wanted
    if spec.over == "ranking":  # whatever the SVM says, an entity that is beyond doubt is not hard
        in_doubt = scored["left"][_pair_doubt(scored) > BEYOND_DOUBT]
        eligible = eligible & (np.bincount(in_doubt, minlength=len(left)) > 0)
    ranked = _undecided(scored[eligible[scored["left"]]])
    nearest = _nearest(ranked, embeddings, spec)
    hard = nearest.left[is_hard(segmentation.segmenter, nearest, ranked if spec.over == "ranking" else None)]
    cases = pd.DataFrame({"left": hard.astype(ranked["left"].dtype), "doubt": doubt_of(ranked, hard)})
    return cases.sort_values("doubt", ascending=False, kind="stable", ignore_index=True)


def is_hard(segmenter: Segmenter, nearest: Nearest, ranked: pd.DataFrame | None) -> np.ndarray:
    """Return which entities are hard: by the SVM, which clear probabilities in `ranked` overrule."""
    hard = segmenter.hardness(nearest.distances) > 0
    if ranked is None:
        return hard
    doubt = doubt_of(ranked, nearest.left)
    return (hard & (doubt > BEYOND_DOUBT)) | (doubt > IN_DOUBT)


def top_is_correct(nearest: Nearest, known: pd.DataFrame, ranked: pd.DataFrame | None) -> np.ndarray:
    """Return whether each entity ranks a known partner first. One with none is right unless a non-match is likely."""
    first = labels_of(pd.DataFrame({"left": nearest.left, "right": nearest.first}), known)
    partnered = np.isin(nearest.left, known["left"][known["label"] == 1])
    if ranked is None:
        return np.where(partnered, first == 1, first != 0)
    misled = ranked["left"][(labels_of(ranked, known) == 0) & (ranked["probability"] > 0.5)]
    return np.where(partnered, first == 1, True) & ~np.isin(nearest.left, misled)


def measured_separation(hard: pd.DataFrame, scored: pd.DataFrame, truth: pd.DataFrame) -> dict[str, Any]:
    """Return the segmenter's precision and recall on the truth's left entities that no label decides."""
    ranked = _undecided(scored[scored["left"].isin(truth["left"])])
    nearest = by_ranking(ranked, 2)
    return separation(np.isin(nearest.left, hard["left"]), top_is_correct(nearest, truth, ranked))


def _undecided(scored: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs that labels have not decided."""
    return scored[scored["label"].isna() & (scored["probability"] > 0)]


def doubt_of(ranked: pd.DataFrame, entities: np.ndarray) -> np.ndarray:
    """Return the doubt of each of these left entities: that of its least certain pair."""
    left, of_pair = ranked["left"].to_numpy(), _pair_doubt(ranked)
    doubt = np.zeros(left.max(initial=0) + 1, of_pair.dtype)
    np.maximum.at(doubt, left, of_pair)
    return doubt[entities]


def _pair_doubt(ranked: pd.DataFrame) -> np.ndarray:
    probability = ranked["probability"].to_numpy()
    return np.minimum(probability, 1 - probability)


def _nearest(ranked: pd.DataFrame, embeddings: Embeddings, spec: Segmenting) -> Nearest:
    if spec.over == "ranking":
        return by_ranking(ranked, spec.k)
    rows = np.isin(embeddings.left, ranked["left"])
    vectors = embeddings.left_vectors[rows], embeddings.right_vectors
    return by_embedding(embeddings.left[rows], vectors[0], embeddings.right, vectors[1], spec.k)[0]
