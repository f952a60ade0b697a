"""Evidence for any pair of records, computed the first time that it is asked for."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from em_dagster.candidates.search import ends, pair_keys, union

Measure = Callable[[pd.DataFrame], pd.DataFrame]  # from pairs to their evidence


class Dossier:
    def __init__(self, measure: Measure, pairs: pd.DataFrame, evidence: pd.DataFrame) -> None:
        """Starts with the evidence that is known."""
        self._measure, self._columns = measure, evidence.columns
        self._keys, self._parts = pd.Index(pair_keys(*ends(pairs))), [evidence.to_numpy(np.float32)]

    def evidence(self, left: np.ndarray, right: np.ndarray) -> pd.DataFrame:
        rows = self._keys.get_indexer(keys := pair_keys(left, right))
        if (rows < 0).any():
            new = union((left[rows < 0], right[rows < 0]))
            self._parts.append(self._measure(new).reindex(columns=self._columns).to_numpy(np.float32))
            rows[rows < 0] = len(self._keys) + np.searchsorted(pair_keys(*ends(new)), keys[rows < 0])
            self._keys = self._keys.append(pd.Index(pair_keys(*ends(new))))
        found, start = np.empty((len(rows), len(self._columns)), np.float32, order="F"), 0
        for part in self._parts:  # kept apart, so that adding a few pairs does not copy millions
            here = np.flatnonzero((rows >= start) & (rows < start + len(part)))
            found[here], start = part[rows[here] - start], start + len(part)
        return pd.DataFrame(found, columns=self._columns)
