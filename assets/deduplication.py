"""A dedupe job's assets, from candidates to matches."""

import pandas as pd

from em_dagster.assets import checks
from em_dagster.assets.judging import add_segmenter, add_verdicts
from em_dagster.assets.shards import shards_of
from em_dagster.assets.stage import JobAssets
from em_dagster.assets.value_types import COMPARED, DENSE_NEIGHBOURS, EMBEDDINGS, MATCHES, SCORED
from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.model.reuse import PreviousModel
from em_dagster.resolving.matches import Resolution
from em_dagster.stages.candidate_index import embed_within, search_vectors
from em_dagster.stages.candidates import compare_within, merged_shards
from em_dagster.stages.comparison import Comparison
from em_dagster.stages.corpora import Corpora
from em_dagster.stages.fields import Features
from em_dagster.stages.matches import group_duplicates
from em_dagster.stages.records import Records
from em_dagster.stages.scored_pairs import ScoredPairs, score_within
from em_dagster.stages.verdicts import Judged


def add_deduplication(assets: JobAssets) -> None:
    job = assets.job
    if "corpora" in assets.names:
        _add_candidate_index(assets)
    _add_candidates(assets)

    @assets.asset(SCORED, score_within, checks=[checks.candidate_recall] if job.labels else [])
    def scored_pairs(
        records: Records,
        previous_model: PreviousModel,
        fields: Features,
        candidates: pd.DataFrame,
        candidate_index: DenseNeighbours | None = None,
    ) -> ScoredPairs:
        """The fields' match weights, and the probability that they give each candidate."""
        return score_within(Comparison(job, records, previous_model, fields), candidates, candidate_index)

    add_segmenter(assets)
    if job.judge:
        add_verdicts(assets, job.judge)

    @assets.asset(MATCHES, group_duplicates, settings=lambda: job.threshold, checks=[checks.cardinality])
    def matches(
        records: Records,
        previous_model: PreviousModel,
        fields: Features,
        scored_pairs: ScoredPairs,
        candidate_index: DenseNeighbours | None = None,
        verdicts: Judged | None = None,
    ) -> Resolution:
        """The groups of duplicates, and the candidate pairs within them, each with its reason."""
        scored = verdicts.scored if verdicts else scored_pairs
        return group_duplicates(Comparison(job, records, previous_model, fields), candidate_index, scored)


def _add_candidate_index(assets: JobAssets) -> None:
    job, context, shards = assets.job, assets.context, shards_of(assets.job, "embeddings")

    def add_shard(name: str, rows: slice) -> None:
        @assets.asset(EMBEDDINGS, embed_within, name=name, settings=lambda: rows, on="gpu")
        def shard(corpora: Corpora) -> Embeddings:
            """The vectors of a share of the texts."""
            return embed_within(job, context, corpora, rows)

    for name, rows in shards.items():
        add_shard(name, rows)

    @assets.asset(DENSE_NEIGHBOURS, embed_within, gathers={"shards": list(shards)}, on="gpu")
    def candidate_index(records: Records, corpora: Corpora, shards: list[Embeddings]) -> DenseNeighbours:
        """Each record's vector, and its nearest others by a FAISS index."""
        return search_vectors(*shards or [embed_within(job, context, corpora)])


def _add_candidates(assets: JobAssets) -> None:
    job, shards = assets.job, shards_of(assets.job, "candidates")

    def add_shard(name: str, rows: slice) -> None:
        @assets.asset(COMPARED, compare_within, name=name, settings=lambda: rows)
        def shard(
            records: Records,
            previous_model: PreviousModel,
            fields: Features,
            candidate_index: DenseNeighbours | None = None,
        ) -> pd.DataFrame:
            """The candidates of a share of the records, compared."""
            return compare_within(Comparison(job, records, previous_model, fields), candidate_index, rows)

    for name, rows in shards.items():
        add_shard(name, rows)

    @assets.asset(COMPARED, compare_within, gathers={"shards": list(shards)})
    def candidates(
        records: Records,
        previous_model: PreviousModel,
        fields: Features,
        shards: list[pd.DataFrame],
        candidate_index: DenseNeighbours | None = None,
    ) -> pd.DataFrame:
        """The pairs that blocking finds, with each field's level of agreement."""
        if shards:
            return merged_shards(shards)
        return compare_within(Comparison(job, records, previous_model, fields), candidate_index)
