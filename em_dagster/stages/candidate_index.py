"""The encoder_checkpoint and candidate_index stages: tuning the encoder, embedding, and searching the vectors."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours, build_indexes, search_indexes
from em_dagster.config.encoders import Embedding, FineTuning, Sdea
from em_dagster.config.settings import Settings
from em_dagster.core.compiled import WHOLE
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.encoders.choice import open_encoder, scripts_differ
from em_dagster.encoders.embeddings import Embeddings, embed_chosen, embed_more, embeddings_from
from em_dagster.encoders.selection import can_gain, default_limit, entities_to_embed
from em_dagster.graphs.sdea import with_neighbours
from em_dagster.model.reuse import PreviousModel
from em_dagster.scoring.scorer import FirstPass
from em_dagster.stages.context import Context
from em_dagster.stages.corpora import Corpora, encoder_of
from em_dagster.stages.fields import Features
from em_dagster.stages.records import Records
from em_dagster.stages.tuning import fine_tune, known_matches, tune_text_stage


def tune_encoder(
    job: Settings,
    context: Context,
    records: Records,
    previous: PreviousModel,
    features: Features,
    corpora: Corpora,
    first: FirstPass,
) -> Checkpoint:
    """Tune the encoder by `fine_tune` or `sdea`. A reused model brings its own checkpoint."""
    if previous.folder and (tuned := previous.checkpoint()):
        return tuned
    left, right, encoder, store = corpora.left, corpora.right, encoder_of(job, context), context.home.checkpoints
    if job.sdea:
        return tune_text_stage(left, right, records.labels, first.ranked, encoder, job.sdea, store)
    spec = job.fine_tune or FineTuning()
    return fine_tune(left, right, features.terms, records.labels, first.ranked, encoder, spec, store)


def embed_sides(
    job: Settings,
    context: Context,
    records: Records,
    previous: PreviousModel,
    corpora: Corpora | None,
    first: FirstPass,
    tuned: Checkpoint | None,
    shard: slice = WHOLE,
) -> Embeddings:
    """A match job's vectors: for every entity, for those that the first pass leaves in doubt, or for none."""
    if job.left_vectors and job.right_vectors:
        return embeddings_from(job.left_vectors, job.right_vectors, records.left, records.right)
    if corpora is None or (previous.folder and shard.start):  # the new records are few, so the first shard has them
        return Embeddings.none()
    if job.sdea and tuned:
        return _embed_by_sdea(job.sdea, context, records, corpora, first, tuned)
    encoder, cache = encoder_of(job, context), context.home.vectors
    encoder = tuned.applied_to(encoder) if tuned else encoder
    if known := previous.dense(records.left, records.right):
        return embed_more(corpora.left, corpora.right, known.embeddings, previous.fresh, encoder, cache)
    return embed_chosen(corpora.left, corpora.right, _chosen(encoder, records, corpora, first), encoder, cache, shard)


def _chosen(encoder: Embedding, records: Records, corpora: Corpora, first: FirstPass) -> np.ndarray:
    """The entities to embed, as indices into the left ones followed by the right ones."""
    left, right = corpora.left["text"], corpora.right["text"]
    graphs, limit = records.left.is_graph and records.right.is_graph, encoder.limit
    if limit is None:
        needed = encoder.encoder != "auto" or scripts_differ(left, right)
        if needed and not first.collective:  # no neighbours can stand in for a missing vector
            return np.arange(len(left) + len(right))
        if not (needed or encoder.required or (corpora.weighed and can_gain(left, right, first.ranked, graphs))):
            return np.zeros(0, int)
        limit = default_limit(pd.concat([left, right]))
    return entities_to_embed(first.ranked, (len(left), len(right)), graphs, limit, seeded=bool(len(corpora.seeds)))


def embed_within(job: Settings, context: Context, corpora: Corpora, shard: slice = WHOLE) -> Embeddings:
    """A vector for every record of a dedupe job."""
    everyone = np.arange(2 * len(corpora.left))
    return embed_chosen(corpora.left, corpora.right, everyone, encoder_of(job, context), context.home.vectors, shard)


def search_vectors(*shards: Embeddings, known: DenseNeighbours | None = None) -> DenseNeighbours:
    """Index each side's vectors, and find each entity's nearest on the other side. With no vectors, there are none.

    The statistics that a reused model has, `known`, are kept.
    """
    embeddings = Embeddings.of_shards(shards)
    if not (known and len(embeddings)):
        return search_indexes(embeddings, build_indexes(embeddings))
    return search_indexes(embeddings, build_indexes(embeddings, known.centres), known.centres).in_keeping_with(known)


def _embed_by_sdea(
    spec: Sdea, context: Context, records: Records, corpora: Corpora, first: FirstPass, tuned: Checkpoint
) -> Embeddings:
    """SDEA's vectors: each entity's text, and its neighbours if they help on validation."""
    encoder, texts = open_encoder(Embedding(encoder=tuned.model)), (corpora.left["text"], corpora.right["text"])
    vectors = [cached_vectors(encoder, list(side), context.home.vectors) for side in texts]
    if first.collective and spec.neighbours:
        matches = known_matches(records.labels, first.ranked)[1]
        vectors = with_neighbours((records.left, records.right), vectors, matches, spec.neighbours)
    everyone = np.arange(len(records.left)), np.arange(len(records.right))
    name, scheme = f"SDEA on {tuned.base}", corpora.left["scheme"][0]
    return Embeddings(name, scheme, scripts_differ(*texts), *everyone, vectors[0], vectors[1])
