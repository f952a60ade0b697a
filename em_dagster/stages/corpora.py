"""The corpora stage: each entity as the text that the encoder reads."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from em_dagster.config.encoders import Embedding
from em_dagster.config.settings import Settings
from em_dagster.graphs.seeds import seed_pairs
from em_dagster.scoring.pairs import NO_PAIRS
from em_dagster.serialization.corpus import serialize
from em_dagster.stages.context import Context
from em_dagster.stages.fields import Features
from em_dagster.stages.records import Records
from em_dagster.stages.scheme_choice import compare_schemes


@dataclass(frozen=True)
class Corpora:
    """`seeds` are the encoder's clearest pairs, which start the alignment of graphs in different scripts.

    `weighed` says whether the job's scorer learns a weight for the cosine. The fields' match weights alone do not.
    """

    left: pd.DataFrame
    right: pd.DataFrame
    seeds: pd.DataFrame
    weighed: bool


def uses_encoder(job: Settings, within: bool) -> bool:
    """Say whether the job embeds. A dedupe job does only if it names an encoder."""
    return job.encoder != "none" and not (within and job.encoder == "auto")


def encoder_of(job: Settings, context: Context) -> Embedding:
    """The job's encoder settings. Call it when a stage runs, since an alias in the registry can move."""
    return job.embedding.but(encoder=context.locate(job.encoder))


def rank_schemes(job: Settings, context: Context, records: Records, features: Features) -> pd.DataFrame:
    """For `scheme: auto`: each scheme's MRR on the held-out labels, the best first."""
    encoder, cache = encoder_of(job, context), context.home.vectors
    return compare_schemes(records.left, records.right, features.terms, records.labels, job.walks, encoder, cache)


def write_corpora(
    job: Settings, context: Context, records: Records, features: Features, schemes: pd.DataFrame | None = None
) -> Corpora:
    scheme = job.scheme if schemes is None else schemes["scheme"][0]
    texts = [serialize(features.fields.worded(side, at), scheme, job.walks) for at, side in enumerate(records.sides)]
    if records.within:
        return Corpora(texts[0], texts[0], NO_PAIRS, False)
    encoder, cache = encoder_of(job, context), context.home.vectors
    seeds = seed_pairs(records.left, records.right, texts[0], texts[1], records.labels, encoder, cache)
    return Corpora(texts[0], texts[1], seeds, features.fields.weighs_wording)
