"""A translation table learned from the anchors: which tokens and n-grams of one side's names go with the other's."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.blocking.search import pair_indices, top_products
from em_dagster.core.matrices import unit_rows, weighted
from em_dagster.graphs.neighbours import View
from em_dagster.text.terms import SideTerms, Terms

FOLDS = 4  # an entity is translated by the other folds' anchors, or its own anchor would be evidence for itself
PIECE_SMOOTHING = 2  # added to a piece's count, so that one coincidence is a weak entry
TRANSLATIONS = 12  # kept for one piece, which is a token or an n-gram
PIECES = 60  # kept for one translated name
MAX_ANCHORS = 50_000  # more would add time, and few entries


def translations(terms: Terms, anchors: pd.DataFrame) -> tuple[View, View]:
    """Return two views: the translated left names against the right names, and the other way round."""
    a, b = _pieces(terms.left), _pieces(terms.right)
    left, right = pair_indices(anchors.iloc[:: len(anchors) // MAX_ANCHORS + 1])
    return View(*_translated(a, b, left, right)), View(*_translated(b, a, right, left)[::-1])


def _pieces(side: SideTerms) -> sparse.csr_array:
    return sparse.hstack([side.short_tokens, side.grams.sign()], format="csr")


def _translated(
    source: sparse.csr_array, target: sparse.csr_array, sources: np.ndarray, targets: np.ndarray
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the translated `source` names and the `target` names, as unit vectors over the target's pieces."""
    fold = np.arange(source.shape[0]) % FOLDS
    parts = []
    for held_out in range(FOLDS):
        x, y = source[sources[fold[sources] != held_out]], target[targets[fold[sources] != held_out]]
        x, y = (weighted(m, (m.sum(axis=0) > 1) / np.sqrt(m.sum(axis=0) + PIECE_SMOOTHING)) for m in (x, y))
        x.eliminate_zeros()
        y.eliminate_zeros()
        table = top_products(x.T.tocsr(), y, TRANSLATIONS).power(2)
        parts.append(top_products(source[np.flatnonzero(fold == held_out)], table, PIECES))
    translated = sparse.vstack(parts, format="csr")[np.argsort(np.argsort(fold, kind="stable"))]
    idf = np.log((target.shape[0] + 10) / (target.sum(axis=0) + 1))
    return unit_rows(translated.sqrt(), idf), unit_rows(target, idf)
