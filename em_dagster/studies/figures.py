"""The value of a cell, in the form that the tables gather."""

import pandas as pd


def figures(rows: list[tuple[str, str, float, int]]) -> pd.DataFrame:
    """Return a frame of the table's row, the metric, our figure, and the size of its sample."""
    return pd.DataFrame(rows, columns=["row", "metric", "ours", "n"])
