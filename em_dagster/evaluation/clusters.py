"""A dedupe job's metrics."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.encoders.embeddings import Embeddings
from em_dagster.evaluation.metrics import Metrics, common_figures, quality
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.resolving.constraints import components
from em_dagster.resolving.matches import Resolution
from em_dagster.scoring.pairs import labels_of
from em_dagster.scoring.scorer import Training


def measure_clusters(
    records: EntitySet,
    labels: Labels,
    truth: Labels,
    embeddings: Embeddings,
    training: Training,
    scored: pd.DataFrame,
    resolution: Resolution,
    hard: pd.DataFrame,
) -> Metrics:
    """Return a dedupe job's counts and estimated quality and, given a truth, its measured quality."""
    sizes = np.bincount(resolution.groups[records.wanted])
    counts = {
        "records": int(records.wanted.sum()),
        "clusters": int(np.count_nonzero(sizes)),
        "largest_cluster": int(sizes.max(initial=0)),
    }
    counts["skipped_lines"] = records.skipped_lines
    metrics = common_figures(counts, labels, truth, embeddings, training, scored, resolution, hard)
    metrics["counts"]["embedded"] = len(embeddings.left)
    if (truth.pairs["label"] == 0).any():  # a truth with non-matches scores only its own pairs, less the labels
        asked = truth.pairs[np.isnan(labels_of(truth.pairs, labels.pairs))]
        found, true = resolution.groups[asked["left"]] == resolution.groups[asked["right"]], asked["label"] == 1
        figures = quality(int((found & true).sum()), int(found.sum()), int(true.sum()))
        metrics["measured"] = {"pairs": int(true.sum()), **figures}
    elif len(truth.matches):
        metrics["measured"] = cluster_quality(resolution.groups, components(truth.matches, len(records)))
    return metrics


def cluster_quality(found: np.ndarray, true: np.ndarray) -> Metrics:
    """Return pairwise precision, recall and F1, and B-cubed (Bagga and Baldwin, 1998), which weighs records alike."""
    table = pd.DataFrame({"found": found, "true": true})
    both, found_sizes, true_sizes = (
        table.groupby(keys)["true"].transform("size") for keys in (["found", "true"], "found", "true")
    )
    precision, recall = float((both / found_sizes).mean()), float((both / true_sizes).mean())
    correct, claimed, real = (int((sizes - 1).sum()) // 2 for sizes in (both, found_sizes, true_sizes))
    b_cubed = {"precision": precision, "recall": recall, "f1": 2 * precision * recall / (precision + recall)}
    return {"pairs": real, **quality(correct, claimed, real), "b_cubed": b_cubed}
