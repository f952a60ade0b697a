"""A job's schedule, and its sensor on its files."""

import json
from pathlib import Path
from typing import Any

import dagster as dg

from em_dagster.config.job import Job
from em_dagster.core.errors import InputError
from em_dagster.model.contents import digest
from em_dagster.reading.parts import files_of


def schedules(job: Job, target: Any) -> list[dg.ScheduleDefinition]:
    if not job.schedule:
        return []
    try:
        schedule = dg.ScheduleDefinition(
            name=f"{job.name}_schedule",
            job=target,
            cron_schedule=job.schedule.cron,
            execution_timezone=job.schedule.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise InputError(f"{job.name}: '{job.schedule.cron}' is not a cron schedule, such as '0 2 * * *'.") from None
    return [schedule]


def sensors(job: Job, target: Any) -> list[dg.SensorDefinition]:
    if not job.watch:
        return []

    @dg.sensor(
        name=f"{job.name}_files",
        job=target,
        description="Runs the job when its files have changed, and then stayed the same from one look to the next.",
        minimum_interval_seconds=job.watch.seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        try:
            now = digest([_state(path) for path in job.files])
        except FileNotFoundError:
            return dg.SkipReason("A file is not there.")
        seen, ran = json.loads(context.cursor or "[null, null]")
        context.update_cursor(json.dumps([now, now if now == seen else ran]))
        if now == ran:
            return dg.SkipReason("Nothing has changed.")
        return dg.RunRequest() if now == seen else dg.SkipReason("A file may still be being written.")

    return [watch]


def _state(path: Path) -> list[tuple[str, int, int]]:
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files_of(path) or [path]]
