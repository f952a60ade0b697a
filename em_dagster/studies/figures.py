"""The value of a cell, in the form that the tables gather."""

import numpy as np
import pandas as pd


def figures(rows: list[tuple[str, str, float, int]]) -> pd.DataFrame:
    """Return a frame of the table's row, the metric, our figure, and the size of its sample."""
    return pd.DataFrame(rows, columns=["row", "metric", "ours", "n"])


def mean_of(row: str, metric: str, cases: np.ndarray | pd.Series, sample: str = "test") -> pd.DataFrame:
    """Return a figure that is a mean over cases, and so gets an interval.

    Figures that name one `sample` have the same cases in the same order, and their differences are paired.
    """
    values = np.asarray(cases, float)
    return figures([(row, metric, values.mean(), len(values))]).assign(sample=sample, cases=[values])
