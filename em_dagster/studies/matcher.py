"""A whole match job on a set of the catalogue."""

from __future__ import annotations

import pandas as pd

from em_dagster.config.settings import Settings
from em_dagster.encoders.validation import reciprocal_ranks
from em_dagster.stages.context import Context
from em_dagster.stages.records import Records
from em_dagster.stages.run import run_stages
from em_dagster.stages.scored_pairs import ScoredPairs
from em_dagster.storage.home import Home
from em_dagster.studies.catalogue import Dataset
from em_dagster.studies.figures import mean_of


def records_of(data: Dataset) -> Records:
    """Return the set as a job's records, with the training and validation labels."""
    return Records(data.left, data.right, data.labels("train", "valid"))


def scored_pairs(home: Home, data: Dataset, job: Settings) -> ScoredPairs:
    return run_stages(job, Context(home), records_of(data)).scored


def matcher_cell(home: Home, data: Dataset, lists: pd.DataFrame) -> pd.DataFrame:
    """Return the default matcher's MRR among 11. A pair that blocking did not find scores 0."""
    test, scored = lists[lists["split"] == "test"], scored_pairs(home, data, Settings()).pairs
    scores = test.merge(scored, on=["left", "right"], how="left")["probability"].fillna(0).to_numpy()
    return mean_of("default matcher", "MRR", reciprocal_ranks(test, scores))
