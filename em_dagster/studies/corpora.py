"""What a model is asked in the serialization studies: sampled matches with their rivals, and then their texts."""

from __future__ import annotations

import random
import re
from dataclasses import replace

import pandas as pd

from em_dagster.config.encoders import Walks
from em_dagster.encoders.examples import with_texts
from em_dagster.evaluation.protocols import among_eleven
from em_dagster.reading.entities import NAME, EntitySet
from em_dagster.reading.layouts import SPLITS
from em_dagster.serialization.corpus import serialize
from em_dagster.studies.catalogue import Dataset
from em_dagster.studies.profile import Sample
from em_dagster.text.terms import terms_of

MASK = "*"


def ranked_lists(data: Dataset) -> pd.DataFrame:
    """query, left, right, label and split: each match among its ten BM25 non-matches.

    A graph's test matches come alone, since each is ranked against the others' targets.
    """
    terms, lists = terms_of(data.left, data.right), []
    for at, split in enumerate(SPLITS):
        asked = data.matches(split)
        if split == "test" and data.left.is_graph:
            lists.append(asked.assign(query=range(len(asked))))
        else:  # no later split says what a non-match is
            lists.append(among_eleven(terms, asked, data.matches(*SPLITS[: at + 1])).assign(split=split))
    return pd.concat(lists, ignore_index=True)


def sampled(lists: pd.DataFrame, sample: Sample, split: str) -> pd.DataFrame:
    """The matches are in random order already, so a sample is the first few."""
    rows, most = lists[lists["split"] == split], getattr(sample, split)
    return rows if most is None else rows[rows["query"] < most]


def corpus(text: str, dirty: bool, seed: int, data: Dataset, lists: pd.DataFrame) -> pd.DataFrame:
    """The lists with the texts a and b. `text` is a scheme, `names`, or `walks` and their count, as in walks10."""
    sides = [_corrupted(side, seed) if dirty else side for side in (data.left, data.right)]
    if text == "names":
        corpora = [pd.DataFrame({"text": side.names}) for side in sides]
    elif text.startswith("walks"):
        walks = Walks.model_validate({"count": text.removeprefix("walks"), "seed": seed})
        corpora = [serialize(side, "walks", walks) for side in sides]
    else:
        corpora = [serialize(side, text, Walks()) for side in sides]
    same = data.left.names[lists["left"]] == data.right.names[lists["right"]]
    return with_texts(lists, *corpora).assign(same_name=same)


def _corrupted(entities: EntitySet, seed: int) -> EntitySet:
    """Section 4.3.1: at even odds, half of a name is masked, or its words are mixed with those of its URL."""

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
