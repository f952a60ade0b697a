"""How MLflow opens a registered model of any kind, for `mlflow.pyfunc.load_model` and `mlflow models serve`."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.choice import open_encoder
from em_dagster.encoders.cross import CrossEncoder
from em_dagster.errors import InputError
from em_dagster.model.lookup import Lookup
from em_dagster.options import Embedding

FORMAT_VERSION = 1
SETTINGS_FILE = "em-dagster.json"  # beside the model's own files: the format, the kind, and how to open it


@dataclass(frozen=True)
class Model:
    function: Callable[[pd.DataFrame], Any]

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        return self.function(pd.DataFrame([model_input] if _is_one_record(model_input) else model_input, dtype=object))


def _is_one_record(given: object) -> bool:
    return isinstance(given, dict) and not all(isinstance(value, list | np.ndarray) for value in given.values())


def settings_of(folder: Path) -> dict[str, Any]:
    if not (folder / SETTINGS_FILE).is_file():
        raise InputError(f"{folder} holds no em-dagster model. Restore it, or name another version.")
    settings = json.loads((folder / SETTINGS_FILE).read_text())
    if settings["format"] > FORMAT_VERSION:
        raise InputError(f"The model in {folder} was saved by a newer release. Upgrade em-dagster.")
    return dict(settings)


def _load_pyfunc(path: str) -> Model:
    """A job's model takes records. An encoder takes a column of texts, and a cross-encoder two."""
    settings = settings_of(Path(path))
    if settings["kind"] == "matcher":
        lookup = Lookup(Path(path))
        return Model(lambda rows: lookup.predict(rows.to_dict("records")))
    if settings["kind"] == "cross-encoder":
        cross = CrossEncoder(path, settings["pairwise"], settings["max_tokens"])
        return Model(lambda pairs: cross.scores(pairs.set_axis(["a", "b"], axis=1)))
    encoder = open_encoder(Embedding(encoder=path, max_tokens=settings.get("max_tokens")))
    return Model(lambda texts: cached_vectors(encoder, list(texts.iloc[:, 0]), None))
