"""Fine-tuning a job's encoder or cross-encoder on its labels, or on its own confident pairs."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from em_dagster.config.encoders import Embedding, FineTuning, Sdea
from em_dagster.core.errors import InputError
from em_dagster.encoders.cache import cosines
from em_dagster.encoders.checkpoints import Checkpoint, Trainable, checkpoint
from em_dagster.encoders.choice import open_encoder, open_trainable
from em_dagster.encoders.examples import for_cross_encoder, for_encoder, with_texts
from em_dagster.encoders.validation import mean_reciprocal_rank
from em_dagster.evaluation.protocols import with_hard_negatives
from em_dagster.graphs.sdea import TextStage, among_nearest
from em_dagster.reading.labels import VALIDATION_FOLDS, Labels
from em_dagster.scoring.pairs import both_ways
from em_dagster.text.terms import Terms

FEWEST = 10  # matches to train on, and again to validate on
MOST_VALIDATED = 200  # matches to validate on; each costs twelve texts an epoch
SDEA_VALIDATED = 500  # likewise, at two texts each
NEGATIVES = 2  # for each match that a cross-encoder learns from
CONFIDENT = 0.9  # the first pass's probability from which a pair stands in for a label


def fine_tune(
    left: pd.DataFrame,
    right: pd.DataFrame,
    terms: Terms,
    labels: Labels,
    ranked: pd.DataFrame,
    encoder: Embedding,
    spec: FineTuning,
    store: Path,
) -> Checkpoint:
    """Fine-tune the job's bi-encoder. `left` and `right` are corpora, and `ranked` has the first pass's pairs."""

    def opened(folder: str) -> Trainable:
        return open_trainable(encoder.but(encoder=folder) if folder else encoder, left, right)

    trained_on, *lists = _ranked_lists(terms, labels, ranked, spec.pairs)
    training, validation = (with_texts(part, left, right) for part in lists)
    examples = for_encoder(training, pd.concat([left["text"], right["text"]]), spec)
    return checkpoint(opened, examples, validation, trained_on, spec, store)


def tune_cross_encoder(
    left: pd.DataFrame,
    right: pd.DataFrame,
    terms: Terms,
    labels: Labels,
    ranked: pd.DataFrame,
    opened: Callable[[str], Trainable],
    spec: FineTuning,
    store: Path,
) -> Checkpoint:
    """Fine-tune the cross-encoder on each match and its hardest non-matches: labelled ones first, then BM25's."""
    trained_on, *lists = _ranked_lists(terms, labels, ranked, spec.pairs)
    labelled = labels.pairs[(labels.pairs["label"] == 0) & ~labels.pairs["held_out"]].merge(ranked)
    labelled = with_texts(labelled.nlargest(NEGATIVES * lists[0]["query"].nunique(), "unlabelled"), left, right)
    training, validation = (with_texts(part, left, right) for part in lists)
    mined = for_cross_encoder(training, 1 if len(labelled) >= training["query"].nunique() else NEGATIVES)["supervised"]
    examples = pd.concat([mined, labelled[mined.columns]]).drop_duplicates()
    return checkpoint(opened, {"supervised": examples}, validation, trained_on, spec, store)


def tune_text_stage(
    left: pd.DataFrame,
    right: pd.DataFrame,
    labels: Labels,
    ranked: pd.DataFrame,
    encoder: Embedding,
    spec: Sdea,
    store: Path,
) -> Checkpoint:
    """Fine-tune SDEA's text encoder on the known matches."""
    backbone, (trained_on, matches) = open_encoder(encoder, left, right), known_matches(labels, ranked)
    texts = with_texts(matches.sample(frac=1, random_state=0), left, right)
    examples = texts.loc[~texts["held_out"], ["a", "b"]].head(spec.text.pairs).set_axis(["anchor", "positive"], axis=1)
    validation = among_nearest(backbone, *texts.loc[texts["held_out"], ["a", "b"]].head(SDEA_VALIDATED).to_numpy().T)
    stage = TextStage(backbone.name, spec.first_token, examples)
    pretrained = mean_reciprocal_rank(validation, cosines(backbone, validation, None))
    return checkpoint(lambda _: stage, {"supervised": examples}, validation, trained_on, spec.text, store, pretrained)


def _ranked_lists(
    terms: Terms, labels: Labels, ranked: pd.DataFrame, most: int
) -> tuple[str, pd.DataFrame, pd.DataFrame]:
    """Return where the matches come from, then the training and the validation matches, each among ten non-matches."""
    trained_on, matches = known_matches(labels, ranked)
    known = pd.concat([matches, ranked[ranked["probability"] > 0.5]])[["left", "right"]].drop_duplicates()
    if terms.within:  # a record is no non-match of itself, nor of one that lists it as a duplicate
        known = pd.concat([both_ways(known), matches[["left"]].assign(right=matches["left"])]).drop_duplicates()
    training = with_hard_negatives(terms, matches[~matches["held_out"]].head(most), known)
    return trained_on, training, with_hard_negatives(terms, matches[matches["held_out"]].head(MOST_VALIDATED), known)


def known_matches(labels: Labels, ranked: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """Return "labels" and the labelled matches if there are enough, else "confident pairs" and those; with held_out."""
    confident = ranked[ranked["probability"] > CONFIDENT]
    confident = confident[~confident["left"].isin(labels.pairs["left"][labels.pairs["held_out"]])]
    confident = confident.assign(held_out=confident["left"] % VALIDATION_FOLDS == 0)
    for name, matches in (("labels", labels.matches), ("confident pairs", confident)):
        if min(matches["held_out"].sum(), (~matches["held_out"]).sum()) >= FEWEST:
            return name, matches
    raise InputError(
        f"Fine-tuning needs about {FEWEST * VALIDATION_FOLDS} matches, but the job has {len(labels.matches)} labelled "
        f"and {len(confident)} confident ones. Add labels, or leave the training out."
    )
