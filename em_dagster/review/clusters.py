"""The clusters that are likeliest to be wrong, and the answers that split and merge them."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.blocking.search import pair_indices
from em_dagster.core.errors import InputError
from em_dagster.review.last_run import LastRun

ALL_PAIRS = 400  # between the two parts of a split, up to which each gets an answer


def suspects(run: LastRun) -> pd.DataFrame:
    """Return each cluster of several records, with the most `doubt` first: the expected number of its wrong links.

    `size` counts its records, `weakest` is the lowest probability of a link, and `row` is that link's scored pair.
    """
    rows = np.flatnonzero(run.matched)
    rows = rows[np.argsort(probability := run.scored["probability"].to_numpy()[rows], kind="stable")]
    probability, group = np.sort(probability), run.groups[run.ends[rows, 0]]
    groups, first = np.unique(group, return_index=True)
    doubt, size = np.bincount(group, 1 - probability)[groups], np.bincount(run.groups)[groups]
    table = pd.DataFrame({"doubt": doubt, "size": size, "weakest": probability[first], "row": rows[first]})
    return table.sort_values("doubt", ascending=False, kind="stable", ignore_index=True)


def likeliest_links(run: LastRun, members: np.ndarray) -> tuple[pd.Series, np.ndarray]:
    """Return each member's best probability within its cluster, and the best rejected pair with each other cluster."""
    rows = run.candidates_of(members)
    inside, outside = rows[run.matched[rows]], rows[~run.matched[rows]]
    best = pd.Series(np.repeat(run.scored["probability"].to_numpy()[inside], 2)).groupby(run.ends[inside].ravel()).max()
    others = run.groups[run.ends[outside]].sum(axis=1)
    return best.reindex(members, fill_value=0.0), outside[~pd.Series(others).duplicated()]


def splitting(run: LastRun, leaving: np.ndarray, labels: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs to call different, so that these records leave their cluster.

    In a large cluster those are the pairs that link the two parts, by their probability or by a label.
    """
    members = run.cluster_of(leaving[0]) if len(leaving) else leaving
    staying = np.setdiff1d(members, leaving)
    if not len(staying) or not np.isin(leaving, members).all():
        raise InputError("Choose some of the records of one cluster, and not all of them.")
    few = staying if len(leaving) * len(staying) <= ALL_PAIRS else staying[:1]
    crossed = np.stack(np.meshgrid(leaving, few), axis=-1).reshape(-1, 2)
    linked = np.r_[run.ends[run.candidates_of(leaving)], _ends(run, labels)]
    return _between(run, np.r_[crossed, linked], leaving, staying)


def merging(run: LastRun, ends: np.ndarray, labels: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs to call the same, so that these two records' clusters in a dedupe job become one.

    Those are the two themselves, and any pairs between the clusters that were called different.
    """
    if not run.within or run.groups[ends[0]] == run.groups[ends[1]]:
        raise InputError("Choose records of two clusters of a dedupe job.")
    apart = _ends(run, labels[labels["label"] == 0])
    # Records that answers have parted from one of the two, since the last run, do not come along.
    ours, theirs = (np.setdiff1d(run.cluster_of(end), apart[:, ::-1][apart == end]) for end in ends)
    return _between(run, np.r_[[ends], apart], ours, theirs)


def _ends(run: LastRun, pairs: pd.DataFrame) -> np.ndarray:
    a, b = pair_indices(pairs)
    return np.column_stack([a, b + run.right_start])


def _between(run: LastRun, ends: np.ndarray, these: np.ndarray, those: np.ndarray) -> pd.DataFrame:
    across = np.isin(ends, these).any(axis=1) & np.isin(ends, those).any(axis=1)
    matchable = run.within or (ends >= run.right_start).sum(axis=1) == 1
    return run.as_pairs(ends[across & matchable]).drop_duplicates()
