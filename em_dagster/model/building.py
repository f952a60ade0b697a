"""Gathering a run's values into a model."""

from __future__ import annotations

import json

import numpy as np
import pandas as pd

from em_dagster.adjudication.hard_cases import Segmentation
from em_dagster.candidates.lexical import bm25_weights
from em_dagster.candidates.search import postings_of
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.entities import EntitySet
from em_dagster.job import Settings
from em_dagster.model.contents import Index, Model, Outcome, Serving
from em_dagster.model.reuse import Earlier
from em_dagster.reading.labels import Labels
from em_dagster.resolution.clusters import Clusters
from em_dagster.resolution.matches import Resolution
from em_dagster.scoring.rules import resolved
from em_dagster.scoring.scorer import Training
from em_dagster.serialization.values import column_order
from em_dagster.strings import found_in, joined_with
from em_dagster.text.terms import Terms

LIKELY = 0.01  # a pair below this is left out of a model's outcome, and so counts as 0


def build_model(
    job: Settings,
    left: EntitySet,
    right: EntitySet,
    terms: Terms,
    labels: Labels,
    earlier: Earlier,
    embeddings: Embeddings,
    training: Training,
    scored: pd.DataFrame,
    segmentation: Segmentation,
    resolution: Resolution,
    clusters: Clusters,
    checkpoint: Checkpoint | None = None,
) -> Model:
    held_out = labels.pairs[labels.pairs["held_out"]]
    blind = pd.concat(
        [scored.loc[~scored["left"].isin(held_out["left"]), training.rehearsal.columns], training.rehearsal]
    )
    outcome = Outcome(
        blind[blind["probability"] > LIKELY], held_out, resolution.pairs, resolution.groups, resolution.cut
    )

    embedding: dict[str, object] = {}
    whole = len(embeddings.right) == right.attributes["entity"].nunique() > 0
    if whole and embeddings.scheme == "values" and "meaning" in training.evidence and not job.sdea:
        spec = job.embedding.but(
            encoder=embeddings.model, llm2vec=None if checkpoint and checkpoint.folder else job.llm2vec
        )
        embedding = {"spec": spec.model_dump(mode="json"), "order": column_order(left)}
    serving = Serving(
        training.scorer,
        segmentation.segmenter,
        training.columns,
        list(training.evidence),
        [list(rule) for rule in resolved(job.rules, terms)],
        resolution.cut,
        resolution.cardinality,
        embedding,
        _index(left, right, terms, clusters),
    )
    return Model(earlier.origin, outcome, training, embeddings, checkpoint, serving)


def _index(left: EntitySet, right: EntitySet, terms: Terms, clusters: Clusters) -> Index:
    records = right.records.assign(source=right.records.get("source", "right"))
    if "document" not in records:
        records["document"] = [json.dumps({"name": name}, ensure_ascii=False) for name in right.names]
    place = found_in(*(joined_with("\0", table["source"], table["id"]) for table in (records, clusters.table)))
    records = records[["source", "id", "document"]].assign(
        cluster_id=np.append(clusters.table["cluster_id"], [None])[place]
    )
    asked = terms.left.cells
    columns = asked.groupby("column", observed=True).agg(short=("short", "any"), numeric=("number", "count"))
    columns = columns.reset_index().astype({"column": object}).sort_values("column", ignore_index=True)
    common = asked.loc[asked["holders"] > 1, ["column", "code", "holders"]].drop_duplicates(["column", "code"])
    names = dict.fromkeys(left.columns, "") | {name: name for name in columns["column"]} | left.aliases
    return Index(
        records,
        terms.right.cells,
        terms.texts,
        postings_of(bm25_weights(terms.right.words)),
        postings_of(terms.right.grams),
        pd.DataFrame({"term": terms.vocabulary, "rarity": terms.rarity}),
        pd.DataFrame({"term": terms.grams, "rarity": terms.gram_rarity}),
        terms.records,
        [terms.left.filled, terms.right.filled],
        columns.astype({"numeric": np.bool_}),
        common,
        {header.casefold(): column for header, column in names.items()},
    )
