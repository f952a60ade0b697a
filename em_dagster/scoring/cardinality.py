"""Inferring the cardinality from the labels, and checking them against it."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.config.settings import Cardinality
from em_dagster.core.errors import InputError
from em_dagster.scoring.competition import limits, with_limits


def cardinality_of_labels(matches: pd.DataFrame, slack: float = 0) -> Cardinality:
    """Return the tightest cardinality that the matches satisfy, allowing a share `slack` of exceptions."""
    return with_limits(*(matches[side].duplicated().sum() <= slack * len(matches) for side in ("left", "right")))


def check_labels_fit(
    matches: pd.DataFrame, cardinality: Cardinality, ids: tuple[np.ndarray, np.ndarray], whose: str = "The labels give"
) -> None:
    """Raise InputError if the matches give a record more partners than the cardinality allows."""
    for side, has_one, names in zip(("left", "right"), limits(cardinality), ids, strict=True):
        repeated = matches[side][matches[side].duplicated()]
        if has_one and len(repeated):
            raise InputError(
                f"{whose} the {side} record '{names[repeated.iloc[0]]}' several partners, but the job is "
                f"{cardinality}. Remove one, or use --cardinality auto."
            )
