"""Algorithm 1 of Seg-Align (Yang et al.): a linear SVM on an entity's k nearest distances says if it is a hard case."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from em_dagster.config.judges import Segmenting

MOST = 5000  # hard examples; an SVM's time grows faster than their number
MOST_STEPS = 50_000  # of the solver, which may never settle on examples that are all but equal
FEWEST = 3  # examples of each class; with fewer, the gap alone decides


@dataclass(frozen=True)
class Segmenter:
    """A linear classifier: hard if `distances @ weights + bias` > 0. `examples` counts the hard and the simple ones."""

    weights: np.ndarray
    bias: float
    examples: list[int]

    def hardness(self, distances: np.ndarray) -> np.ndarray:
        return distances @ self.weights + self.bias


def train_segmenter(distances: np.ndarray, correct: np.ndarray | None, spec: Segmenting) -> Segmenter:
    """Train the SVM. `correct` says whether each row's top answer is true; without it, gaps alone label the rows."""
    gap = distances[:, 1] - distances[:, 0]
    alpha, beta = (_gap_threshold(gap, setting) for setting in (spec.alpha, spec.beta))
    simple, hard = gap > alpha, gap <= beta
    simple, hard = (simple & ~hard, hard) if correct is None else (simple & correct, hard & ~correct)
    rows = [np.flatnonzero(hard)[:MOST], np.flatnonzero(simple)[: spec.theta]]
    counts = [len(chosen) for chosen in rows]
    if min(counts) < FEWEST:
        return Segmenter(np.r_[1.0, -1.0, np.zeros(distances.shape[1] - 2)], beta + 1e-9, counts)

    from sklearn.exceptions import ConvergenceWarning
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    examples = distances[np.concatenate(rows)]
    scaler = StandardScaler().fit(examples)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        svm = SVC(kernel="linear", C=1, max_iter=MOST_STEPS).fit(scaler.transform(examples), np.repeat([1, 0], counts))
    weights = svm.coef_[0] / scaler.scale_
    return Segmenter(weights, float(svm.intercept_[0] - weights @ scaler.mean_), counts)


def _gap_threshold(gap: np.ndarray, setting: float | str) -> float:
    if isinstance(setting, str):
        return float(np.percentile(gap, float(setting.rstrip("% ")))) if len(gap) else 0.0
    return setting


def separation(hard: np.ndarray, correct: np.ndarray) -> dict[str, float | None]:
    """Return the paper's metrics for a segmenter: a case should be hard just when its top answer is wrong."""

    def share(these: np.ndarray, among: np.ndarray) -> float | None:
        return float(these[among].mean()) if among.any() else None

    return {
        "cases": len(hard),
        "hard_share": share(hard, np.ones(len(hard), bool)),
        "hard_precision": share(~correct, hard),
        "hard_recall": share(hard, ~correct),
        "simple_precision": share(correct, ~hard),
        "simple_recall": share(~hard, correct),
    }
