"""The model stage: all that a later run reuses and a lookup needs."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa

from em_dagster.blocking.key_index import KeyIndex
from em_dagster.blocking.lexical import bm25_weights
from em_dagster.blocking.search import postings_of
from em_dagster.config.settings import Settings
from em_dagster.core.strings import arrow, categorical, column_of
from em_dagster.model.contents import Index, Model, Outcome, Run, Serving
from em_dagster.model.parts import comparable_sides
from em_dagster.reading.entities import EntitySet
from em_dagster.resolving.clusters import Clusters
from em_dagster.resolving.matches import labels_by_id
from em_dagster.scoring.rules import resolved
from em_dagster.serialization.values import column_order
from em_dagster.stages.candidate_index import search_vectors
from em_dagster.stages.run import StageOutputs
from em_dagster.text.terms import Terms, Vocabulary

LIKELY = 0.01  # a pair below this is left out of a model's outcome, and so counts as 0


def build_model(outputs: StageOutputs, clusters: Clusters) -> Model:
    """Gather a run into a model. It holds no verdict, so its pairs are as they were scored before any judge."""
    comparison, resolution = outputs.comparison, outputs.resolution
    embeddings, checkpoint = outputs.embeddings, outputs.checkpoint
    job, previous, fields, terms = comparison.job, comparison.previous, comparison.fields, comparison.features.terms
    left, right, labels = comparison.records.left, comparison.records.right, comparison.records.labels
    training, scored = outputs.scored.training, outputs.scored.pairs
    held_out = labels.pairs[labels.pairs["held_out"]]
    by_scorer = scored[training.validation_scores.columns]
    if scored["rule"].notna().any():
        by_scorer = by_scorer.assign(
            probability=training.scorer.probability(scored, training.evidence, scored["label"].to_numpy())
        )
    by_scorer = pd.concat([by_scorer[~by_scorer["left"].isin(held_out["left"])], training.validation_scores])
    outcome = Outcome(
        by_scorer[by_scorer["probability"] > LIKELY], held_out, resolution.pairs, resolution.groups, resolution.cut
    )

    embedding: dict[str, object] = {}
    if embeddings.scheme == "values" and "meaning" in training.evidence and not job.sdea and _embedded_all(outputs):
        spec = job.embedding.but(
            encoder=embeddings.model, llm2vec=None if checkpoint and checkpoint.folder else job.llm2vec
        )
        embedding = {"spec": spec.model_dump(mode="json"), "order": column_order(fields.worded(left))}
    columns = comparable_sides(left, right)[0].attributes["column"].unique()
    names = dict.fromkeys(left.columns, "") | {name: name for name in columns} | left.aliases
    serving = Serving(
        fields,
        previous.stored(Vocabulary, "serving/vocabulary") if previous.folder else Vocabulary.of(terms),
        training.scorer,
        outputs.segments.segmentation.segmenter,
        training.columns,
        list(training.evidence),
        resolved(job.rules, left, right).model_dump(),
        resolution.cut,
        resolution.cardinality,
        embedding,
        {header.casefold(): column for header, column in names.items()},
    )
    settings = job.model_dump(mode="json", include=set(Settings.model_fields), exclude_defaults=True)
    run = Run(
        settings, left, None if terms.within else right, labels_by_id(left, right, labels), scored, clusters.ledger
    )
    index = _index(right, terms, fields.blocks(comparison.comparer), clusters)
    return Model(previous.origin, outcome, training, outputs.dense or search_vectors(), checkpoint, serving, index, run)


def _embedded_all(outputs: StageOutputs) -> bool:
    """Whether every record with a text has a vector. If not, the scorer has learned what it means to lack one."""
    fields, sides = outputs.comparison.fields, outputs.comparison.records.sides
    with_texts = [fields.worded(side, at).attributes["entity"].nunique() for at, side in enumerate(sides)]
    return [len(outputs.embeddings.left), len(outputs.embeddings.right)] == [with_texts[0], with_texts[-1]]


def _index(right: EntitySet, terms: Terms, blocks: np.ndarray, clusters: Clusters) -> Index:
    rows = clusters.rows[len(clusters.rows) - len(right) :]
    records = {
        "id": right.records["id"],
        "source": right.records.get("source", categorical(np.zeros(len(right), np.int8), np.array(["right"]))),
        "cluster_id": column_of(arrow(clusters.table["cluster_id"]).take(pa.array(rows, mask=rows < 0))),
    }
    return Index(
        pd.DataFrame(records, copy=False),
        terms.vocabulary,
        postings_of(bm25_weights(terms.right.words)),
        pd.DataFrame({"term": terms.grams, "idf": terms.gram_idf}),
        postings_of(terms.right.grams),
        KeyIndex.of(blocks[len(blocks) - len(right) :]),
    )
