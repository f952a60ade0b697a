"""How MLflow opens a registered model of any kind, for `mlflow.pyfunc.load_model` and `mlflow models serve`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.config.encoders import Embedding
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.choice import open_encoder
from em_dagster.encoders.cross import CrossEncoder
from em_dagster.linker import Linker
from em_dagster.model.contents import Model as JobModel
from em_dagster.storage.model_settings import settings_of

NUMERIC = ("amount", "year", "birth_year", "birth_month", "birth_day", "latitude", "longitude", "house_number")


@dataclass(frozen=True)
class Model:
    function: Callable[[pd.DataFrame], Any]

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        return self.function(pd.DataFrame([model_input] if _is_one_record(model_input) else model_input, dtype=object))


def query_columns(model: JobModel) -> dict[str, bool]:
    """Return each header that a lookup takes, and whether it holds text, whose leading zeros must be kept."""
    left, serving = model.run.left, model.serving
    kinds = {column.name: column.type for column in serving.fields.schema.columns if column.side == 0}
    cells, columns = left.attributes, {"id": False}
    entity, code = cells["entity"].to_numpy(), cells["column"].array.codes  # a list's cells are next to each other
    lists = set(cells["column"][1:][(entity[1:] == entity[:-1]) & (code[1:] == code[:-1])].unique())
    for header in dict.fromkeys([*left.columns, *left.aliases, *kinds]):
        column = serving.names.get(header.casefold(), "")
        columns[header] = bool(column) and column not in lists and kinds.get(column) not in NUMERIC
        columns |= {
            outer: False for at, mark in enumerate(header) if mark == "." and (outer := header[:at]) not in kinds
        }
    return columns


def _is_one_record(given: object) -> bool:
    return isinstance(given, dict) and not all(isinstance(value, list | np.ndarray) for value in given.values())


def _load_pyfunc(path: str) -> Model:
    """Load a model. A job's takes records. An encoder takes a column of texts, and a cross-encoder two."""
    settings = settings_of(Path(path))
    if settings["kind"] == "matcher":
        return Model(Linker.load(path).predict)
    if settings["kind"] == "cross-encoder":
        cross = CrossEncoder(path, settings["pairwise"], settings["max_tokens"])
        return Model(lambda pairs: cross.scores(pairs.set_axis(["a", "b"], axis=1)))
    encoder = open_encoder(Embedding(encoder=path, max_tokens=settings.get("max_tokens")))
    return Model(lambda texts: cached_vectors(encoder, list(texts.iloc[:, 0]), None))
