"""A model from the records that another model holds, with no source files."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.config.settings import Settings
from em_dagster.model.contents import Model, Run
from em_dagster.reading.labels import read_labels, read_labels_within
from em_dagster.resolving.clusters import Clusters
from em_dagster.stages.deduplication import grouping_steps
from em_dagster.stages.matching import matching_steps
from em_dagster.stages.steps import Context, run_steps


def refitted(run: Run, context: Context) -> Model:
    """The records keep their cluster ids. No judge is asked, since a model holds no verdict."""
    job, labels = Settings(**run.settings).but(judge=None), run.labels if len(run.labels) else None
    known: dict[str, Any] = {"clusters": Clusters(run.clusters.query("present"), pd.DataFrame(), run.clusters)}
    if run.right is None:
        steps = grouping_steps(job, context)
        known |= {"records": run.left, "labels": read_labels_within(labels, run.left)}
    else:
        steps = matching_steps(job, context)
        known |= {"left_records": run.left, "right_records": run.right}
        known["labels"] = read_labels(labels, run.left, run.right)
    model: Model = run_steps(steps, "model", **known)["model"]
    groups = pd.factorize(model.index.records["cluster_id"])[0] if run.right is None else model.outcome.groups
    return replace(model, outcome=replace(model.outcome, groups=groups), run=replace(model.run, settings=run.settings))


def without(run: Run, erased: pd.DataFrame) -> Run:
    """With no trace of the records whose source and id are in `erased`, nor of their labels."""

    def listed(sources: Any, ids: pd.Series) -> np.ndarray:
        keys = pd.MultiIndex.from_frame(pd.DataFrame({"source": sources, "id": ids}))
        return keys.isin(pd.MultiIndex.from_frame(erased[["source", "id"]]))

    sides, labels = [], run.labels
    for name, side in (("left", run.left), ("right", run.left if run.right is None else run.right)):
        sources = side.records.get("source", name)
        sides.append(side.without(listed(sources, side.records["id"])))
        own = labels.get(f"{name}_source", name if run.right is not None else next(iter(sources), ""))
        labels = labels[~listed(own, labels[f"{name}_id"])]
    named = labels["left_id"].isin(sides[0].ids) & labels["right_id"].isin(sides[1].ids)
    clusters = run.clusters[~listed(run.clusters["source"], run.clusters["id"])].reset_index(drop=True)
    right = None if run.right is None else sides[1]
    return replace(run, left=sides[0], right=right, labels=labels if named.any() else labels[:0], clusters=clusters)
