"""Average-linkage clustering over a sparse set of scored pairs.

Two clusters merge only if their records are alike on average, so one stray link cannot chain them together. Search
finds just the most alike pairs between two clusters, so the average is taken over pairs drawn afresh.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from em_dagster.blocking.search import pair_indices, pair_keys
from em_dagster.core.arrays import order_by

DRAWN = 12  # pairs that are scored to judge a merge; all of them if there are no more
ESTABLISHED = 4  # the size from which a cluster may take in several others at once. It keeps the rounds few
Probability = Callable[[np.ndarray, np.ndarray], np.ndarray]  # scores pairs of records, the lower index first
# From each record's cluster and two arrays of clusters, to which of those merges are barred.
Forbidden = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def agglomerate(
    start: np.ndarray, links: pd.DataFrame, probability: Probability, cut: float, forbidden: Forbidden | None = None
) -> np.ndarray:
    """Merge the `start` clusters while their mean probability is over `cut`, and return each record's cluster.

    `links` has left, right and probability. Only clusters that a link joins are tried.
    """
    cluster, refused = start.copy(), np.zeros(0, np.uint64)
    left, right = pair_indices(links)
    likely = links["probability"].to_numpy()
    while True:
        x, y, sizes = cluster[left], cluster[right], np.bincount(cluster)
        # Two clusters' links are over the cut on average only if one of them is.
        live, strong = np.zeros(len(sizes), bool), (x != y) & (likely > cut)
        live[x[strong]] = live[y[strong]] = True
        apart = np.flatnonzero((x != y) & live[x] & live[y])
        left, right, likely, x, y = (each[apart] for each in (left, right, likely, x, y))
        group, keys = pd.factorize(pair_keys(np.minimum(x, y), np.maximum(x, y)))
        a, b, mean = keys >> 32, keys & 0xFFFFFFFF, np.bincount(group, likely) / np.bincount(group)
        state = pd.util.hash_array(pd.util.hash_array(keys) + (sizes[a] + sizes[b]).astype(np.uint64))
        eligible = np.flatnonzero((mean > cut) & ~pd.Index(state).isin(refused))
        if forbidden:
            eligible = eligible[~forbidden(cluster, a[eligible], b[eligible])]
        if not len(eligible):
            return cluster
        # The hash breaks ties, and changes when either cluster grows, which gives a refused merge another chance.
        shortfall = (1000 - 1000 * mean[eligible]).round().astype(np.uint64)
        eligible = eligible[order_by(shortfall << np.uint64(54) | state[eligible] >> np.uint64(10))]
        chosen, mover, host = _proposals(a[eligible], b[eligible], sizes, multiple=not forbidden)
        passed = _linkage(cluster, sizes, mover, host, probability) > cut
        refused = np.concatenate([refused, state[eligible][chosen][~passed]])
        target = np.arange(len(sizes))
        target[mover[passed]] = host[passed]
        cluster = target[cluster]


def _proposals(
    a: np.ndarray, b: np.ndarray, sizes: np.ndarray, multiple: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Choose which merges, listed best first, to try now. Returns their indices, the moving clusters and their hosts.

    With `multiple`, a large cluster may be the host of several.
    """
    at, best = np.arange(len(a)), np.full(len(sizes), len(a))
    np.minimum.at(best, np.concatenate([a, b]), np.concatenate([at, at]))
    mover, host = np.where(sizes[a] < sizes[b], a, b), np.where(sizes[a] < sizes[b], b, a)
    wanted = (best[mover] == at) & ((best[host] == at) | (multiple & (sizes[host] >= ESTABLISHED)))
    chosen = np.flatnonzero(wanted & ~np.isin(host, mover[wanted]))
    return chosen, mover[chosen], host[chosen]


def _linkage(
    cluster: np.ndarray, sizes: np.ndarray, a: np.ndarray, b: np.ndarray, probability: Probability
) -> np.ndarray:
    """Return the mean probability between each two clusters `a` and `b`, over at most DRAWN pairs of their records."""
    sizes = sizes * (np.bincount(np.concatenate([a, b]), minlength=len(sizes)) > 0)
    members, first = np.flatnonzero(sizes[cluster]), np.cumsum(sizes) - sizes
    members = _by_cluster(cluster, members)
    counts = np.minimum(sizes[a] * sizes[b], DRAWN)
    merge = np.repeat(np.arange(len(a)), counts)
    turn = np.arange(len(merge)) - (np.cumsum(counts) - counts)[merge]
    m, n = sizes[a][merge], sizes[b][merge]
    # Both sides step on together, so that few draws cover many records, and shift when they would come round again.
    x, y = members[first[a][merge] + turn % m], members[first[b][merge] + (turn + turn // np.lcm(m, n)) % n]
    return np.bincount(merge, probability(np.minimum(x, y), np.maximum(x, y))) / counts


def _by_cluster(cluster: np.ndarray, members: np.ndarray) -> np.ndarray:
    return np.sort(pair_keys(cluster[members], members)) & 0xFFFFFFFF


def implied_pairs(cluster: np.ndarray, most: int) -> tuple[int, pd.DataFrame]:
    """Return how many pairs share a cluster, and all of them or a uniform sample of `most`."""
    members, sizes = _by_cluster(cluster, np.arange(len(cluster))), np.bincount(cluster)
    later = np.cumsum(sizes)[cluster[members]] - 1 - np.arange(len(members))  # members after each one in its cluster
    count, last = int(later.sum()), np.cumsum(later)
    numbers = np.arange(count) if count <= most else np.random.default_rng(0).integers(count, size=most)
    first = np.searchsorted(last, numbers, "right")
    return count, pd.DataFrame({"left": members[first], "right": members[first + last[first] - numbers]})
