"""What a registered model holds. These dataclasses are a stored format."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.adjudication.segmenter import Segmenter
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.job import Cardinality
from em_dagster.scoring.scorer import Scorer, Training


@dataclass(frozen=True)
class Origin:
    """Digests of the settings and labels of the run that made it, and of the model that it reused, if any.

    `unseen` counts the records that were added or changed since the scorer was trained, on `trained` records.
    """

    settings: str
    labels: str
    basis: str
    trained: int
    unseen: int
    left: np.ndarray  # the fingerprint of each record
    right: np.ndarray

    @property
    def key(self) -> str:
        return digest(self.settings, self.labels, self.basis, self.left, self.right)


@dataclass(frozen=True)
class Outcome:
    """`blind` is the likely pairs, as they were scored before the held-out labels were used, and `matches` the last."""

    blind: pd.DataFrame
    held_out: pd.DataFrame
    matches: pd.DataFrame
    groups: np.ndarray
    cut: float


@dataclass(frozen=True)
class Index:
    """The records that a lookup searches, and the statistics of the whole job that evidence is weighed by."""

    records: pd.DataFrame  # id, source, cluster_id and document
    cells: pd.DataFrame  # theirs, each with the code of its text
    texts: np.ndarray  # in normal form
    by_word: sparse.csr_array  # token by record
    by_gram: sparse.csr_array
    words: pd.DataFrame  # term and rarity
    grams: pd.DataFrame
    size: int
    filled: list[dict[str, int]]  # of the side that queries look like, and of the records
    columns: pd.DataFrame  # column, short and numeric, of the former
    common: pd.DataFrame  # column, code and holders of its values that repeat
    names: dict[str, str]  # from each header that a query may have, in lower case, to its column or to ""


@dataclass(frozen=True)
class Serving:
    """`embedding` is the job's, with the texts' order of columns, if its encoder saw every record."""

    scorer: Scorer
    segmenter: Segmenter
    aligned: pd.DataFrame
    evidence: list[str]
    rules: list[list[str | bool]]
    cut: float
    cardinality: Cardinality
    embedding: dict[str, object]
    index: Index


@dataclass(frozen=True)
class Model:
    origin: Origin
    outcome: Outcome
    training: Training
    embeddings: Embeddings
    checkpoint: Checkpoint | None
    serving: Serving


def digest(*parts: object) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return hashed.hexdigest()[:24]
