"""Saves a job and materializes its assets."""

from __future__ import annotations

import click
import dagster as dg

from em_dagster.assets.definitions import definitions_for
from em_dagster.assets.stage import REMEDY
from em_dagster.errors import InputError
from em_dagster.home import Home
from em_dagster.job import Job
from em_dagster.reporting.folder import check_free
from em_dagster.reporting.result import ALWAYS_WRITTEN
from em_dagster.reporting.summary import summary
from em_dagster.resources.instance import LOCK_TAG, close_killed_runs, job_lock, open_instance, write_whole

NO_CONSOLE_LOG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # the UI still has every event


def run_job(job: Job, home: Home) -> str:
    """Run it, and return the closing summary."""
    for path in (job.left, job.right, job.labels, job.truth):
        if path and not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
    check_free(job.out, ALWAYS_WRITTEN)
    with job_lock(home, job.name), open_instance(home) as instance:
        write_whole(home.folder("jobs") / f"{job.name}.yaml", job.as_yaml())
        close_killed_runs(home, instance)
        result = (
            definitions_for([job], home)
            .resolve_job_def(job.name)
            .execute_in_process(NO_CONSOLE_LOG, instance, raise_on_error=False, tags={LOCK_TAG: job.name})
        )
    if not result.success:
        raise failure(result)
    lines = [summary(result.asset_value([job.name, "metric_table"]))]
    if all(event.materialization.metadata["reused"].value for event in result.get_asset_materialization_events()[:-1]):
        lines.append("Nothing had changed, so nothing was recomputed.")
    return "\n".join([*lines, f"Wrote {job.out}. Open report.html there, or see job {job.name} with: em-dagster ui"])


def failure(result: dg.ExecuteInProcessResult) -> Exception:
    for event in result.get_step_failure_events():
        data = event.step_failure_data
        if data.user_failure_data and REMEDY in data.user_failure_data.metadata:
            return InputError(data.user_failure_data.metadata[REMEDY].value)
        if data.error:
            cause = (data.error.cause or data.error).message.strip()
            return click.ClickException(f"{event.step_key} failed: {cause}\nThe run's log is in: em-dagster ui")
    last = result.all_events[-1]
    return click.ClickException(f"The run did not finish: {last.message}\nThe run's log is in: em-dagster ui")
