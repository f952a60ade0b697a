"""The steps that turn entities into text and run the encoder on it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.comparing.fitted import Fields
from em_dagster.config.encoders import Embedding, FineTuning, Sdea
from em_dagster.config.settings import SIDES, Settings, Side
from em_dagster.core.files import content_digest
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.encoders.choice import open_encoder, scripts_differ
from em_dagster.encoders.embeddings import Embeddings, embed, embed_more, embeddings_from
from em_dagster.encoders.loading import fingerprint
from em_dagster.graphs.sdea import with_neighbours
from em_dagster.graphs.seeds import seed_pairs
from em_dagster.model.reuse import PreviousModel
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.scoring.scorer import FirstPass
from em_dagster.serialization.corpus import serialize
from em_dagster.stages.scheme_choice import compare_schemes
from em_dagster.stages.shards import merged_from_shards
from em_dagster.stages.steps import RECORDS, Context, Step
from em_dagster.stages.tuning import fine_tune, known_matches, tune_text_stage
from em_dagster.text.terms import Terms


@dataclass(frozen=True)
class Encoding:
    job: Settings
    context: Context

    def steps(self) -> list[Step]:
        job, corpora = self.job, tuple(f"{side}_{self.job.scheme}_corpus" for side in SIDES)
        steps = [
            *map(self._corpus, SIDES, corpora),
            self._on_gpu(
                "seeds",
                "First anchors from the encoder, for unlabelled graphs in different scripts. Otherwise empty.",
                "pairs",
                (*RECORDS, *corpora, "labels"),
                partial(self._with_encoder, seed_pairs),
            ),
            *self._embeddings(corpora),
        ]
        if job.scheme == "auto":
            table = self._on_gpu(
                "scheme_table",
                "How well the encoder ranks the held-out matches under each scheme. The corpora take the best.",
                "schemes",
                (*RECORDS, "terms", "labels"),
                partial(self._with_encoder, compare_schemes, walks=job.walks),
                also=job.walks,
            )
            steps.append(table)
        if job.fine_tune or job.sdea:
            checkpoint = self._on_gpu(
                "encoder_checkpoint",
                "The encoder fine-tuned on this job. It is used only if it wins on validation.",
                "checkpoint",
                (*corpora, "terms", "labels", "first_pass", "earlier_model"),
                self._tune,
                also=job.fine_tune or job.sdea,
            )
            steps.append(checkpoint)
        return steps

    def _embeddings(self, corpora: tuple[str, ...]) -> list[Step]:
        job, files = self.job, [path for path in (self.job.left_vectors, self.job.right_vectors) if path]
        if files:
            description, read = "The vectors that another aligner made.", partial(embeddings_from, files[0], files[1])
            return [Step("embeddings", description, "embeddings", RECORDS, read, lambda: [*map(content_digest, files)])]
        if job.sdea:
            inputs = (*RECORDS, *corpora, "labels", "first_pass", "encoder_checkpoint")
            description = "SDEA's vectors for every entity: its text, and its neighbours if they help on validation."
            return [self._on_gpu("embeddings", description, "embeddings", inputs, partial(self._sdea, job.sdea))]
        inputs = (*RECORDS, *corpora, "first_pass", "earlier_model", *(["encoder_checkpoint"] if job.fine_tune else []))
        description = "The encoder's vectors: for every entity or, on large inputs, for those in doubt."
        step = self._on_gpu("embeddings", description, "embeddings", inputs, self._embed)
        return merged_from_shards(step, Embeddings.of_shards, self.context.shards)

    def _spec(self) -> Embedding:
        """Resolved when a step runs, since an alias in the registry can move."""
        return self.job.embedding.but(encoder=self.context.locate(self.job.encoder))

    def _with_encoder(self, compute: Any, *inputs: Any, spec: Embedding | None = None, **settings: Any) -> Any:
        cache = None if self.job.encoder == "none" else self.context.home.vectors
        return compute(*inputs, **settings, spec=spec or self._spec(), cache=cache)

    def _on_gpu(
        self, name: str, description: str, shape: str, inputs: tuple[str, ...], compute: Any, also: object = None
    ) -> Step:
        def settings() -> object:
            spec = self._spec()
            return spec, also, [*map(fingerprint, (spec.encoder, *(spec.llm2vec.adapters if spec.llm2vec else ())))]

        return Step(name, description, shape, inputs, compute, settings, gpu=self.job.encoder != "none")

    def _corpus(self, side: Side, name: str) -> Step:
        job = self.job

        def texts(entities: EntitySet, fields: Fields, compared: pd.DataFrame | None = None) -> pd.DataFrame:
            entities = fields.worded(entities, SIDES.index(side))
            return serialize(entities, job.scheme if compared is None else compared["scheme"][0], job.walks)

        inputs = (f"{side}_records", "fields", *(["scheme_table"] if job.scheme == "auto" else []))
        description = f"The {side} entities as text, by the {job.scheme} scheme."
        return Step(name, description, "corpus", inputs, texts, settings=lambda: job.walks)

    def _tune(
        self,
        left: pd.DataFrame,
        right: pd.DataFrame,
        terms: Terms,
        labels: Labels,
        first: FirstPass,
        previous: PreviousModel,
    ) -> Checkpoint:
        if previous.folder and (tuned := previous.checkpoint()):
            return tuned
        given = left, right, terms, labels, first.ranked, self._spec()
        if self.job.sdea:
            return tune_text_stage(*given, self.job.sdea, self.context.home.checkpoints)
        return fine_tune(*given, self.job.fine_tune or FineTuning(), self.context.home.checkpoints)

    def _sdea(
        self,
        spec: Sdea,
        left: EntitySet,
        right: EntitySet,
        a: pd.DataFrame,
        b: pd.DataFrame,
        labels: Labels,
        first: FirstPass,
        tuned: Checkpoint,
    ) -> Embeddings:
        encoder = open_encoder(Embedding(encoder=tuned.model))
        vectors = [cached_vectors(encoder, list(corpus["text"]), self.context.home.vectors) for corpus in (a, b)]
        if first.collective:
            vectors = with_neighbours((left, right), vectors, known_matches(labels, first.ranked)[1], spec.neighbours)
        everyone = np.arange(len(left)), np.arange(len(right))
        across = scripts_differ(a["text"], b["text"])
        return Embeddings(f"SDEA on {tuned.base}", a["scheme"][0], across, *everyone, vectors[0], vectors[1])

    def _embed(
        self,
        a: EntitySet,
        b: EntitySet,
        left: pd.DataFrame,
        right: pd.DataFrame,
        first: FirstPass,
        previous: PreviousModel,
        tuned: Checkpoint | None = None,
        *,
        shard: slice,
    ) -> Embeddings:
        spec = tuned.applied_to(self._spec()) if tuned else self._spec()
        if previous.folder and shard.start:  # the new records are few, and the first shard has them all
            return Embeddings.none()
        if previous.folder:
            return self._with_encoder(embed_more, left, right, previous.embedded(), previous.fresh, spec=spec)
        return self._with_encoder(
            embed, left, right, first.ranked, first.collective, a.is_graph and b.is_graph, spec=spec, shard=shard
        )
