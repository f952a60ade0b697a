"""Contrastive training of a bi-encoder, with early stopping, that resumes after a kill.

The loop is our own because the trainers of transformers and sentence-transformers resume from pickles.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.job import FineTuning
from em_dagster.progress import progress

SCALE = 20.0  # of the cosines in the cross-entropy; sentence-transformers' default
WARM_UP = 0.1  # of the steps, after which the rate falls linearly
MAX_GRADIENT = 1.0
SAVE_STEPS = 20  # the most that a kill can cost


@dataclass
class History:
    """The loss of each step, and the validation score before training and after each epoch."""

    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """0 if no epoch beat the pretrained model."""
        return int(np.argmax(self.scores))


def train_contrastively(
    model: Any, examples: pd.DataFrame, validate: Callable[[], float], spec: FineTuning, folder: Path
) -> History:
    """Leaves the SentenceTransformer at its best epoch. `examples` has the texts anchor, positive and negative."""
    import torch
    from safetensors.torch import load_model, save_model

    optimizer = torch.optim.AdamW(model.parameters(), spec.learning_rate)
    state, best = folder / "resume.safetensors", folder / "best.safetensors"
    history = _restore(model, optimizer, state) if state.exists() else History(scores=[validate()])
    if spec.gradient_checkpointing:
        model[0].auto_model.activation_checkpointing_enable({"use_reentrant": False})

    size = spec.batch_size * spec.accumulation
    per_epoch = math.ceil(len(examples) / size)
    total = per_epoch * spec.epochs
    for step in progress(range(len(history.losses), total), "  steps"):
        if len(history.scores) - 1 - history.best_epoch >= spec.patience:
            break
        # Order and dropout come from the step's number, so that a resumed run equals an unbroken one.
        epoch, place = divmod(step, per_epoch)
        order = np.random.default_rng([spec.seed, epoch]).permutation(len(examples))[place * size : (place + 1) * size]
        torch.manual_seed(spec.seed * total + step)
        for group in optimizer.param_groups:
            group["lr"] = spec.learning_rate * min((step + 1) / (WARM_UP * total), (total - step) / total)
        history.losses.append(_step(model, optimizer, examples.iloc[order], spec.batch_size))

        if place == per_epoch - 1:
            history.scores.append(validate())
            if history.best_epoch == epoch + 1:
                save_model(model, str(best.with_suffix(".part")))
                best.with_suffix(".part").replace(best)
        if place == per_epoch - 1 or (step + 1) % SAVE_STEPS == 0:
            _save(model, optimizer, history, state)
    if history.best_epoch:
        load_model(model, best)
    return history


def _step(model: Any, optimizer: Any, examples: pd.DataFrame, batch_size: int) -> float:
    """Each anchor must pick its positive from all the positives and negatives of its batch."""
    import torch
    from sentence_transformers.util import batch_to_device

    def vectors(texts: list[str]) -> Any:
        embedded = model(batch_to_device(model.preprocess(texts), model.device))["sentence_embedding"]
        return torch.nn.functional.normalize(embedded.float())

    model.train()
    optimizer.zero_grad()
    total = 0.0
    for start in range(0, len(examples), batch_size):
        batch = examples.iloc[start : start + batch_size]
        anchors, options = list(batch["anchor"]), [*batch["positive"], *batch["negative"]]
        with torch.autocast("cuda", torch.bfloat16, enabled=model.device.type == "cuda"):
            logits = SCALE * vectors(anchors) @ vectors(options).T
        # Another copy of an anchor's own partner is no negative.
        partners = set(zip(anchors, batch["positive"], strict=True))
        same = [
            [at != own and (anchor, text) in partners for at, text in enumerate(options)]
            for own, anchor in enumerate(anchors)
        ]
        logits = logits.float().masked_fill(torch.tensor(same, device=model.device), -torch.inf)
        loss = torch.nn.functional.cross_entropy(logits, torch.arange(len(batch), device=model.device), reduction="sum")
        (loss / len(examples)).backward()
        total += loss.item() / len(examples)
    torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT)
    optimizer.step()
    return total


def _save(model: Any, optimizer: Any, history: History, path: Path) -> None:
    from safetensors.torch import save_file

    tensors: dict[str, Any] = {}
    for name, weights in model.named_parameters():
        tensors |= {f"{kind}:{name}": t for kind, t in [("weights", weights.data), *optimizer.state[weights].items()]}
    save_file(tensors, path.with_suffix(".part"), {"history": json.dumps(asdict(history))})
    path.with_suffix(".part").replace(path)


def _restore(model: Any, optimizer: Any, path: Path) -> History:
    from safetensors import safe_open

    parameters = dict(model.named_parameters())
    with safe_open(path, "pt") as saved:
        for key in saved.keys():  # noqa: SIM118 (not a dict)
            kind, name = key.split(":")
            tensor, weights = saved.get_tensor(key), parameters[name]
            if kind == "weights":
                weights.data.copy_(tensor)
            else:
                optimizer.state[weights][kind] = (
                    tensor.clone() if kind == "step" else tensor.to(weights.device, copy=True)
                )
        return History(**json.loads(saved.metadata()["history"]))
