"""Opening a model of format version 1, by fitting anew on the records that it holds.

It holds the records that a lookup searches: all of a dedupe job's, and a match job's right ones. The weights are fitted
on those alone. Its cluster ids, cut, cardinality, rules, vectors and query columns are kept.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.config.matching import Rules
from em_dagster.config.settings import Settings
from em_dagster.core.arrays import positions_in
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.model.contents import Outcome
from em_dagster.model.parts import LazyModel
from em_dagster.reading.entities import EntitySet
from em_dagster.resolving.clusters import read_ledger
from em_dagster.scoring.mixture import MATCH
from em_dagster.scoring.self_training import overlaps
from em_dagster.scoring.tables import ACROSS_SCRIPTS
from em_dagster.stages.candidate_index import search_vectors
from em_dagster.stages.context import Context
from em_dagster.stages.matches import assign_cluster_ids
from em_dagster.stages.model import build_model
from em_dagster.stages.records import labelled_records
from em_dagster.stages.run import run_stages
from em_dagster.storage import formats
from em_dagster.storage.home import Home


def migrated(folder: Path) -> LazyModel:
    """Return the format 1 model in `folder` as a current one, in memory."""

    def stored(name: str, kind: Any = object) -> Any:
        return formats.load(kind, folder / name)

    listed, left, right = stored("serving/index/records"), stored("origin/left"), stored("origin/right")
    within, outcome = np.array_equal(left, right), stored("outcome", Outcome)
    records = _records(folder, listed, stored("serving/index/cells"), stored("serving/index/texts"))
    rules = [(name, strict) for _, name, strict in stored("serving/rules")]
    job = Settings(
        rules=Rules(
            must_agree=tuple(name for name, strict in rules if strict),
            must_not_differ=tuple(name for name, strict in rules if not strict),
        )
    )
    outputs = run_stages(job, Context(Home.find()), labelled_records(job, records, None, None))
    model = build_model(outputs, assign_cluster_ids(outputs.comparison.records, outputs.resolution, read_ledger(None)))

    # A query has the left side's columns, each of which stands for the right one that it was aligned with.
    facing = dict(stored("serving/aligned").drop_duplicates("left")[["left", "right"]].to_numpy())
    facing |= {name: name for name in records.columns if within} | {a: b for a, b, _ in stored("serving/rules")}
    embedding = stored("serving/embedding")
    serving = replace(
        model.serving,
        names={header: facing.get(column, "") for header, column in stored("serving/index/names").items()},
        cut=stored("serving/cut"),
        cardinality=stored("serving/cardinality"),
        embedding=embedding and embedding | {"order": [facing.get(name, name) for name in embedding["order"]]},
        evidence=[*model.serving.evidence, *[ACROSS_SCRIPTS] * (ACROSS_SCRIPTS in stored("serving/evidence"))],
    )
    if not within:  # the right records have few duplicates or none, but a query is as likely to match as before
        sizes, scorer = (len(left), len(right)), serving.scorer
        shares = scorer.weights.mixture.shares.copy()
        shares[MATCH] = min((len(outcome.matches) + 1) / (sizes[0] * sizes[1] + 2), (1 - shares.sum()) / 2)
        weights = replace(scorer.weights, mixture=replace(scorer.weights.mixture, shares=shares))
        base = replace(scorer.base, bulk_cardinality=serving.cardinality, overlap=overlaps(len(outcome.matches), sizes))
        serving = replace(serving, scorer=replace(scorer, weights=weights, base=base))
    groups = pd.factorize(listed["cluster_id"])[0]
    dense = search_vectors(stored("embeddings", Embeddings))
    rows = positions_in(dense.embeddings.right, np.arange(len(records)))
    kept = {
        "serving": serving,
        "index": replace(model.index, records=listed[["id", "source", "cluster_id"]]),
        "outcome": replace(model.outcome, groups=groups),
        "run": replace(model.run, clusters=listed[["source", "id", "cluster_id"]].dropna().assign(present=True)),
        "dense": dense if within else dense.renumbered(np.zeros(0, int), rows),  # its left records are not there
    }
    return LazyModel(folder, **(vars(model) | kept))


def _records(folder: Path, listed: pd.DataFrame, cells: pd.DataFrame, texts: np.ndarray) -> EntitySet:
    """Rebuild the model's records in their stored order, with their values in the normal form that version 1 kept."""
    attributes = cells[["entity", "column"]].assign(value=texts[cells["code"]], language="").reset_index(drop=True)
    records = listed[["id", "source", "document"]].assign(row=0, wanted=True, content=np.uint64(0))
    edges = pd.DataFrame(columns=["head", "relation", "tail"])
    return EntitySet(f"The model in {folder}", False, records, attributes, edges, list(attributes["column"].unique()))
