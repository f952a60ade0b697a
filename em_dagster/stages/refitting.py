"""Fitting a model anew from the records that another model holds, with no source files."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.config.settings import Settings
from em_dagster.core.strings import with_objects
from em_dagster.model.contents import Model, Run
from em_dagster.resolving.clusters import kept_clusters, listed
from em_dagster.stages.context import Context
from em_dagster.stages.model import build_model
from em_dagster.stages.records import labelled_records
from em_dagster.stages.run import run_stages


def refitted(run: Run, context: Context) -> Model:
    """Fit a new model on a run's records, which keep their cluster ids. No judge is asked: a model holds no verdict."""
    job, labels = Settings(**run.settings).but(judge=None), run.labels if len(run.labels) else None
    outputs = run_stages(job, context, labelled_records(job, run.left, run.right, labels))
    model = build_model(outputs, kept_clusters(listed(*outputs.comparison.records.sides), run.clusters))
    groups = pd.factorize(model.index.records["cluster_id"])[0] if run.right is None else model.outcome.groups
    return replace(model, outcome=replace(model.outcome, groups=groups), run=replace(model.run, settings=run.settings))


def without(run: Run, erased: pd.DataFrame) -> Run:
    """Return the run with no trace of the records whose source and id are in `erased`, nor of their labels."""

    def is_erased(sources: Any, ids: pd.Series) -> np.ndarray:
        keys = pd.MultiIndex.from_frame(with_objects(pd.DataFrame({"source": sources, "id": ids})))
        return keys.isin(pd.MultiIndex.from_frame(erased[["source", "id"]]))

    sides, labels = [], run.labels
    for name, side in (("left", run.left), ("right", run.left if run.right is None else run.right)):
        sources = side.records.get("source", name)
        sides.append(side.without(is_erased(sources, side.records["id"])))
        own = labels.get(f"{name}_source", name if run.right is not None else next(iter(sources), ""))
        labels = labels[~is_erased(own, labels[f"{name}_id"])]
    named = labels["left_id"].isin(sides[0].ids) & labels["right_id"].isin(sides[1].ids)
    clusters = run.clusters[~is_erased(run.clusters["source"], run.clusters["id"])].reset_index(drop=True)
    right = None if run.right is None else sides[1]
    return replace(run, left=sides[0], right=right, labels=labels if named.any() else labels[:0], clusters=clusters)
