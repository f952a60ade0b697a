"""The Dagster type of each asset: a dagster-pandas type on the main frame of its value."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import dagster as dg
import pandas as pd
from dagster_pandas import PandasColumn, create_dagster_pandas_dataframe_type

from em_dagster.assets.previews import cells_of
from em_dagster.assets.registering import RegisteredModel
from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.evaluation.metrics import Metrics, flat_numbers
from em_dagster.model.reuse import PreviousModel
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.resolving.clusters import Clusters
from em_dagster.resolving.matches import Resolution
from em_dagster.scoring.scorer import FirstPass
from em_dagster.stages.corpora import Corpora
from em_dagster.stages.fields import Features
from em_dagster.stages.records import Records
from em_dagster.stages.scored_pairs import ScoredPairs
from em_dagster.stages.segmenter import Segments
from em_dagster.stages.verdicts import Judged

T = TypeVar("T")


@dataclass(frozen=True)
class ValueType(Generic[T]):
    """`frame` gives the rows that are checked and counted, and `preview` those that the UI shows."""

    python_type: type[T]
    dagster_type: dg.DagsterType
    frame: Callable[[T], pd.DataFrame]
    preview: Callable[[T], pd.DataFrame]


def value_type(
    name: str,
    python_type: type[T],
    frame: Callable[[T], pd.DataFrame],
    columns: list[PandasColumn],
    preview: Callable[[T], pd.DataFrame] | None = None,
) -> ValueType[T]:
    checked = create_dagster_pandas_dataframe_type(name=name, columns=columns)
    dagster_type = dg.DagsterType(
        lambda context, value: checked.type_check(context, frame(value)),
        name=name,
        description=checked.description,
        typing_type=python_type,
    )
    return ValueType(python_type, dagster_type, frame, preview or frame)


def _itself(frame: pd.DataFrame) -> pd.DataFrame:
    return frame


def _ids(records: Records) -> pd.DataFrame:
    return pd.concat([side.records[["id"]] for side in records.sides])


def _columns(features: Features) -> pd.DataFrame:
    table = pd.DataFrame(map(vars, features.fields.schema.columns), columns=["side", "name", "type", "noise"])
    return table.assign(side=table["side"].map({0: "left", 1: "right"}))


def _embedded(embeddings: Embeddings) -> pd.DataFrame:
    sides = {"side": ["left", "right"], "vectors": [len(embeddings.left), len(embeddings.right)]}
    return pd.DataFrame(sides).assign(model=embeddings.model)


def _epochs(checkpoint: Checkpoint) -> pd.DataFrame:
    rows = [(goal, *point) for goal, scores in checkpoint.scores.items() for point in enumerate(scores)]
    return pd.DataFrame(rows, columns=["objective", "epoch", "mrr"])


def _figures(metrics: Metrics) -> pd.DataFrame:
    return pd.DataFrame(flat_numbers(metrics).items(), columns=["metric", "value"])


def _row(values: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame([values])


with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # column constraints are beta

    def _text(*names: str) -> list[PandasColumn]:
        return [PandasColumn.string_column(name, non_nullable=True) for name in names]

    def _whole(*names: str) -> list[PandasColumn]:
        return [PandasColumn.integer_column(name, min_value=0) for name in names]

    def _share(name: str, **options: bool) -> PandasColumn:
        return PandasColumn.float_column(name, min_value=0, max_value=1, **options)

    _pair = _whole("left", "right")
    _probability = _share("probability", non_nullable=True)
    _label = PandasColumn.integer_column("label", 0, 1)
    _reused, _champion = map(PandasColumn.boolean_column, ("reused", "champion"))
    _match = [*_text("left_id", "right_id", "decided_by", "reason"), _probability]

    SOURCE = value_type("SourceRecords", EntitySet, lambda read: read.records, _text("id"), cells_of)
    RECORDS = value_type("Records", Records, _ids, _text("id"), lambda records: cells_of(*records.sides))
    TRUTH = value_type("Truth", Labels, lambda truth: truth.pairs, [*_pair, _label])
    PREVIOUS_MODEL = value_type("PreviousModel", PreviousModel, lambda found: _row(found.figures()), [_reused])
    FIELDS = value_type("Fields", Features, _columns, _text("name", "type"))
    SCHEMES = value_type(
        "SchemeTable", pd.DataFrame, _itself, [*_text("scheme"), _share("mrr", ignore_missing_vals=True)]
    )
    CORPORA = value_type("Corpora", Corpora, lambda corpora: corpora.left, _text("id", "text"))
    COMPARED = value_type("ComparedPairs", pd.DataFrame, _itself, _pair, lambda pairs: pairs[["left", "right"]])
    RANKED = value_type("RankedPairs", FirstPass, lambda first: first.ranked, [*_pair, _probability])
    CHECKPOINT = value_type("Checkpoint", Checkpoint, _epochs, [*_whole("epoch"), _share("mrr")])
    EMBEDDINGS = value_type("Embeddings", Embeddings, _embedded, _whole("vectors"))
    DENSE_NEIGHBOURS = value_type("DenseNeighbours", DenseNeighbours, lambda dense: dense.pairs, _pair)
    SCORED = value_type("ScoredPairs", ScoredPairs, lambda scored: scored.pairs, [*_pair, _probability])
    SEGMENTS = value_type("HardCases", Segments, lambda found: found.hard_cases, [*_whole("left"), _share("doubt")])
    VERDICTS = value_type("Verdicts", Judged, lambda judged: judged.verdicts.pairs, _pair)
    MATCHES = value_type("Matches", Resolution, lambda resolution: resolution.matches, _match)
    CLUSTERS = value_type("Clusters", Clusters, lambda found: found.table, _text("source", "id", "cluster_id"))
    METRICS = value_type("MetricTable", dict, _figures, [*_text("metric"), PandasColumn.numeric_column("value")])
    FILES = value_type("Files", pd.DataFrame, _itself, _text("written"))
    MODEL = value_type("RegisteredModel", RegisteredModel, lambda model: _row(vars(model)), [*_text("uri"), _champion])
