"""A job's metrics: counts, the model's own estimates, and quality against the labels and the truth."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from em_dagster.blocking.search import pair_indices, pair_keys
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.evaluation.ranking import ranking_metrics
from em_dagster.judging.hard_cases import measured_separation
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.resolving.matches import Resolution
from em_dagster.scoring.scorer import Training

FORMAT_VERSION = 1
UNKNOWN_SHOWN = 20  # pairs with unknown ids that are listed; all are counted
Metrics = dict[str, Any]


def measure(
    left: EntitySet,
    right: EntitySet,
    labels: Labels,
    truth: Labels,
    embeddings: Embeddings,
    training: Training,
    scored: pd.DataFrame,
    resolution: Resolution,
    hard: pd.DataFrame,
) -> Metrics:
    """Return a match job's counts and estimated quality and, given a truth, its measured quality."""
    counts = {"left": int(left.wanted.sum()), "right": int(right.wanted.sum())}
    counts["skipped_lines"] = left.skipped_lines + right.skipped_lines
    metrics = common_figures(counts, labels, truth, embeddings, training, scored, resolution, hard)
    true_pairs = truth.pairs[left.wanted[truth.pairs["left"]] & right.wanted[truth.pairs["right"]]]
    if len(true_pairs):
        metrics["measured"] = _measured(resolution.pairs, scored, labels.pairs, true_pairs)
        metrics["measured"]["segmenter"] = measured_separation(hard, scored, true_pairs)
    return metrics


def common_figures(
    counts: dict[str, int],
    labels: Labels,
    truth: Labels,
    embeddings: Embeddings,
    training: Training,
    scored: pd.DataFrame,
    resolution: Resolution,
    hard: pd.DataFrame,
) -> Metrics:
    """Return the metrics that match and dedupe jobs share, with the caller's own `counts` among them."""
    matches = resolution.matches
    metrics: Metrics = {
        "version": FORMAT_VERSION,
        "counts": {
            **counts,
            "labels": len(labels.pairs),
            "unknown_labels": len(labels.unknown),
            "unknown_truth": len(truth.unknown),
            "embedded": len(embeddings),
            "candidates": len(scored),
            "hard_cases": len(hard),
            "matches": len(matches),
        },
        "encoder": embeddings.model,
        "scheme": embeddings.scheme,
        "scorer": "boosted trees" if training.scorer.boosted else "self-trained",
        "cardinality": resolution.cardinality,
        "cut": resolution.cut,
        "estimated": quality(resolution.right, resolution.found, resolution.expected),
    }
    if len(labels.unknown):
        metrics["unknown_labels"] = labels.unknown[["left_id", "right_id"]].head(UNKNOWN_SHOWN).to_numpy().tolist()
    if len(training.validation):
        metrics["validation"] = _validation(training.validation, resolution.cut)
    return metrics


def quality(correct: float, found: float, true: float) -> dict[str, float | None]:
    """Return precision, recall and F1 from the numbers of correct, found and true pairs. None where undefined."""
    return {
        "precision": correct / found if found else None,
        "recall": correct / true if true else None,
        "f1": 2 * correct / (found + true) if found + true else None,
    }


def _validation(held_out: pd.DataFrame, cut: float) -> Metrics:
    true, found = held_out["label"] == 1, held_out["probability"] > cut
    scores = quality(int((true & found).sum()), int(found.sum()), int(true.sum()))
    return {
        "pairs": len(held_out),
        "candidate_recall": float(held_out["probability"][true].notna().mean()) if true.any() else None,
        **({"recall": scores["recall"]} if true.all() else scores),  # matches alone say nothing of precision
    }


def _measured(found: pd.DataFrame, scored: pd.DataFrame, labels: pd.DataFrame, truth: pd.DataFrame) -> Metrics:
    """Score the matches against the truth, less the labelled pairs. A truth with non-matches scores only its own."""
    truth, found = (pairs[~_among(pairs, labels)] for pairs in (truth, found))
    if (truth["label"] == 0).any():
        found = found[_among(found, truth)]
    true = truth[truth["label"] == 1]
    correct = int(_among(found, true).sum())
    measured: Metrics = {"pairs": len(true), **quality(correct, len(found), len(true))}
    if len(true):
        measured["candidate_recall"] = float(_among(true, scored).mean())
        measured["on_truth_entities"] = quality(correct, int(found["left"].isin(true["left"]).sum()), len(true))
        measured["against_whole_source"] = ranking_metrics(scored, true)
        measured["against_test_targets"] = ranking_metrics(scored[scored["right"].isin(true["right"])], true)
    return measured


def _among(pairs: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    return np.isin(pair_keys(*pair_indices(pairs)), pair_keys(*pair_indices(others)))


def flat_numbers(metrics: Metrics, prefix: str = "") -> dict[str, float]:
    """Return every number in the metrics under a dotted name, such as estimated.precision."""
    flat: dict[str, float] = {}
    for name, value in metrics.items():
        if isinstance(value, dict):
            flat |= flat_numbers(value, f"{prefix}{name}.")
        elif isinstance(value, int | float) and name != "version":
            flat[prefix + name] = int(value) if isinstance(value, bool) else value
    return flat
