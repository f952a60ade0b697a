"""Evidence for any pair of records, computed the first time that it is asked for."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

import numpy as np
import pandas as pd

from em_dagster.candidates.search import ends, pair_keys, union

Measure = Callable[[pd.DataFrame], pd.DataFrame]  # from pairs to their evidence


class Dossier:
    def __init__(self, measure: Measure, pairs: pd.DataFrame, evidence: pd.DataFrame) -> None:
        """Starts with the evidence that is known."""
        self._measure, self._columns = measure, evidence.columns
        self._parts = [(pd.Index(pair_keys(*ends(pairs))), evidence.to_numpy(np.float32))]

    def evidence(self, left: np.ndarray, right: np.ndarray) -> pd.DataFrame:
        found = np.empty((len(self._columns), len(left)), np.float32)
        keys, wanting = pair_keys(left, right), np.arange(len(left))
        for at in count():  # the parts are kept apart, so that adding a few pairs does not copy millions
            if not len(wanting):
                break
            if at == len(self._parts):
                new = union((left[wanting], right[wanting]))
                values = self._measure(new).reindex(columns=self._columns).to_numpy(np.float32)
                self._parts.append((pd.Index(pair_keys(*ends(new))), values))
            known, values = self._parts[at]
            rows = known.get_indexer(keys[wanting])
            found[:, wanting[rows >= 0]], wanting = values.T[:, rows[rows >= 0]], wanting[rows < 0]
        return pd.DataFrame(found.T, columns=self._columns, copy=False)
