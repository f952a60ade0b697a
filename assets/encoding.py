"""The stages that turn entities into text and run the encoder on it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from em_dagster.assets import frames
from em_dagster.assets.stage import Stage
from em_dagster.candidates.seeds import seed_pairs
from em_dagster.encoders.embeddings import Embeddings, embed
from em_dagster.encoders.loading import fingerprint
from em_dagster.encoders.tuning import Checkpoint, fine_tune
from em_dagster.entities import EntitySet
from em_dagster.home import Home
from em_dagster.job import SIDES, Embedding, FineTuning, Job, Side
from em_dagster.reading.labels import Labels
from em_dagster.resources.registry import local_model, log_checkpoint
from em_dagster.scoring.scorer import FirstPass
from em_dagster.serialization.choice import compare_schemes
from em_dagster.serialization.corpus import serialize
from em_dagster.text.terms import Terms

RECORDS = ("left_records", "right_records")


@dataclass(frozen=True)
class Encoding:
    job: Job
    home: Home

    def stages(self) -> list[Stage]:
        job, corpora = self.job, tuple(f"{side}_{self.job.scheme}_corpus" for side in SIDES)
        stages = [
            *map(self._corpus, SIDES, corpora),
            self._on_gpu(
                "seeds",
                "First anchors from the encoder, for unlabelled graphs in different scripts. Otherwise empty.",
                frames.PAIRS,
                (*RECORDS, *corpora, "labels"),
                partial(self._with_encoder, seed_pairs),
            ),
            self._on_gpu(
                "embeddings",
                "The encoder's vectors: for every entity or, on large inputs, for those in doubt.",
                frames.EMBEDDINGS,
                (*corpora, "first_pass", *(["encoder_checkpoint"] if job.fine_tune else [])),
                self._embed,
            ),
        ]
        if job.scheme == "auto":
            description = (
                "How well the encoder ranks the held-out matches under each scheme. The corpora take the best."
            )
            compare = partial(self._with_encoder, compare_schemes, walks=job.walks)
            inputs = (*RECORDS, "terms", "labels")
            stages.append(self._on_gpu("scheme_table", description, frames.SCHEMES, inputs, compare, also=job.walks))
        if job.fine_tune:
            checkpoint = self._on_gpu(
                "encoder_checkpoint",
                "The encoder fine-tuned on this job. It is used only if it wins on validation.",
                frames.CHECKPOINT,
                (*corpora, "terms", "labels", "first_pass"),
                partial(self._tune, job.fine_tune),
                also=job.fine_tune,
                log=partial(log_checkpoint, name=f"{job.name}_encoder"),
            )
            stages.append(checkpoint)
        return stages

    def _spec(self) -> Embedding:
        """Resolved when a stage runs, since an alias in the registry can move."""
        return self.job.embedding.model_copy(
            update={"encoder": local_model(self.job.encoder, self.home.folder("mlflow"))}
        )

    def _with_encoder(self, compute: Any, *inputs: Any, **settings: Any) -> Any:
        return compute(*inputs, **settings, spec=self._spec(), cache=self.home.vectors)

    def _on_gpu(self, *stage: Any, also: object = None, log: Any = None) -> Stage:
        def settings() -> object:
            spec = self._spec()
            return spec, also, [*map(fingerprint, (spec.encoder, *(spec.llm2vec.adapters if spec.llm2vec else ())))]

        return replace(Stage(*stage), settings=settings, log=log, gpu=self.job.encoder != "none")

    def _corpus(self, side: Side, name: str) -> Stage:
        job = self.job

        def texts(entities: EntitySet, compared: pd.DataFrame | None = None) -> pd.DataFrame:
            return serialize(entities, job.scheme if compared is None else compared["scheme"][0], job.walks)

        inputs = (f"{side}_records", *(["scheme_table"] if job.scheme == "auto" else []))
        description = f"The {side} entities as text, by the {job.scheme} scheme."
        return Stage(name, description, frames.CORPUS, inputs, texts, settings=lambda: job.walks)

    def _tune(
        self, spec: FineTuning, left: pd.DataFrame, right: pd.DataFrame, terms: Terms, labels: Labels, first: FirstPass
    ) -> Checkpoint:
        return fine_tune(left, right, terms, labels, first.ranked, self._spec().encoder, spec, self.home.checkpoints)

    def _embed(
        self, left: pd.DataFrame, right: pd.DataFrame, first: FirstPass, tuned: Checkpoint | None = None
    ) -> Embeddings:
        spec = tuned.applied_to(self._spec()) if tuned else self._spec()
        return embed(left, right, first.ranked, first.collective, spec, self.home.vectors)
