"""Vectors by model and text, kept as they are computed, so that no text is embedded twice."""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from em_dagster.encoders.loading import Encoder
from em_dagster.progress import progress

LOCK_SECONDS = 120  # to wait while another run writes a batch


def cached_vectors(encoder: Encoder, texts: Sequence[str], path: Path | None) -> np.ndarray:
    """A row for each text. With no `path`, nothing is kept."""
    model = f"{encoder.identity}\0"
    keys = {text: hashlib.sha256((model + text).encode(errors="replace")).digest() for text in texts}
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path or ":memory:", timeout=LOCK_SECONDS)) as store:
        store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        vectors = {
            text: np.frombuffer(row[0], np.float32)
            for text, key in keys.items()
            for row in store.execute("SELECT vector FROM vectors WHERE key = ?", [key])
        }
        for batch in progress(_batches(encoder, [text for text in keys if text not in vectors]), "  texts"):
            vectors.update(zip(batch, encoder.encode(batch), strict=True))
            with store:
                rows = [(keys[text], vectors[text].tobytes()) for text in batch]
                store.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
    return np.array([vectors[text] for text in texts], np.float32)


def _batches(encoder: Encoder, texts: list[str]) -> list[list[str]]:
    """Texts of like length together, so that little of a batch is padding."""
    counts = encoder.token_counts(texts) if texts else []
    ordered = [text for _, text in sorted(zip(counts, texts, strict=True), reverse=True)]
    return [ordered[start : start + encoder.batch_size] for start in range(0, len(ordered), encoder.batch_size)]
