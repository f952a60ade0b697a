"""Text evidence for pairs of records: whole-record tokens, aligned columns and embeddings."""

from __future__ import annotations

import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.comparing.columns import column_evidence
from em_dagster.comparing.conflicts import values_conflict
from em_dagster.comparing.tokens import record_evidence
from em_dagster.text.terms import Terms


def text_evidence(
    terms: Terms, pairs: pd.DataFrame, columns: pd.DataFrame, dense: DenseNeighbours | None = None
) -> pd.DataFrame:
    """Return each pair's record, column and dense features. `columns` is the column alignment."""
    parts = record_evidence(terms, pairs), column_evidence(terms, pairs, columns)
    if "reliability" in columns:
        parts[1]["values in conflict"] = values_conflict(parts[1], columns)
    return pd.concat([*parts, dense.evidence(pairs) if dense else None], axis=1)
