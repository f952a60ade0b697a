"""What a saved model holds. These dataclasses are a stored format."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.blocking.key_index import KeyIndex
from em_dagster.comparing.fitted import Fields
from em_dagster.config.settings import Cardinality
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.judging.segmenter import Segmenter
from em_dagster.reading.entities import EntitySet
from em_dagster.scoring.scorer import Scorer, Training
from em_dagster.text.terms import Vocabulary


@dataclass(frozen=True)
class Origin:
    """A model's provenance: digests of its run's inputs, and (`basis`) of the model that it reused, if any.

    `settings` are those that shape the scorer, and `decisions` the threshold and the rules, which only follow it. For
    each side, `changed` counts the records that came or went since the scorer was trained, on `trained` records.
    """

    settings: str
    decisions: str
    release: str
    labels: str
    basis: str
    trained: list[int]
    changed: list[int]
    left: np.ndarray  # the fingerprint of each record
    right: np.ndarray

    @property
    def given(self) -> tuple[str, ...]:
        """The digests of all the run's inputs but its records."""
        return self.settings, self.decisions, self.release, self.labels

    @property
    def key(self) -> str:
        """One digest of everything that determines the model."""
        return digest(self.given, self.basis, self.left, self.right)


@dataclass(frozen=True)
class Outcome:
    """What a run decided. `blind` has the likely pairs before rules and held-out labels, `matches` the final ones."""

    blind: pd.DataFrame
    held_out: pd.DataFrame
    matches: pd.DataFrame
    groups: np.ndarray
    cut: float


@dataclass(frozen=True)
class Serving:
    """The fitted model itself: all that it takes to score a pair, and no record.

    `embedding` has the job's encoder settings and the order of columns in its texts, if the encoder saw every record.
    """

    fields: Fields
    vocabulary: Vocabulary
    scorer: Scorer
    segmenter: Segmenter
    aligned: pd.DataFrame
    evidence: list[str]
    rules: dict[str, Any]
    cut: float
    cardinality: Cardinality
    embedding: dict[str, Any]
    names: dict[str, str]  # from each header that a query may have, in lower case, to its column or to ""


@dataclass(frozen=True)
class Index:
    """The search indexes with which a lookup finds right records or, in a dedupe job, any record."""

    records: pd.DataFrame  # id, source and cluster_id
    words: np.ndarray
    by_word: sparse.csr_array  # word by record
    grams: pd.DataFrame  # term and idf
    by_gram: sparse.csr_array
    by_key: KeyIndex


@dataclass(frozen=True)
class Run:
    """The settings, records and labels of a model's run, and its results. A dedupe job has only left records."""

    settings: dict[str, Any]
    left: EntitySet
    right: EntitySet | None
    labels: pd.DataFrame  # by id, as a label file has them
    scored: pd.DataFrame
    clusters: pd.DataFrame  # as the ledger has them


@dataclass(frozen=True)
class Model:
    """A whole saved model. Each field is stored under its name, and can be read alone."""

    origin: Origin
    outcome: Outcome
    training: Training
    dense: DenseNeighbours
    checkpoint: Checkpoint | None
    serving: Serving
    index: Index
    run: Run


def digest(*parts: object) -> str:
    """Return a short hash of the parts: of an array's bytes, and of anything else's repr."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return hashed.hexdigest()[:24]
