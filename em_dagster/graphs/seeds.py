"""Seed anchors for two graphs in different scripts, where spelling finds none to start the collective rounds from."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from em_dagster.blocking.dense import build_indexes, search_indexes
from em_dagster.blocking.search import pair_indices
from em_dagster.config.encoders import Embedding
from em_dagster.encoders.choice import scripts_differ
from em_dagster.encoders.embeddings import embed_chosen
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.scoring.competition import margin_over_best

PROMINENT = 2500  # entities of each side, those with the most edges: what is prominent in one graph is in the other
ENOUGH_LABELS = 1000  # labelled matches that make seeds needless
MIN_MARGIN = 0.35  # by which a seed's dense score must beat every competitor's; about nine in ten are then right


def seed_pairs(
    left: EntitySet,
    right: EntitySet,
    left_corpus: pd.DataFrame,
    right_corpus: pd.DataFrame,
    labels: Labels,
    spec: Embedding,
    cache: Path | None,
) -> pd.DataFrame:
    """Return the clear dense matches among prominent entities. Empty for tables, one script, or with enough labels."""
    needed = len(left.edges) and len(right.edges) and len(labels.matches) < ENOUGH_LABELS
    needed = needed and scripts_differ(left_corpus["text"], right_corpus["text"])
    count = PROMINENT if spec.limit is None else min(PROMINENT, spec.limit // 8)
    chosen = (
        np.concatenate([_prominent(left, count), len(left) + _prominent(right, count)]) if needed else np.zeros(0, int)
    )
    embeddings = embed_chosen(left_corpus, right_corpus, chosen, spec, cache)
    dense = search_indexes(embeddings, build_indexes(embeddings))
    if not len(dense.pairs):
        return dense.pairs
    score = dense.evidence(dense.pairs)["meaning lead"].to_numpy()
    margin = np.minimum(*(margin_over_best(entity, score, 0) for entity in pair_indices(dense.pairs)))
    return dense.pairs[margin > MIN_MARGIN].reset_index(drop=True)


def _prominent(entities: EntitySet, count: int) -> np.ndarray:
    degree = np.bincount(entities.edges[["head", "tail"]].to_numpy().ravel(), minlength=len(entities))
    return np.sort(np.argsort(-degree, kind="stable")[:count])
