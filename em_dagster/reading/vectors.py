"""Embeddings that another aligner made, from a file."""

from __future__ import annotations

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from em_dagster.config.settings import Side
from em_dagster.core.errors import InputError
from em_dagster.core.files import kind
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.frames import numbered, read_parquet
from em_dagster.reading.sources import PARQUET
from em_dagster.reading.triples import numbering


def read_vectors(path: Path, entities: EntitySet, side: Side) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the entities that the file has, in order, and a unit vector for each."""
    try:
        ids, vectors = _read(path, Path(entities.source) / f"ent_ids_{1 if side == 'left' else 2}")
        vectors = np.asarray(vectors, np.float32)
    except (OSError, ValueError, KeyError, IndexError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{path} could not be read as vectors ({error}). Give a .npz with the arrays ids and vectors, a Parquet "
            "file with id and vector, or for a DBP15K folder a .npy with a row for each entity number."
        ) from None
    if vectors.ndim != 2 or len(vectors) != len(ids) or not np.isfinite(vectors).all():
        raise InputError(f"{path} should hold a row of finite numbers for each of its {len(ids):,} ids.")
    if (repeated := pd.Index(ids).duplicated()).any():
        raise InputError(f"{path} has two vectors for '{ids[repeated.argmax()]}'. Keep one.")
    rows = pd.Index(ids).get_indexer(entities.ids)
    if len(entities) and (rows < 0).all():
        raise InputError(f"{path} has no id of {entities.source}, such as '{entities.ids[0]}'. Check the side.")
    found = vectors[rows[rows >= 0]]
    return np.flatnonzero(rows >= 0), found / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-12)


def _read(path: Path, numbers: Path) -> tuple[list[str], np.ndarray]:
    if kind(path) in PARQUET:
        table = numbered(read_parquet(path, lambda stored: stored.to_pandas()))
        return list(table["id"].astype(str)), np.stack(table["vector"])
    stored = np.load(path, allow_pickle=False)
    if not isinstance(stored, np.ndarray):
        return list(stored["ids"].astype(str)), stored["vectors"]
    if not numbers.is_file():
        raise ValueError("it has no ids")
    listed = numbering(numbers, None)
    return list(listed.values()), stored[[int(number) for number in listed]]
