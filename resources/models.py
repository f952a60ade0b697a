"""How MLflow opens a registered model of any kind, for `mlflow.pyfunc.load_model` and `mlflow models serve`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.choice import open_encoder
from em_dagster.encoders.cross import CrossEncoder
from em_dagster.linker import Linker
from em_dagster.model.contents import settings_of
from em_dagster.options import Embedding


@dataclass(frozen=True)
class Model:
    function: Callable[[pd.DataFrame], Any]

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        return self.function(pd.DataFrame([model_input] if _is_one_record(model_input) else model_input, dtype=object))


def _is_one_record(given: object) -> bool:
    return isinstance(given, dict) and not all(isinstance(value, list | np.ndarray) for value in given.values())


def _load_pyfunc(path: str) -> Model:
    """A job's model takes records. An encoder takes a column of texts, and a cross-encoder two."""
    settings = settings_of(Path(path))
    if settings["kind"] == "matcher":
        return Model(Linker.load(path).predict)
    if settings["kind"] == "cross-encoder":
        cross = CrossEncoder(path, settings["pairwise"], settings["max_tokens"])
        return Model(lambda pairs: cross.scores(pairs.set_axis(["a", "b"], axis=1)))
    encoder = open_encoder(Embedding(encoder=path, max_tokens=settings.get("max_tokens")))
    return Model(lambda texts: cached_vectors(encoder, list(texts.iloc[:, 0]), None))
