"""Trained models, each in a folder named by a hash of its inputs, so that nothing is trained twice."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from filelock import FileLock

from em_dagster.config.encoders import Embedding, FineTuning, Objective
from em_dagster.encoders.training import History, Loss, train
from em_dagster.encoders.validation import mean_reciprocal_rank


class Trainable(Protocol):
    """A model that can be fine-tuned."""

    name: str
    identity: str

    def for_training(self, objective: Objective, spec: FineTuning) -> tuple[Any, Loss]:
        """Return the module, in which the weights to train require gradients, and its loss function."""

    def scores(self, pairs: pd.DataFrame) -> np.ndarray:
        """Return the similarity of the texts in the columns a and b, for each row."""

    def save(self, folder: Path) -> None: ...


@dataclass(frozen=True)
class Checkpoint:
    """The result of fine-tuning. `folder` holds the tuned model, or is "" if no epoch beat the pretrained one.

    By objective, `losses` has each step's loss, and `scores` the validation MRR before training and after each epoch.
    """

    base: str
    folder: str
    trained_on: str
    pairs: int
    losses: dict[str, list[float]]
    scores: dict[str, list[float]]

    @property
    def model(self) -> str:
        return self.folder or self.base

    def applied_to(self, spec: Embedding) -> Embedding:
        """Return the embedding settings with the tuned model as the encoder, if there is one."""
        return spec.but(encoder=self.folder, llm2vec=None) if self.folder else spec

    def figures(self) -> dict[str, object]:
        """Return the summary of the training for the job's metrics."""
        curves = list(self.scores.values())
        return {
            "base": self.base,
            "trained_on": self.trained_on,
            "used": bool(self.folder),
            "pairs": self.pairs,
            "steps": sum(map(len, self.losses.values())),
            "pretrained_mrr": curves[0][0],
            "tuned_mrr": max(score for curve in curves for score in curve[1:]),
        }


def checkpoint(
    opened: Callable[[str], Trainable],
    examples: dict[Objective, pd.DataFrame],
    validation: pd.DataFrame,
    trained_on: str,
    spec: FineTuning,
    store: Path,
    pretrained: float | None = None,
) -> Checkpoint:
    """Train for each objective in turn, starting from the last model that won on `validation` (query, label, a, b).

    `opened` loads the model in a folder, or the pretrained one for "". That one's score may be given as
    `pretrained`, if training starts from something else.
    """
    best, histories = "", {}
    for objective, rows in examples.items():
        folder, histories[str(objective)] = _trained(opened(best), objective, rows, validation, spec, store, pretrained)
        best = str(folder) if histories[objective].won else best
    return Checkpoint(
        opened("").name,
        best,
        trained_on,
        max(map(len, examples.values())),
        {objective: history.losses for objective, history in histories.items()},
        {objective: history.scores for objective, history in histories.items()},
    )


def _trained(
    model: Trainable,
    objective: Objective,
    rows: pd.DataFrame,
    validation: pd.DataFrame,
    spec: FineTuning,
    store: Path,
    pretrained: float | None,
) -> tuple[Path, History]:
    """Train for one objective, unless `store` has the result already. Return the model's folder and its history."""

    def validate() -> float:
        return mean_reciprocal_rank(validation, model.scores(validation))

    recipe = repr([model.identity, objective, spec, rows.to_numpy().tolist(), validation.to_numpy().tolist()])
    folder = store / hashlib.sha256(recipe.encode()).hexdigest()[:24]
    unfinished = folder / "unfinished"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "history.json").exists():
            import torch

            unfinished.mkdir(parents=True, exist_ok=True)
            torch.manual_seed(spec.seed)  # for new heads and adapters
            module, loss = model.for_training(objective, spec)
            history = train(module, rows, loss, validate if len(validation) else None, spec, unfinished, pretrained)
            if history.won:
                model.save(folder / "model")
            (unfinished / "history.json").write_text(json.dumps(asdict(history)))
            (unfinished / "history.json").replace(folder / "history.json")
        shutil.rmtree(unfinished, ignore_errors=True)
    return folder / "model", History(**json.loads((folder / "history.json").read_text()))


def unfreeze(transformer: Any, spec: FineTuning) -> None:
    """Make a transformer's weights trainable, with its word embeddings only if `spec` asks for them."""
    transformer.requires_grad_(True).get_input_embeddings().requires_grad_(spec.word_embeddings)
    if spec.gradient_checkpointing:
        recompute_activations(transformer)


def recompute_activations(transformer: Any) -> None:
    """Turn on gradient checkpointing, which trades time for memory."""
    transformer.activation_checkpointing_enable({"use_reentrant": False})
