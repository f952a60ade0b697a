"""What the stages know of the world outside the job."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from em_dagster.core.errors import InputError
from em_dagster.storage.home import Home


def _unregistered(model: str) -> str:
    if model.startswith("models:"):
        raise InputError(f"{model} is in MLflow, which this call does not use. Run the job with em-dagster run.")
    return model


@dataclass(frozen=True)
class Context:
    """The defaults are those of the Python call, which has no registry and no earlier run."""

    home: Home
    locate: Callable[[str], str] = _unregistered  # from a model's name in a job to its name on the hub or its folder
    model: Callable[[], str] = str  # returns the folder of the model to reuse, or "" if there is none
    pinned: bool = False  # whether the job names that model, and so must reuse it
    retrain: bool = False
    release: str = ""  # the version of the code that trains. A model from other code is not reused
