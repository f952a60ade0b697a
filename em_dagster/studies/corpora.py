"""The serialization studies' ranked lists, each a match among non-matches, and the texts of their entities."""

from __future__ import annotations

import random
import re
from dataclasses import replace

import pandas as pd

from em_dagster.config.encoders import Walks
from em_dagster.encoders.examples import with_texts
from em_dagster.evaluation.protocols import with_hard_negatives
from em_dagster.reading.entities import NAME, EntitySet
from em_dagster.reading.layouts import SPLITS
from em_dagster.serialization.corpus import serialize
from em_dagster.studies.catalogue import Dataset
from em_dagster.studies.profile import Sample
from em_dagster.text.terms import terms_of

MASK = "*"


def rank_by_bm25(data: Dataset) -> pd.DataFrame:
    """Return each match among its ten best non-matches by BM25, as query, left, right, label and split.

    A graph's test matches come alone, since each is ranked against the others' targets.
    """
    terms, lists = terms_of(data.left, data.right), []
    for at, split in enumerate(SPLITS):
        asked = data.matches(split)
        if split == "test" and data.left.is_graph:
            lists.append(asked.assign(query=range(len(asked))))
        else:  # no later split says what a non-match is
            lists.append(with_hard_negatives(terms, asked, data.matches(*SPLITS[: at + 1])).assign(split=split))
    return pd.concat(lists, ignore_index=True)


def sampled(lists: pd.DataFrame, sample: Sample, split: str) -> pd.DataFrame:
    """Return the first lists of a split. They are a random sample, since the matches are in random order."""
    rows, most = lists[lists["split"] == split], getattr(sample, split)
    return rows if most is None else rows[rows["query"] < most]


def write_corpus(data: Dataset, lists: pd.DataFrame, scheme: str, dirty: bool, seed: int) -> pd.DataFrame:
    """Return the lists with the texts a and b. `scheme` may also be `names`, or `walks` and a count, as in walks10."""
    sides = [_corrupted(side, seed) if dirty else side for side in (data.left, data.right)]
    if scheme == "names":
        corpora = [pd.DataFrame({"text": side.names}) for side in sides]
    elif scheme.startswith("walks"):
        walks = Walks.model_validate({"count": scheme.removeprefix("walks"), "seed": seed})
        corpora = [serialize(side, "walks", walks) for side in sides]
    else:
        corpora = [serialize(side, scheme, Walks()) for side in sides]
    same = data.left.names[lists["left"]] == data.right.names[lists["right"]]
    return with_texts(lists, *corpora).assign(same_name=same)


def _corrupted(entities: EntitySet, seed: int) -> EntitySet:
    """Corrupt the names as in Section 4.3.1: mask half of one or, at even odds, mix its words with its URL's."""

    def corrupt(name: str, url: str) -> str:
        draw, half = random.Random(f"{seed} {url}"), len(name) // 2
        if draw.random() < 0.5:
            return name[:half] + MASK if draw.random() < 0.5 else MASK + name[half:]
        words = [*name.split(), *re.findall(r"[^/]+", url)]
        return " ".join(draw.sample(words, len(words)))

    cells, ids = entities.attributes, entities.ids
    values = [
        corrupt(value, ids[entity]) if column == NAME else value
        for entity, column, value in cells[["entity", "column", "value"]].itertuples(index=False)
    ]
    return replace(entities, attributes=cells.assign(value=values))
