"""Seg-Align's segmenter, which divides a ranking's entities into hard cases and simple ones."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.config.judges import Segmenting
from em_dagster.judging.distances import Nearest, by_ranking
from em_dagster.judging.hard_cases import is_hard, top_is_correct
from em_dagster.judging.segmenter import train_segmenter
from em_dagster.studies.catalogue import Dataset
from em_dagster.studies.rankings import Rankings


def find_hard_cases(data: Dataset, rankings: Rankings, k: int) -> pd.DataFrame:
    """Return a row for each validation and test entity, in random order, with left, split and hard.

    `right` says that its first candidate is its match, and `reachable` that one of its first k is.
    """
    ranked = rankings.ranked.groupby("left").head(k)
    if "distance" in ranked:
        table = ranked.assign(place=ranked.groupby("left").cumcount()).pivot(index="left", columns="place")
        first = table["right"][0].to_numpy(int)
        nearest, guard = Nearest(table.index.to_numpy(), table["distance"].fillna(2).to_numpy(), first), None
    else:
        nearest, guard = by_ranking(ranked, k), ranked
    known = data.matches("valid", "test").drop_duplicates("left")
    right, valid = top_is_correct(nearest, known, None), np.isin(nearest.left, data.matches("valid")["left"])
    segmenter = train_segmenter(nearest.distances[valid], right[valid], Segmenting(k=k))
    found = pd.DataFrame({"hard": is_hard(segmenter, nearest, guard), "right": right}, nearest.left)
    rows = found.reindex(known["left"], fill_value=False).reset_index().assign(split=known["split"].to_numpy())
    return rows.assign(reachable=rows["left"].isin(ranked.merge(known)["left"]))
