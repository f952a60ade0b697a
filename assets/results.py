"""The assets from matches to the outputs and the registered model, which match and dedupe jobs share."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import dagster as dg
import pandas as pd

from em_dagster.assets.job_run import JobRun
from em_dagster.assets.registering import RegisteredModel, model_links, register_model
from em_dagster.assets.sources import source_prefixes
from em_dagster.assets.stage import JobAssets
from em_dagster.assets.value_types import CLUSTERS, FILES, METRICS, MODEL
from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.config.job import Job
from em_dagster.core.files import content_digest
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.evaluation.metrics import Metrics, flat_numbers
from em_dagster.model.reuse import PreviousModel
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.reporting.database import write_tables
from em_dagster.reporting.folder import check_free
from em_dagster.reporting.result import Result
from em_dagster.resolving.clusters import Clusters, read_ledger, write_ledger
from em_dagster.resolving.matches import Resolution
from em_dagster.resources.tracked_run import TrackedRun
from em_dagster.stages.comparison import Comparison
from em_dagster.stages.fields import Features
from em_dagster.stages.matches import assign_cluster_ids
from em_dagster.stages.model import build_model
from em_dagster.stages.records import Records
from em_dagster.stages.report import audit_figures, gather_result, measure_job
from em_dagster.stages.run import StageOutputs
from em_dagster.stages.scored_pairs import ScoredPairs
from em_dagster.stages.segmenter import Segments
from em_dagster.stages.verdicts import Judged
from em_dagster.storage.choices import store_of


def add_results(assets: JobAssets) -> None:
    job, context, ledger = assets.job, assets.context, assets.context.home.ledger

    @assets.asset(CLUSTERS, assign_cluster_ids, settings=lambda: ledger.exists() and content_digest(ledger), on="home")
    def clusters(records: Records, matches: Resolution) -> Clusters:
        """Every record once, with the id of its cluster, and what changed since the last run."""
        return assign_cluster_ids(records, matches, read_ledger(ledger))

    def audited() -> tuple[pd.DataFrame, int]:
        return (store := store_of(job, context.home)).answers(audit=True), store.audit_seed()

    @assets.asset(METRICS, measure_job, settings=lambda: audited()[0].to_csv(), log=partial(_log_metrics, job))
    def metric_table(
        run: JobRun,
        records: Records,
        previous_model: PreviousModel,
        fields: Features,
        scored_pairs: ScoredPairs,
        segmenter: Segments,
        matches: Resolution,
        candidate_index: DenseNeighbours | None = None,
        encoder_checkpoint: Checkpoint | None = None,
        verdicts: Judged | None = None,
        truth: Labels | None = None,
    ) -> Metrics:
        """Counts, seconds, and estimated, audited and measured quality."""
        comparison = Comparison(job, records, previous_model, fields)
        outputs = StageOutputs(
            comparison, scored_pairs, lambda: segmenter, matches, candidate_index, encoder_checkpoint, verdicts
        )
        return measure_job(outputs, truth, run.seconds) | audit_figures(records, matches, *audited())

    @assets.asset(
        FILES,
        gather_result,
        settings=time.time_ns,  # it always runs: the folder is the user's, and may have been emptied since
        gathers={"originals": [f"{prefix}_originals" for prefix in source_prefixes(job).values() if job.joined]},
        log=lambda *_: {"folder": dg.MetadataValue.path(job.out)},
        on="home",
    )
    def report(
        records: Records,
        previous_model: PreviousModel,
        fields: Features,
        scored_pairs: ScoredPairs,
        segmenter: Segments,
        matches: Resolution,
        clusters: Clusters,
        metric_table: Metrics,
        originals: list[EntitySet],
        verdicts: Judged | None = None,
    ) -> pd.DataFrame:
        """The files in the output folder, and the tables in the database."""
        comparison = Comparison(job, records, previous_model, fields)
        outputs = StageOutputs(comparison, scored_pairs, lambda: segmenter, matches, judged=verdicts)
        result = gather_result(outputs, clusters, lambda: metric_table, dict(zip(job.inputs, originals, strict=False)))
        return pd.DataFrame({"written": _write(job, replace(result, job=job.name), clusters, ledger)})

    @assets.asset(
        MODEL,
        build_model,
        fingerprint=lambda registered: registered,
        deps=[assets.key("report")],  # outputs that could not be written must not leave a champion behind
        log=model_links,
        on="home",
    )
    def model(
        run: JobRun,
        records: Records,
        previous_model: PreviousModel,
        fields: Features,
        scored_pairs: ScoredPairs,
        segmenter: Segments,
        matches: Resolution,
        clusters: Clusters,
        candidate_index: DenseNeighbours | None = None,
        encoder_checkpoint: Checkpoint | None = None,
    ) -> RegisteredModel:
        """The version in MLflow's registry, with all that a later run reuses and a lookup needs."""
        comparison = Comparison(job, records, previous_model, fields)
        outputs = StageOutputs(
            comparison, scored_pairs, lambda: segmenter, matches, candidate_index, encoder_checkpoint
        )
        return register_model(assets.registry, job, context, run, outputs, clusters)


def _log_metrics(job: Job, run: TrackedRun, metrics: Metrics) -> None:
    chosen = {f"chosen.{key}": value for key, value in metrics.items() if isinstance(value, str)}
    run.log_settings(job.model_dump(mode="json") | chosen)
    run.log_metrics(flat_numbers(metrics))


def _write(job: Job, result: Result, clusters: Clusters, ledger: Path) -> list[str]:
    """The cluster ids are replaced last, so that a run that failed has changed none."""
    check_free(job.out, [f"{name}.csv" for name in result.frames])
    write_ledger(clusters.ledger, draft := ledger.with_suffix(".new"))
    tables = write_tables(result.frames, job.write_to, job.name) if job.write_to else []
    return [*map(str, result.write(job.out, {draft: ledger})), *tables]
