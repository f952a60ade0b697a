"""The engine's values as a folder of Parquet, NumPy, skops and JSON files. Nothing is pickled."""

from __future__ import annotations

import json
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from em_dagster.storage.checksums import damaged

PART_ROWS = 1_000_000  # rows in each file of a Parquet data set: some tens of megabytes of pairs
# The types in a fitted HistGradientBoostingClassifier that skops does not trust by default.
TRUSTED = [
    "functools.partial",
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "sklearn._loss.link.Interval",
    "sklearn._loss.link.LogitLink",
    "sklearn._loss.loss.HalfBinomialLoss",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
]


def save(value: Any, stem: Path) -> None:
    """Write a value to `stem` plus its format's extension. A dataclass becomes a folder of its fields."""
    if is_dataclass(value):
        stem.mkdir()
        for field in fields(value):
            save(getattr(value, field.name), stem / field.name)
    elif isinstance(value, pd.DataFrame):
        _save_frame(value, stem.with_suffix(".parquet"))
    elif isinstance(value, np.ndarray) and value.dtype != object:
        np.save(stem.with_suffix(".npy"), value, allow_pickle=False)
    elif isinstance(value, np.ndarray):
        pd.DataFrame({"text": value}).to_parquet(stem.with_suffix(".strings"), use_dictionary=False)
    elif sparse.issparse(value):
        with stem.with_suffix(".csr").open("wb") as file:  # four arrays in a row; a .npz spends its time on checksums
            for array in (value.data, value.indices, value.indptr, value.shape):
                np.save(file, array, allow_pickle=False)
    elif type(value).__module__.startswith("sklearn."):  # without importing it, which takes half a second
        import skops.io

        skops.io.dump(value, stem.with_suffix(".skops"))
    else:
        stem.with_suffix(".json").write_text(json.dumps(value, indent=1, default=asdict))


def _save_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write a frame as Parquet. A long one becomes a folder of ordered parts that any engine can read one by one.

    A frame with categoricals stays one file and one row group, since each part would repeat their values.
    """
    categoricals = [*frame.select_dtypes("category")]
    options = {"use_dictionary": categoricals, "write_statistics": False}  # trying a dictionary on the rest costs time
    if categoricals or len(frame) <= PART_ROWS:
        frame.to_parquet(path, row_group_size=max(len(frame), 1), **options)
        return
    path.mkdir()
    indexed = not frame.index.equals(pd.RangeIndex(len(frame)))
    schema = pa.Schema.from_pandas(frame, preserve_index=indexed)  # or an all-blank part would get another schema
    for at, start in enumerate(range(0, len(frame), PART_ROWS)):
        frame[start : start + PART_ROWS].to_parquet(
            path / f"part-{at:05}.parquet", index=indexed, schema=schema, **options
        )


def load(kind: Any, stem: Path) -> Any:
    """Read back the value of type `kind` that `save` wrote to `stem`."""
    if stem.is_dir():
        if isinstance(kind, UnionType):
            kind = next(option for option in get_args(kind) if option is not NoneType)
        return kind(**{name: load(hint, stem / name) for name, hint in get_type_hints(kind).items()})
    path = next(stem.parent.glob(f"{stem.name}.*"), stem)
    try:
        return _read(kind, path)
    except (FileNotFoundError, ValueError, EOFError, BadZipFile) as error:
        raise damaged(path) from error


def _read(kind: Any, path: Path) -> Any:
    match path.suffix:
        case ".parquet":
            return pd.read_parquet(path)
        case ".npy":
            return np.load(path, allow_pickle=False)
        case ".strings":
            return pd.read_parquet(path)["text"].to_numpy(object)
        case ".csr":
            with path.open("rb") as file:
                *arrays, shape = (np.load(file, allow_pickle=False) for _ in range(4))
            return sparse.csr_array(tuple(arrays), shape=tuple(shape))
        case ".skops":
            import skops.io

            return skops.io.load(path, trusted=TRUSTED)
    value = json.loads(path.read_text())
    if get_origin(kind) is list and is_dataclass(item := get_args(kind)[0]):
        return [item(**each) for each in value]  # type: ignore[operator]
    return value
