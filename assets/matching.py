"""A match job's assets, from candidates to matches."""

from collections.abc import Mapping

import dagster as dg
import pandas as pd

from em_dagster.assets import checks
from em_dagster.assets.judging import add_segmenter, add_verdicts
from em_dagster.assets.registering import checkpoint_logger
from em_dagster.assets.shards import shards_of
from em_dagster.assets.stage import JobAssets
from em_dagster.assets.value_types import CHECKPOINT, COMPARED, DENSE_NEIGHBOURS, EMBEDDINGS, MATCHES, RANKED, SCORED
from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.core.files import content_digest
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.model.reuse import PreviousModel
from em_dagster.resolving.matches import Resolution
from em_dagster.scoring.scorer import FirstPass
from em_dagster.stages.candidate_index import embed_sides, search_vectors, tune_encoder
from em_dagster.stages.candidates import compare_across, merged_shards, rank_candidates
from em_dagster.stages.comparison import Comparison
from em_dagster.stages.corpora import Corpora
from em_dagster.stages.fields import Features
from em_dagster.stages.matches import choose_matches
from em_dagster.stages.records import Records
from em_dagster.stages.scored_pairs import ScoredPairs, score_across
from em_dagster.stages.verdicts import Judged


def add_matching(assets: JobAssets, raw: Mapping[str, list[dg.AssetKey]]) -> None:
    job = assets.job
    _add_candidates(assets)
    if job.fine_tune or job.sdea:
        _add_checkpoint(assets)
    if "corpora" in assets.names or job.left_vectors:
        _add_candidate_index(assets, [*raw.get("left_vectors", []), *raw.get("right_vectors", [])])

    @assets.asset(SCORED, score_across, checks=[checks.candidate_recall] if job.labels else [])
    def scored_pairs(
        records: Records,
        previous_model: PreviousModel,
        fields: Features,
        candidates: FirstPass,
        candidate_index: DenseNeighbours | None = None,
    ) -> ScoredPairs:
        """The scorer that is learned from all the evidence, and the probability that it gives each candidate."""
        return score_across(Comparison(job, records, previous_model, fields), candidates, candidate_index)

    add_segmenter(assets)
    if job.judge:
        add_verdicts(assets, job.judge)

    @assets.asset(MATCHES, choose_matches, settings=lambda: job.threshold, checks=[checks.cardinality])
    def matches(
        records: Records,
        previous_model: PreviousModel,
        fields: Features,
        scored_pairs: ScoredPairs,
        verdicts: Judged | None = None,
    ) -> Resolution:
        """The best set of pairs above the threshold, each with its reason."""
        scored = verdicts.scored if verdicts else scored_pairs
        return choose_matches(Comparison(job, records, previous_model, fields), scored)


def _add_candidates(assets: JobAssets) -> None:
    job, shards = assets.job, shards_of(assets.job, "candidates")

    def add_shard(name: str, rows: slice) -> None:
        @assets.asset(COMPARED, compare_across, name=name, settings=lambda: rows)
        def shard(records: Records, previous_model: PreviousModel, fields: Features) -> pd.DataFrame:
            """The candidates of a share of the records, compared."""
            return compare_across(Comparison(job, records, previous_model, fields), rows)

    for name, rows in shards.items():
        add_shard(name, rows)

    @assets.asset(RANKED, rank_candidates, settings=lambda: job.cardinality, gathers={"shards": list(shards)})
    def candidates(
        records: Records,
        previous_model: PreviousModel,
        fields: Features,
        shards: list[pd.DataFrame],
        corpora: Corpora | None = None,
    ) -> FirstPass:
        """The pairs that blocking finds, ranked by the fields' match weights. They settle the cardinality."""
        comparison = Comparison(job, records, previous_model, fields)
        return rank_candidates(comparison, merged_shards(shards) if shards else compare_across(comparison), corpora)


def _add_checkpoint(assets: JobAssets) -> None:
    job = assets.job

    @assets.asset(
        CHECKPOINT,
        tune_encoder,
        settings=lambda: job.fine_tune or job.sdea,
        log=checkpoint_logger(assets.registry, f"{job.name}_encoder", {"kind": "encoder"}),
        on="gpu",
    )
    def encoder_checkpoint(
        records: Records, previous_model: PreviousModel, fields: Features, corpora: Corpora, candidates: FirstPass
    ) -> Checkpoint:
        """The encoder, fine-tuned on this job. It is used only if it wins on validation."""
        return tune_encoder(job, assets.context, records, previous_model, fields, corpora, candidates)


def _add_candidate_index(assets: JobAssets, raw: list[dg.AssetKey]) -> None:
    job, context = assets.job, assets.context
    files = [path for path in (job.left_vectors, job.right_vectors) if path]
    shards = {} if files or job.sdea else shards_of(job, "embeddings")

    def add_shard(name: str, rows: slice) -> None:
        @assets.asset(EMBEDDINGS, embed_sides, name=name, settings=lambda: rows, on="gpu")
        def shard(
            records: Records,
            previous_model: PreviousModel,
            corpora: Corpora,
            candidates: FirstPass,
            encoder_checkpoint: Checkpoint | None = None,
        ) -> Embeddings:
            """The vectors of a share of the texts."""
            return embed_sides(job, context, records, previous_model, corpora, candidates, encoder_checkpoint, rows)

    for name, rows in shards.items():
        add_shard(name, rows)

    @assets.asset(
        DENSE_NEIGHBOURS,
        embed_sides,
        settings=lambda: [*map(content_digest, files)],
        gathers={"shards": list(shards)},
        deps=raw,
        on="home" if files else "gpu",
    )
    def candidate_index(
        records: Records,
        previous_model: PreviousModel,
        candidates: FirstPass,
        shards: list[Embeddings],
        corpora: Corpora | None = None,
        encoder_checkpoint: Checkpoint | None = None,
    ) -> DenseNeighbours:
        """The entities' vectors, and the nearest of each that a FAISS index finds on the other side."""
        shards = shards or [embed_sides(job, context, records, previous_model, corpora, candidates, encoder_checkpoint)]
        return search_vectors(*shards, known=previous_model.dense(records.left, records.right))
