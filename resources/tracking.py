"""MLflow, in the home folder or on a server: one experiment for each job, and one run for each Dagster run."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import dagster as dg

from em_dagster.resources.tracked_run import TrackedRun


@contextmanager
def tracked_run(
    folder: Path, uri: str | None, job: str, dagster_run: str, instance: dg.DagsterInstance
) -> Iterator[TrackedRun]:
    tracked = TrackedRun(folder, uri, job, dagster_run)
    failed = True
    try:
        yield tracked
        steps = instance.get_run_step_stats(dagster_run)
        failed = any(step.status is None or step.status.value not in ("SUCCESS", "IN_PROGRESS") for step in steps)
    finally:
        tracked.end(failed)


class Tracking(dg.ConfigurableResource[TrackedRun]):
    """The MLflow run of a Dagster run. `one_step` is for a step on a cluster, whose coordinator ends the run."""

    folder: str
    experiment: str
    uri: str | None = None
    one_step: bool = False

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[TrackedRun]:
        run, instance = context.run, context.instance
        assert run and instance, "assets only run inside a Dagster run"
        given = Path(self.folder), self.uri, self.experiment, run.run_id
        with nullcontext(TrackedRun(*given)) if self.one_step else tracked_run(*given, instance) as tracked:
            yield tracked
