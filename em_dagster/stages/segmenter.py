"""The segmenter stage: telling the hard cases from the simple ones."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.config.judges import Segmenting
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.judging.hard_cases import Segmentation, hard_cases, segment
from em_dagster.model.reuse import PreviousModel
from em_dagster.stages.records import Records
from em_dagster.stages.scored_pairs import ScoredPairs


@dataclass(frozen=True)
class Segments:
    """`hard_cases` has the left entities whose answer is in doubt, the most doubtful first."""

    segmentation: Segmentation
    hard_cases: pd.DataFrame


def find_hard_cases(
    spec: Segmenting, records: Records, previous: PreviousModel, dense: DenseNeighbours | None, scored: ScoredPairs
) -> Segments:
    embeddings = dense.embeddings if dense else Embeddings.none()
    segmentation = segment(scored.training, scored.pairs, embeddings, records.labels, spec, previous.segmenter(spec))
    return Segments(segmentation, hard_cases(records.left, segmentation, scored.pairs, embeddings, spec))
