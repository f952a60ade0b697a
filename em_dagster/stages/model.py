"""The model stage: all that a later run reuses and a lookup needs."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.blocking.key_index import KeyIndex
from em_dagster.blocking.lexical import bm25_weights
from em_dagster.blocking.search import postings_of
from em_dagster.config.settings import Settings
from em_dagster.core.strings import found_in, joined_with
from em_dagster.model.contents import Index, Model, Outcome, Run, Serving
from em_dagster.reading.entities import EntitySet
from em_dagster.resolving.clusters import Clusters
from em_dagster.resolving.matches import labels_by_id
from em_dagster.scoring.rules import resolved
from em_dagster.serialization.values import column_order
from em_dagster.stages.run import StageOutputs
from em_dagster.text.cells import comparable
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
    whole = len(embeddings.right) == fields.worded(right, not terms.within).attributes["entity"].nunique() > 0
    if whole and embeddings.scheme == "values" and "meaning" in training.evidence and not job.sdea:
        spec = job.embedding.but(
            encoder=embeddings.model, llm2vec=None if checkpoint and checkpoint.folder else job.llm2vec
        )
        embedding = {"spec": spec.model_dump(mode="json"), "order": column_order(fields.worded(left))}
    columns = comparable(left, right).attributes["column"].unique()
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
    return Model(previous.origin, outcome, training, embeddings, checkpoint, serving, index, run)


def _index(right: EntitySet, terms: Terms, blocks: np.ndarray, clusters: Clusters) -> Index:
    records = right.records.assign(source=right.records.get("source", "right"))[["id", "source"]]
    place = found_in(*(joined_with("\0", table["source"], table["id"]) for table in (records, clusters.table)))
    return Index(
        records.assign(cluster_id=np.append(clusters.table["cluster_id"], [None])[place]),
        terms.vocabulary,
        postings_of(bm25_weights(terms.right.words)),
        pd.DataFrame({"term": terms.grams, "idf": terms.gram_idf}),
        postings_of(terms.right.grams),
        KeyIndex.of(blocks[len(blocks) - len(right) :]),
    )
