"""Fine-tuning a job's bi-encoder on its labels, or on its own confident pairs."""

from __future__ import annotations

import hashlib
import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.choice import choose_encoder
from em_dagster.encoders.contrastive import History, train_contrastively
from em_dagster.encoders.pretrained import BiEncoder
from em_dagster.errors import InputError
from em_dagster.evaluation.protocols import among_eleven, mean_reciprocal_rank
from em_dagster.job import Embedding, FineTuning
from em_dagster.reading.labels import VALIDATION_FOLDS, Labels
from em_dagster.text.terms import Terms

FEWEST = 10  # matches to train on, and again to validate on
MOST_VALIDATED = 200  # each costs twelve texts an epoch
CONFIDENT = 0.9  # the first pass's probability from which a pair stands in for a label
HARDEST = 3  # of a match's BM25 non-matches, one of which is its negative: the very hardest may be a duplicate


@dataclass(frozen=True)
class Checkpoint:
    """`folder` holds the tuned model. It is empty if no epoch beat the pretrained one on validation."""

    base: str
    folder: str
    trained_on: str
    pairs: int
    history: History

    def applied_to(self, spec: Embedding) -> Embedding:
        return spec.model_copy(update={"encoder": self.folder or self.base})

    def figures(self) -> dict[str, object]:
        scores = self.history.scores
        return {
            "base": self.base,
            "trained_on": self.trained_on,
            "used": bool(self.folder),
            "pairs": self.pairs,
            "best_epoch": self.history.best_epoch,
            "pretrained_mrr": scores[0],
            "tuned_mrr": max(scores[1:]),
        }


def fine_tune(
    left: pd.DataFrame,
    right: pd.DataFrame,
    terms: Terms,
    labels: Labels,
    ranked: pd.DataFrame,
    encoder: str,
    spec: FineTuning,
    checkpoints: Path,
) -> Checkpoint:
    """`left` and `right` are corpora, and `ranked` the first pass."""
    a, b = left["text"].to_numpy(), right["text"].to_numpy()
    trained_on, matches = _matches(labels, ranked)
    known = pd.concat([matches, ranked[ranked["probability"] > 0.5]])[["left", "right"]].drop_duplicates()
    training = among_eleven(terms, matches[~matches["held_out"]].head(spec.pairs), known)
    validation = among_eleven(terms, matches[matches["held_out"]].head(MOST_VALIDATED), known)
    hard = training[training["label"] == 0].groupby("query").head(HARDEST).sample(frac=1, random_state=spec.seed)
    rows = training[training["label"] == 1].merge(
        hard.drop_duplicates("query"), on=["query", "left"], suffixes=("", "_wrong")
    )
    examples = pd.DataFrame(
        {"anchor": a[rows["left"]], "positive": b[rows["right"]], "negative": b[rows["right_wrong"]]}
    )

    base = BiEncoder(choose_encoder(left, right) if encoder == "auto" else encoder)
    asked = [*a[validation["left"]], *b[validation["right"]]]

    def validate() -> float:
        x, y = np.split(cached_vectors(base, asked, None), 2)
        return mean_reciprocal_rank(validation, np.einsum("ij,ij->i", x, y))

    recipe = repr([base.identity, spec, examples.to_numpy().tolist(), asked])
    folder = checkpoints / hashlib.sha256(recipe.encode()).hexdigest()[:24]
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "history.json").exists():
            (folder / "unfinished").mkdir(parents=True, exist_ok=True)
            history = train_contrastively(base.model, examples, validate, spec, folder / "unfinished")
            if history.best_epoch:
                base.model.save(str(folder / "model"), create_model_card=False)
            (folder / "unfinished/history.json").write_text(json.dumps(asdict(history)))
            (folder / "unfinished/history.json").replace(folder / "history.json")
        shutil.rmtree(folder / "unfinished", ignore_errors=True)
    history = History(**json.loads((folder / "history.json").read_text()))
    return Checkpoint(
        base.name, str(folder / "model") if history.best_epoch else "", trained_on, len(examples), history
    )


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
