"""Fine-tuning a job's encoder or cross-encoder on its labels, or on its own confident pairs."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from em_dagster.encoders.checkpoints import Checkpoint, Trainable, checkpoint
from em_dagster.encoders.choice import open_encoder
from em_dagster.encoders.examples import for_encoder, with_texts
from em_dagster.errors import InputError
from em_dagster.evaluation.protocols import among_eleven
from em_dagster.options import Embedding, FineTuning
from em_dagster.reading.labels import VALIDATION_FOLDS, Labels
from em_dagster.text.terms import Terms

FEWEST = 10  # matches to train on, and again to validate on
MOST_VALIDATED = 200  # each costs twelve texts an epoch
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
    """`left` and `right` are corpora, and `ranked` the first pass."""

    def opened(folder: str) -> Trainable:
        return open_encoder(encoder.but(encoder=folder) if folder else encoder, left, right)

    trained_on, *lists = _ranked_lists(terms, labels, ranked, spec.pairs)
    training, validation = (with_texts(part, left, right) for part in lists)
    examples = for_encoder(training, pd.concat([left["text"], right["text"]]), spec)
    return checkpoint(opened, examples, validation, trained_on, spec, store)


def _ranked_lists(
    terms: Terms, labels: Labels, ranked: pd.DataFrame, most: int
) -> tuple[str, pd.DataFrame, pd.DataFrame]:
    """Where the matches come from, then those to train on and those to validate on, each among ten non-matches."""
    trained_on, matches = _matches(labels, ranked)
    known = pd.concat([matches, ranked[ranked["probability"] > 0.5]])[["left", "right"]].drop_duplicates()
    training = among_eleven(terms, matches[~matches["held_out"]].head(most), known)
    return trained_on, training, among_eleven(terms, matches[matches["held_out"]].head(MOST_VALIDATED), known)


def _matches(labels: Labels, ranked: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """The labelled matches if there are enough, else the confident pairs; with a column held_out."""
    confident = ranked[ranked["probability"] > CONFIDENT]
    confident = confident[~confident["left"].isin(labels.pairs["left"][labels.pairs["held_out"]])]
    confident = confident.assign(held_out=confident["left"] % VALIDATION_FOLDS == 0)
    for name, matches in (("labels", labels.matches), ("confident pairs", confident)):
        if min(matches["held_out"].sum(), (~matches["held_out"]).sum()) >= FEWEST:
            return name, matches
    raise InputError(
        f"Fine-tuning needs about {FEWEST * VALIDATION_FOLDS} matches, but the job has {len(labels.matches)} labelled "
        f"and {len(confident)} confident ones. Add labels, or leave fine_tune out."
    )
