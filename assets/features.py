"""The assets from records to corpora, which match and dedupe jobs share."""

import pandas as pd

from em_dagster.assets.stage import JobAssets
from em_dagster.assets.value_types import CORPORA, FIELDS, PREVIOUS_MODEL, SCHEMES
from em_dagster.encoders.loading import fingerprint
from em_dagster.model.reuse import PreviousModel
from em_dagster.stages.corpora import Corpora, encoder_of, rank_schemes, uses_encoder, write_corpora
from em_dagster.stages.fields import Features, fit_features
from em_dagster.stages.previous_model import find_previous_model
from em_dagster.stages.records import Records


def encoder_state(assets: JobAssets) -> object:
    """The encoder's settings, and a digest of its files if it is a folder."""
    encoder = encoder_of(assets.job, assets.context)
    return encoder, [*map(fingerprint, (encoder.encoder, *(encoder.llm2vec.adapters if encoder.llm2vec else ())))]


def add_features(assets: JobAssets) -> None:
    job, context = assets.job, assets.context

    @assets.asset(
        PREVIOUS_MODEL,
        find_previous_model,
        fingerprint=lambda found: (found.origin.basis, found.origin.given),
        on="home",
    )
    def previous_model(records: Records) -> PreviousModel:
        """The registered model that this run reuses, or why it trains anew."""
        return find_previous_model(job, context, records)

    @assets.asset(FIELDS, fit_features, settings=lambda: (job.fields, job.rules))
    def fields(records: Records, previous_model: PreviousModel) -> Features:
        """What each column holds, the fields that the columns make, and the values as words and n-grams."""
        return fit_features(job, records, previous_model)

    if not uses_encoder(job, within=bool(job.sources)):
        return
    if job.scheme == "auto":

        @assets.asset(SCHEMES, rank_schemes, settings=lambda: (encoder_state(assets), job.walks), on="gpu")
        def scheme_table(records: Records, fields: Features) -> pd.DataFrame:
            """How well the encoder ranks the held-out matches under each scheme. The corpora take the best."""
            return rank_schemes(job, context, records, fields)

    @assets.asset(
        CORPORA,
        write_corpora,
        settings=lambda: (encoder_state(assets), job.scheme, job.walks),
        on="cpu" if job.sources else "gpu",
    )
    def corpora(records: Records, fields: Features, scheme_table: pd.DataFrame | None = None) -> Corpora:
        """The entities as text by the job's scheme and, for graphs in different scripts, the encoder's seed pairs."""
        return write_corpora(job, context, records, fields, scheme_table)
