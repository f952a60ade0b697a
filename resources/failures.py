"""Carrying an error that the user can mend out of a Dagster run, with its own words and no traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from em_dagster.core.errors import InputError

REMEDY = "remedy"  # the metadata of such a failure
NO_CONSOLE_LOG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}  # the UI still has every event
RunResult = dg.ExecuteInProcessResult | dg.JobExecutionResult


@contextmanager
def as_failure() -> Iterator[None]:
    """Within a step: turn bad input and a full disk into a Dagster failure that says what to do."""
    try:
        yield
    except InputError as error:
        raise dg.Failure(str(error), {REMEDY: str(error)}, allow_retries=False) from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        remedy = f"The disk is full ({error}). Make room, as with em-dagster prune, and run again."
        raise dg.Failure(remedy, {REMEDY: remedy}) from None


def remedy_of(result: RunResult) -> str | None:
    """What a failed run tells the user to do, if it failed on their input."""
    for check in result.get_asset_check_evaluations():
        if not check.passed and check.description and check.severity == dg.AssetCheckSeverity.ERROR:
            return check.description
    for event in result.get_step_failure_events():
        data = event.step_failure_data.user_failure_data
        if data and REMEDY in data.metadata:
            return str(data.metadata[REMEDY].value)
    return None


def cause_of(result: RunResult) -> str:
    """The step and the innermost error of any other failed run."""
    for event in result.all_events:
        if error := getattr(event.event_specific_data, "error", None):
            while error.cause:
                error = error.cause
            return f"{event.step_key or 'The run'} failed: {error.message.strip()}"
    return f"The run did not finish: {result.all_events[-1].message}"
