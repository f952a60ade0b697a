"""The training loop of every model: mixed precision, accumulation, early stopping, and resuming after a kill.

The loop is our own because the trainers of transformers and sentence-transformers resume from pickles.
"""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.config.encoders import FineTuning
from em_dagster.core.progress import progress
from em_dagster.encoders.devices import mixed_precision

MAX_GRADIENT = 1.0
SAVE_SECONDS = 60  # between saves: the most training that a kill can lose
Loss = Callable[[pd.DataFrame], Any]  # the summed loss of a batch of examples, as a tensor


@dataclass
class History:
    """The loss of each training step and, with validation, the score before training and after each epoch."""

    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        return int(np.argmax(self.scores)) if self.scores else 0

    @property
    def won(self) -> bool:
        """Whether to keep the result: an epoch beat the untrained model, or nothing was validated."""
        return not self.scores or self.best_epoch > 0


def train(
    model: Any,
    examples: pd.DataFrame,
    loss: Loss,
    validate: Callable[[], float] | None,
    spec: FineTuning,
    folder: Path,
    to_beat: float | None = None,
) -> History:
    """Train the module's weights that require gradients, and leave them at their best epoch. Resume from `folder`.

    An epoch wins if it beats the score `to_beat`, which by default is the module's own before training.
    """
    import torch

    weights = {name: tensor for name, tensor in model.named_parameters() if tensor.requires_grad}
    optimizer = torch.optim.AdamW(weights.values(), spec.learning_rate, fused=True)
    state, best = folder / "resume.safetensors", folder / "best.safetensors"
    history = _restore(weights, optimizer, state) if state.exists() else History()
    if validate and not history.scores:
        history.scores.append(validate() if to_beat is None else to_beat)

    size, batch_size, saved = spec.batch_size * spec.accumulation, spec.batch_size, time.monotonic()
    per_epoch = math.ceil(len(examples) / size)
    total = min(per_epoch * spec.epochs, spec.steps or per_epoch * spec.epochs)
    warm_up = max(spec.warm_up if spec.warm_up >= 1 else spec.warm_up * total, 1)
    for step in progress(range(len(history.losses), total), "  steps"):
        if len(history.scores) - 1 - history.best_epoch >= spec.patience:
            break
        # Order and dropout come from the step's number, so that a resumed run equals an unbroken one.
        epoch, place = divmod(step, per_epoch)
        order = np.random.default_rng([spec.seed, epoch]).permutation(len(examples))[place * size : (place + 1) * size]
        torch.manual_seed(spec.seed * total + step)
        for group in optimizer.param_groups:
            group["lr"] = spec.learning_rate * min((step + 1) / warm_up, (total - step) / max(total - warm_up, 1), 1)
        while (value := _gradients(model, examples.iloc[order], loss, batch_size)) is None:
            batch_size //= 2
        torch.nn.utils.clip_grad_norm_(weights.values(), MAX_GRADIENT)
        optimizer.step()
        history.losses.append(value)

        if validate and (place == per_epoch - 1 or step == total - 1):
            history.scores.append(validate())
            if history.best_epoch == epoch + 1:
                _save(weights, None, history, best)
        if time.monotonic() - saved >= SAVE_SECONDS:
            _save(weights, optimizer, history, state)
            saved = time.monotonic()
    if history.best_epoch:
        _restore(weights, optimizer, best)
    return history


def _gradients(model: Any, examples: pd.DataFrame, loss: Loss, batch_size: int) -> float | None:
    """Accumulate the examples' gradients and return their mean loss, or None if the batch does not fit the GPU."""
    import torch

    model.train().zero_grad()
    total = 0.0
    try:
        for start in range(0, len(examples), batch_size):
            with mixed_precision():
                share = loss(examples.iloc[start : start + batch_size]) / len(examples)
            share.backward()
            total += share.item()
    except torch.OutOfMemoryError:
        if batch_size == 1:
            raise
        return None
    return total


def _save(weights: dict[str, Any], optimizer: Any, history: History, path: Path) -> None:
    from safetensors.torch import save_file

    tensors: dict[str, Any] = {}
    for name, tensor in weights.items():
        kinds = {"weights": tensor.data, **(optimizer.state[tensor] if optimizer else {})}
        tensors |= {f"{kind}:{name}": value.cpu().contiguous() for kind, value in kinds.items()}
    save_file(tensors, path.with_suffix(".part"), {"history": json.dumps(asdict(history))})
    path.with_suffix(".part").replace(path)


def _restore(weights: dict[str, Any], optimizer: Any, path: Path) -> History:
    from safetensors import safe_open

    with safe_open(path, "pt") as saved:
        for key in saved.keys():  # noqa: SIM118 (not a dict)
            kind, name = key.split(":")
            if kind == "weights":
                weights[name].data.copy_(saved.get_tensor(key))
            else:
                optimizer.state[weights[name]][kind] = saved.get_tensor(key).to(weights[name].device, copy=True)
        return History(**json.loads(saved.metadata()["history"]))
