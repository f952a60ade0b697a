"""The engine's values as a folder of Arrow, Parquet, NumPy, skops and JSON files. Nothing is pickled."""

from __future__ import annotations

import json
import shutil
import weakref
from collections.abc import Iterator
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.core.compiled import in_threads
from em_dagster.storage.atomic import linked
from em_dagster.storage.checksums import damaged
from em_dagster.storage.frames import CAN_MAP, is_mapped, read_frame, write_frame, write_parquet

MAPPED_BYTES = 2**22  # a smaller array is read whole, since each mapped one keeps its file open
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


class StoredParts:
    """The files that hold the arrays and frames that are in memory. A value with the same ones links to those."""

    def __init__(self) -> None:
        self._files: dict[int, tuple[weakref.ref[Any], Path]] = {}

    def note(self, value: Any, stem: Path) -> None:
        """Note that the value is stored at `stem`."""
        for part, own in _parts(value, stem):
            if isinstance(part, pd.DataFrame | np.ndarray) or sparse.issparse(part):
                self._files[id(part)] = weakref.ref(part), own.with_suffix(_suffix(part))

    def link(self, part: Any, path: Path) -> bool:
        """Give the part's file the further name `path`, and return whether it has one."""
        held, file = self._files.get(id(part), (None, path))
        if not held or held() is not part or not file.exists():
            return False
        shutil.copytree(file, path, copy_function=linked) if file.is_dir() else linked(file, path)
        return True


def save(value: Any, stem: Path, stored: StoredParts | None = None) -> None:
    """Write a value to `stem` plus its format's extension. A dataclass becomes a folder of its fields."""

    def write(placed: tuple[Any, Path]) -> None:
        part, path = placed[0], placed[1].with_suffix(_suffix(placed[0]))
        path.parent.mkdir(parents=True, exist_ok=True)
        if not (stored and stored.link(part, path)):
            _write(part, path)

    in_threads(write, _parts(value, stem))


def _parts(value: Any, stem: Path) -> Iterator[tuple[Any, Path]]:
    """Yield each part of a value that is stored as one file or data set, with its stem."""
    if not is_dataclass(value):
        yield value, stem
        return
    for field in fields(value):
        yield from _parts(getattr(value, field.name), stem / field.name)


def _suffix(part: Any) -> str:
    if isinstance(part, pd.DataFrame):
        return ".arrow" if is_mapped(part) else ".parquet"
    if isinstance(part, np.ndarray):
        return ".texts" if part.dtype == object else ".npy"
    if sparse.issparse(part):
        return ".csr"
    return ".skops" if type(part).__module__.startswith("sklearn.") else ".json"  # importing it takes half a second


def _write(part: Any, path: Path) -> None:
    match path.suffix:
        case ".arrow":
            write_frame(part, path)
        case ".texts":
            write_frame(pd.DataFrame({"text": part}), path)
        case ".parquet":
            write_parquet(part, path)
        case ".npy":
            np.save(path, part, allow_pickle=False)
        case ".csr":
            with path.open("wb") as file:  # four arrays in a row; a .npz spends its time on checksums
                for array in (part.data, part.indices, part.indptr, part.shape):
                    np.save(file, array, allow_pickle=False)
        case ".skops":
            import skops.io

            skops.io.dump(part, path)
        case _:
            path.write_text(json.dumps(part, indent=1, default=asdict))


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
        case ".arrow":
            return read_frame(path)
        case ".texts":
            return read_frame(path)["text"].to_numpy(object)
        case ".parquet":
            return pd.read_parquet(path)
        case ".npy":
            mapped = CAN_MAP and path.stat().st_size > MAPPED_BYTES  # privately, so the array can be written to
            return np.asarray(np.load(path, "c" if mapped else None, allow_pickle=False))
        case ".strings":  # of format version 1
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
