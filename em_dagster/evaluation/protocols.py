"""The protocol of Yin et al. for tables: each match is ranked among its ten hardest non-matches by BM25."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.blocking.lexical import bm25_weights
from em_dagster.blocking.search import pair_indices, pair_keys, top_products
from em_dagster.core.matrices import row_of_entry
from em_dagster.text.terms import Terms

NON_MATCHES = 10


def with_hard_negatives(terms: Terms, asked: pd.DataFrame, matches: pd.DataFrame) -> pd.DataFrame:
    """Return each `asked` match with its ten hardest non-matches, as query, left, right and label.

    `matches` are all the known ones, which are never used as non-matches.
    """
    left, right = pair_indices(asked)
    reach = min(NON_MATCHES + int(matches["left"].value_counts().to_numpy().max(initial=0)), len(terms.right))
    hits = top_products(terms.left.words[left], bm25_weights(terms.right.words).T.tocsr(), reach)
    found = pd.DataFrame({"query": row_of_entry(hits), "right": hits.indices, "score": hits.data})
    # A record that shares a word with fewer than ten others is padded with arbitrary ones, as they all score 0.
    any_others = pd.DataFrame({"query": range(len(asked))}).merge(pd.DataFrame({"right": range(reach)}), how="cross")
    others = pd.concat([found.sort_values("score", ascending=False, kind="stable"), any_others])
    others = others.drop_duplicates(["query", "right"]).assign(left=lambda rows: left[rows["query"]], label=0)
    others = (
        others[~np.isin(pair_keys(*pair_indices(others)), pair_keys(*pair_indices(matches)))]
        .groupby("query")
        .head(NON_MATCHES)
    )
    own = pd.DataFrame({"query": range(len(asked)), "left": left, "right": right, "label": 1})
    return pd.concat([own, others[own.columns]], ignore_index=True)
