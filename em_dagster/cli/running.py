"""Saves a job and materializes its assets."""

from __future__ import annotations

from pathlib import Path
from typing import Any, TypeVar

import click
import dagster as dg

from em_dagster.assets.definitions import definitions_for
from em_dagster.assets.launching import launch
from em_dagster.config.job import Job
from em_dagster.core.errors import InputError
from em_dagster.reading.parts import check_exists
from em_dagster.reporting.folder import check_free
from em_dagster.reporting.result import ALWAYS_WRITTEN
from em_dagster.reporting.summary import summary
from em_dagster.resources.artifacts import Artifacts
from em_dagster.resources.failures import RunResult, cause_of, remedy_of
from em_dagster.resources.instance import close_killed_runs, job_lock, open_instance, ui_tags
from em_dagster.resources.registry import Registry
from em_dagster.resources.sqlite import quick_sqlite
from em_dagster.stages.records import Records
from em_dagster.stages.scored_pairs import ScoredPairs
from em_dagster.stages.segmenter import Segments
from em_dagster.stages.verdicts import plan_requests
from em_dagster.storage.choices import choices, described
from em_dagster.storage.home import Home
from em_dagster.storage.saved_jobs import save_job, saved_jobs

T = TypeVar("T")


def run_job(job: Job, home: Home, **once: Any) -> str:
    """Run the job, and return the closing summary. The settings in `once` hold for this run, and are not saved."""
    check_free(job.out, ALWAYS_WRITTEN)
    for setting, value in choices(job, home).items():  # said first, since a choice may be why the run fails
        click.echo(f"Chosen in review, {described(setting, value)}. To drop it: em-dagster answers {job.name} --reset")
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
    return "\n".join(
        [*lines, f"Wrote {job.out}. Open report.html there, or look into it with: em-dagster review {job.name}"]
    )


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
    """Return a warning if this run drops the last one's labels, or takes over another job's folder."""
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
        _materialized(job, home, once, "segmenter")
        segments, scored = _stored(job, home, "segmenter", Segments), _stored(job, home, "scored_pairs", ScoredPairs)
        rows, hard = (
            plan_requests(job.judge, _stored(job, home, "records", Records), scored, segments),
            segments.hard_cases,
        )
    asked = rows[rows["purpose"] == "hard"]
    return (
        f"{job.judge.name} would get at most {rows['calls'].sum():,} calls and about {rows['tokens'].sum():,} tokens: "
        f"{rows['calls'].sum() - asked['calls'].sum():,} calls to try it, and {asked['calls'].sum():,} for "
        f"{asked['case'].nunique():,} of {len(hard):,} hard cases. Nothing was sent."
    )


def _stored(job: Job, home: Home, name: str, kind: type[T]) -> T:
    return Artifacts.of(home, job.cluster).opened().load(dg.AssetKey([job.name, name]), kind)


def _materialized(job: Job, home: Home, once: dict[str, Any], last: str | None = None) -> RunResult:
    for path in job.files:
        check_exists(path)
    definitions, keys = definitions_for(job.but(**once), home), None  # a job that cannot be defined is not saved
    if last:
        selection = dg.AssetSelection.assets([job.name, last]).upstream().materializable()
        keys = list(selection.resolve(definitions.resolve_asset_graph()))
    with quick_sqlite(home.folder("dagster")), open_instance(home, job.cluster) as instance:
        if not last:  # a job that was only tried must not be run from the UI, or by its schedule
            save_job(job, home)
        if not job.tracking_uri:  # so that a fault of the store is told in its own words
            Registry(home).open()
        close_killed_runs(home, instance, job.name if job.cluster else None)
        result = launch(job.but(**once), home, instance, keys, ui_tags(job.name))
    if not result.success:
        raise failure(result)
    return result


def failure(result: RunResult) -> Exception:
    if remedy := remedy_of(result):
        return InputError(remedy)
    return click.ClickException(f"{cause_of(result)}\nThe run's log is in: em-dagster ui")
