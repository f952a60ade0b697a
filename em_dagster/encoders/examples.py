"""Training examples from ranked lists: frames of query, label, and the texts a and b, hardest non-match first."""

from __future__ import annotations

import pandas as pd

from em_dagster.config.encoders import FineTuning, Objective

HARDEST = 3  # a match's negative is drawn from this many top BM25 non-matches, as the first may be a duplicate


def for_encoder(lists: pd.DataFrame, texts: pd.Series, spec: FineTuning) -> dict[Objective, pd.DataFrame]:
    """Return each objective's examples: (anchor, positive, negative) if supervised, and else a sample of `texts`."""
    hard = lists[lists["label"] == 0].groupby("query").head(HARDEST).sample(frac=1, random_state=spec.seed)
    rows = lists[lists["label"] == 1].merge(hard.drop_duplicates("query"), on="query", suffixes=("", "_wrong"))
    triples = pd.DataFrame({"anchor": rows["a"], "positive": rows["b"], "negative": rows["b_wrong"]})
    plain = texts[texts != ""].drop_duplicates().sample(frac=1, random_state=spec.seed).head(spec.pairs)
    return {goal: triples if goal == "supervised" else plain.to_frame("text") for goal in spec.objectives}


def for_cross_encoder(lists: pd.DataFrame, negatives: int) -> dict[Objective, pd.DataFrame]:
    """Return labelled pairs: every match, and each query's hardest `negatives` non-matches."""
    hard = lists[lists["label"] == 0].groupby("query").head(negatives)
    return {"supervised": pd.concat([lists[lists["label"] == 1], hard])[["a", "b", "label"]]}


def with_texts(lists: pd.DataFrame, left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs with their texts from the `left` and `right` corpora, as the columns a and b."""
    return lists.assign(a=left["text"].to_numpy()[lists["left"]], b=right["text"].to_numpy()[lists["right"]])
