"""Fine-tuning a model for the serialization studies."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from em_dagster.encoders.checkpoints import Checkpoint, checkpoint
from em_dagster.encoders.examples import for_cross_encoder, for_encoder
from em_dagster.studies.corpora import sampled
from em_dagster.studies.profile import Model


def tune_model(model: Model, scheme: str, seed: int, corpora: Sequence[pd.DataFrame], store: Path) -> Checkpoint:
    """Fine-tune one model on the training samples of all these corpora together."""

    def joined(split: str) -> pd.DataFrame:
        parts = [sampled(corpus, model.sample, split).assign(source=at) for at, corpus in enumerate(corpora)]
        rows = pd.concat(parts, ignore_index=True)
        return rows.assign(query=rows.groupby(["source", "query"]).ngroup())[["query", "label", "a", "b"]]

    training, spec = joined("train"), model.fine_tune.but(seed=seed)
    if model.kind == "cross-encoder":
        examples = for_cross_encoder(training, model.negatives)
    else:
        examples = for_encoder(training, pd.concat([training["a"], training["b"]]), spec)
    return checkpoint(lambda folder: model.opened(folder, scheme), examples, joined("valid"), "labels", spec, store)
