"""Saves a job and materializes its assets."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import dagster as dg
import pandas as pd

from em_dagster.assets.cluster import reconstructable
from em_dagster.assets.definitions import definitions_for
from em_dagster.assets.stage import REMEDY
from em_dagster.config.job import Job
from em_dagster.core.errors import InputError
from em_dagster.reading.parts import check_exists
from em_dagster.reporting.folder import check_free
from em_dagster.reporting.result import ALWAYS_WRITTEN
from em_dagster.reporting.summary import summary
from em_dagster.resources.artifacts import ArtifactStore
from em_dagster.resources.instance import LOCK_TAG, close_killed_runs, job_lock, open_instance
from em_dagster.resources.sqlite import quick_sqlite
from em_dagster.resources.tracking import open_client
from em_dagster.storage.home import Home
from em_dagster.storage.saved_jobs import save_job, saved_jobs

NO_CONSOLE_LOG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # the UI still has every event
Ran = dg.ExecuteInProcessResult | dg.JobExecutionResult


def run_job(job: Job, home: Home, **once: Any) -> str:
    """Run it, and return the closing summary. The settings in `once` hold for this run, and are not saved."""
    check_free(job.out, ALWAYS_WRITTEN)
    with job_lock(home, job.name):
        changes = _changes(job, saved_jobs(home)[0])
        result, metrics = _materialized(job, home, once), _stored(job, home, "metric_table", dict)
    said = {
        event.asset_key.path[1]: event.materialization.metadata
        for event in result.get_asset_materialization_events()
        if event.asset_key
    }
    lines = [summary(metrics), *changes]
    if said["matches"]["reused"].value:
        lines.append("Nothing had changed, so nothing was recomputed.")
    if not said["model"]["champion"].value:
        lines.append(
            f"{said['model']['registered'].value} made these results, but its scorer is worse than the champion's. "
            "So lookups keep that scorer, with today's records and settings."
        )
    return "\n".join([*lines, f"Wrote {job.out}. Open report.html there, or see job {job.name} with: em-dagster ui"])


def with_earlier_labels(job: Job, home: Home) -> Job:
    """A command that is run again without --labels keeps those of the job's last run."""
    for earlier in saved_jobs(home)[0] if home.root.is_dir() and not job.labels else ():
        if (earlier.name, earlier.out) == (job.name, job.out) and earlier.labels:
            if isinstance(earlier.labels, Path) and not earlier.labels.exists():
                raise InputError(f"The job's labels, {earlier.labels}, are gone. Give --labels, or --no-labels.")
            click.echo(f"The job's labels are kept: {earlier.labels}. To run without them, give --no-labels.")
            return job.but(labels=earlier.labels)
    return job


def _changes(job: Job, saved: list[Job]) -> list[str]:
    """What this run loses of earlier ones."""
    if own := next((earlier for earlier in saved if earlier.name == job.name), None):
        return [f"The last run had the labels {own.labels}, and this one has none."] * bool(
            own.labels and not job.labels
        )
    return [
        f"This is a new job, with new cluster ids. The folder held the results of {earlier.name}: "
        f"to carry that on, run again with --name {earlier.name}."
        for earlier in saved
        if earlier.out == job.out
    ][:1]


def dry_run(job: Job, home: Home, **once: Any) -> str:
    """Run as far as the judge, and say what it would be asked."""
    if not job.judge:
        raise InputError("A dry run counts a judge's calls, and this job has no judge. Run it without --dry-run.")
    with job_lock(home, job.name):
        _materialized(job, home, once, "docket")
        rows, hard = (_stored(job, home, name, pd.DataFrame) for name in ("docket", "hard_cases"))
    asked = rows[rows["purpose"] == "hard"]
    return (
        f"{job.judge.name} would get at most {rows['calls'].sum():,} calls and about {rows['tokens'].sum():,} tokens: "
        f"{rows['calls'].sum() - asked['calls'].sum():,} calls to try it, and {asked['calls'].sum():,} for "
        f"{asked['case'].nunique():,} of {len(hard):,} hard cases. Nothing was sent."
    )


def _stored(job: Job, home: Home, name: str, kind: type) -> Any:
    return ArtifactStore.of(home, job.cluster).opened().value(dg.AssetKey([job.name, name]), kind)


def _materialized(job: Job, home: Home, once: dict[str, Any], last: str | None = None) -> Ran:
    for path in job.files:
        check_exists(path)
    definitions, keys = definitions_for(job.but(**once), home), None
    if last:
        keys = list(dg.AssetSelection.assets([job.name, last]).upstream().resolve(definitions.resolve_asset_graph()))
    with quick_sqlite(home.folder("dagster"), home.folder("mlflow")), open_instance(home, job.cluster) as instance:
        if not last:  # a job that was only tried must not be run from the UI, or by its schedule
            save_job(job, home)
        if not job.tracking_uri:  # so that a fault of the store is told in its own words
            open_client(home.folder("mlflow"))
        close_killed_runs(home, instance, job.name if job.cluster else None)
        options: dict[str, Any] = {"run_config": NO_CONSOLE_LOG, "tags": {LOCK_TAG: job.name}, "asset_selection": keys}
        execute: Callable[..., Ran] = (
            partial(dg.execute_job, reconstructable(job.but(**once), home))
            if job.cluster
            else definitions.resolve_job_def(job.name).execute_in_process
        )
        result = execute(instance=instance, raise_on_error=False, **options)
    if not result.success:
        raise failure(result)
    return result


def failure(result: Ran) -> Exception:
    for check in result.get_asset_check_evaluations():
        if not check.passed and check.description and check.severity == dg.AssetCheckSeverity.ERROR:
            return InputError(check.description)
    for event in result.get_step_failure_events():
        data = event.step_failure_data
        if data.user_failure_data and REMEDY in data.user_failure_data.metadata:
            return InputError(data.user_failure_data.metadata[REMEDY].value)
    for event in result.all_events:
        if error := getattr(event.event_specific_data, "error", None):
            while error.cause:
                error = error.cause
            return click.ClickException(
                f"{event.step_key or 'The run'} failed: {error.message.strip()}\nThe run's log is in: em-dagster ui"
            )
    return click.ClickException(
        f"The run did not finish: {result.all_events[-1].message}\nIts log is in: em-dagster ui"
    )
