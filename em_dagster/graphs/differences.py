"""What a difference between two names means, learned from the other pairs whose names differ in just that way.

If names with "muscle" added mostly match, so will the next. If those with "vein" for "artery" never do, it will not.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import logit

from em_dagster.blocking.search import pair_indices, pair_keys
from em_dagster.core.arrays import positions_in
from em_dagster.text.names import Names, stem_sums
from em_dagster.text.terms import Terms

USUAL, SMOOTHING = 0.15, 2  # the probability that goes with an unknown difference, and the pairs that this is worth


def difference_evidence(terms: Terms, ranked: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """Return the log-odds that each pair's difference adds, by the other `ranked` pairs, which are sorted."""
    known, own = _differences(terms, ranked), _differences(terms, pairs)
    code, distinct = pd.factorize(known)
    probability, at = ranked["probability"].to_numpy(), pd.Index(distinct).get_indexer(own)
    total, count = (np.append(np.bincount(code, each, len(distinct)), 0)[at] for each in (probability, None))
    itself = positions_in(pair_keys(*pair_indices(ranked)), pair_keys(*pair_indices(pairs)))
    total, count = total - np.append(probability, 0)[itself], count - (itself >= 0)
    mean = (np.maximum(total, 0) + SMOOTHING * USUAL) / (count + SMOOTHING)
    return ((logit(mean) - logit(USUAL)) * (own != 0)).astype(np.float32)


def _differences(terms: Terms, pairs: pd.DataFrame) -> np.ndarray:
    """Return a hash of what each pair's closest names do not share. It is a difference of sums, so the rest cancels."""
    a, b = pair_indices(pairs)
    left, right = terms.derived(stem_sums)
    found = left[a] - right[b]
    if names := terms.derived(Names.of):
        rows, closest = names.closest(a, b)
        found[rows] = _differences(names.terms, closest)
    return found
