"""The Dagster type of each step's value: a dagster-pandas type on the frame that it holds."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, cast

import dagster as dg
import pandas as pd
from dagster_pandas import PandasColumn, create_dagster_pandas_dataframe_type

from em_dagster.blocking.dense import DenseNeighbours, Indexes
from em_dagster.blocking.indexes import index_shape
from em_dagster.comparing.fitted import Fields
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.evaluation.metrics import flat_numbers
from em_dagster.judging.hard_cases import Segmentation
from em_dagster.judging.verdicts import Verdicts
from em_dagster.model.contents import Model
from em_dagster.model.reuse import PreviousModel
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.resolving.clusters import Clusters
from em_dagster.resolving.matches import Resolution
from em_dagster.resources.stores import Manifest
from em_dagster.scoring.linear import Linear
from em_dagster.scoring.scorer import FirstPass, Training
from em_dagster.scoring.weights import FieldWeights
from em_dagster.text.terms import Terms


@dataclass(frozen=True)
class Shape:
    """`frame` gives the rows that are checked and counted, and `preview` those that the UI shows."""

    dagster_type: dg.DagsterType
    frame: Callable[[Any], pd.DataFrame]
    preview: Callable[[Any], pd.DataFrame]

    def checked_rows(self, value: Any) -> int:
        if not (found := self.dagster_type.type_check(cast(Any, None), value)).success:
            raise dg.Failure(f"The value is not of the type {self.dagster_type.display_name}: {found.description}")
        return len(self.frame(value))


def _shape(
    name: str,
    kind: type,
    frame: Callable[[Any], pd.DataFrame],
    columns: list[PandasColumn],
    preview: Callable[[Any], pd.DataFrame] | None = None,
) -> Shape:
    checked = create_dagster_pandas_dataframe_type(name=name, columns=columns)
    dagster_type = dg.DagsterType(
        # A manifest stands for a value that was checked before it was stored.
        lambda context, value: isinstance(value, Manifest) or checked.type_check(context, frame(value)),
        name=name,
        description=checked.description,
        typing_type=kind,
    )
    return Shape(dagster_type, frame, preview or frame)


def _itself(frame: pd.DataFrame) -> pd.DataFrame:
    return frame


def _tokens(terms: Terms) -> pd.DataFrame:
    return pd.DataFrame({"token": terms.vocabulary, "rarity": terms.idf})


def _embedded(embeddings: Embeddings) -> pd.DataFrame:
    sides = [pd.DataFrame({"entity": getattr(embeddings, side)}).assign(side=side) for side in ("left", "right")]
    return pd.concat(sides, ignore_index=True).assign(model=embeddings.model)


def _epochs(checkpoint: Checkpoint) -> pd.DataFrame:
    rows = [(goal, *point) for goal, scores in checkpoint.scores.items() for point in enumerate(scores)]
    return pd.DataFrame(rows, columns=["objective", "epoch", "mrr"])


def _indexes(indexes: Indexes) -> pd.DataFrame:
    rows = [(side, type(index).__name__, *index_shape(index)) for side, index in vars(indexes).items()]
    return pd.DataFrame(rows, columns=["side", "index", "vectors", "dimensions"])


def _weights(model: Linear) -> pd.DataFrame:
    weights = pd.DataFrame(model.weights.items(), columns=["evidence", "weight"])
    return weights.sort_values("weight", key=abs, ascending=False)


def _columns(fields: Fields) -> pd.DataFrame:
    return pd.DataFrame(map(vars, fields.schema.columns), columns=["side", "name", "type", "noise"])


def _typical(weights: FieldWeights) -> pd.DataFrame:
    return pd.DataFrame(weights.typical, columns=["if the same", "if different"]).assign(used=weights.used)


def _svm(segmentation: Segmentation) -> pd.DataFrame:
    return pd.DataFrame(enumerate(segmentation.segmenter.weights, 1), columns=["distance", "weight"])


def _figures(metrics: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(flat_numbers(metrics).items(), columns=["metric", "value"])


with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # column constraints are beta

    def _text(*names: str) -> list[PandasColumn]:
        return [PandasColumn.string_column(name, non_nullable=True) for name in names]

    def _whole(*names: str) -> list[PandasColumn]:
        return [PandasColumn.integer_column(name, min_value=0) for name in names]

    _pair = _whole("left", "right")
    _probability = PandasColumn.float_column("probability", min_value=0, max_value=1, non_nullable=True)

    SHAPES = {
        "records": _shape("Records", EntitySet, attrgetter("records"), _text("id"), attrgetter("attributes")),
        "labels": _shape("Labels", Labels, attrgetter("pairs"), [*_pair, PandasColumn.integer_column("label", 0, 1)]),
        "corpus": _shape("Corpus", pd.DataFrame, _itself, _text("id", "text")),
        "schemes": _shape(
            "SchemeTable",
            pd.DataFrame,
            _itself,
            [*_text("scheme"), PandasColumn.float_column("mrr", 0, 1, ignore_missing_vals=True)],
        ),
        "checkpoint": _shape(
            "Checkpoint", Checkpoint, _epochs, [*_whole("epoch"), PandasColumn.float_column("mrr", 0, 1)]
        ),
        "terms": _shape("Terms", Terms, _tokens, [*_text("token"), PandasColumn.float_column("rarity", min_value=0)]),
        "pairs": _shape("Pairs", pd.DataFrame, _itself, _pair),
        "first_pass": _shape("FirstPass", FirstPass, attrgetter("ranked"), [*_pair, _probability]),
        "embeddings": _shape("Embeddings", Embeddings, _embedded, _whole("entity")),
        "indexes": _shape("Indexes", Indexes, _indexes, _whole("vectors", "dimensions")),
        "meanings": _shape("DenseCandidates", DenseNeighbours, attrgetter("pairs"), _pair),
        "scorer": _shape(
            "Scorer",
            Training,
            lambda training: _weights(training.scorer.base.linear),
            [*_text("evidence"), PandasColumn.float_column("weight")],
        ),
        "weights": _shape("Weights", FieldWeights, _typical, [PandasColumn.boolean_column("used")]),
        "fields": _shape("Fields", Fields, _columns, _text("name", "type")),
        "scored": _shape("ScoredPairs", pd.DataFrame, _itself, [*_pair, _probability]),
        "segmenter": _shape("Segmenter", Segmentation, _svm, [PandasColumn.float_column("weight")]),
        "hard_cases": _shape(
            "HardCases", pd.DataFrame, _itself, [*_whole("left"), PandasColumn.float_column("doubt", 0, 1)]
        ),
        "verdicts": _shape("Verdicts", Verdicts, attrgetter("pairs"), _pair),
        "matches": _shape(
            "Matches",
            Resolution,
            attrgetter("matches"),
            [*_text("left_id", "right_id", "decided_by", "reason"), _probability],
        ),
        "clusters": _shape("Clusters", Clusters, attrgetter("table"), _text("source", "id", "cluster_id")),
        "ledger": _shape("EarlierClusters", pd.DataFrame, _itself, _text("source", "id", "cluster_id")),
        "earlier": _shape(
            "EarlierModel",
            PreviousModel,
            lambda earlier: pd.DataFrame([earlier.figures()]),
            [PandasColumn.boolean_column("reused")],
        ),
        "model": _shape("Model", Model, attrgetter("index.records"), _text("id", "source")),
        "table": _shape("Export", pd.DataFrame, _itself, []),
        "metrics": _shape("MetricTable", dict, _figures, [*_text("metric"), PandasColumn.numeric_column("value")]),
        "files": _shape("Files", pd.DataFrame, _itself, _text("written")),
    }
    SHAPES["originals"] = SHAPES["pooled"] = SHAPES["records"]
