"""dagster-celery's executor, with steps that stay on the coordinator, and an end to waiting for a lost worker.

It extends that executor the way that dagster-celery-k8s does, which takes a few of Dagster's private names.
"""

import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import dagster as dg
from dagster._core.execution.plan.objects import StepFailureData
from dagster._core.execution.retries import RetryMode
from dagster._grpc.types import ExecuteStepArgs
from dagster_celery import core_execution_loop
from dagster_celery.executor import CeleryExecutor
from dagster_celery.tasks import create_task
from dagster_shared.error import SerializableErrorInfo
from dagster_shared.serdes import pack_value, serialize_value

from em_dagster.config.cluster import COORDINATOR, Cluster
from em_dagster.resources.broker import celery_arguments

core_execution_loop.TICK_SECONDS = 0.2  # at its 1 s, a small job would mostly wait
ROLL_CALL_SECONDS = 3  # between two, each of which waits a second for the answers


class Workers:
    """Which workers answer, and the queues that each takes."""

    def __init__(self, app: Any) -> None:
        self._app, self._asked = app, time.monotonic()
        self._queues: dict[str, list[Any]] = {}

    def attend(self, queue: str, worker: str | None) -> bool:
        """Whether that worker or, with none named, any worker on the queue is alive."""
        if time.monotonic() - self._asked > ROLL_CALL_SECONDS:
            self._queues, self._asked = self._app.control.inspect().active_queues() or {}, time.monotonic()
        if worker:
            return worker in self._queues
        return any(each["name"] == queue for queues in self._queues.values() for each in queues)


class Sent:
    """A step's task, as the executor's loop polls it. Any fault becomes the step's failure.

    The loop would wait for ever for the task of a killed worker, and does not end after a task that raised.
    """

    def __init__(self, result: Any, context: Any, queue: str, workers: Workers, patience: int) -> None:
        self._result, self._context, self._queue = result, context, queue
        self._workers, self._patience = workers, patience
        self._attended, self._fault = time.monotonic(), ""

    def ready(self) -> bool:
        if self._result.ready():
            self._fault = str(self._result.result) if self._result.failed() else ""
            return True
        started = self._result.info
        worker = started.get("hostname") if isinstance(started, dict) else None
        if self._workers.attend(self._queue, worker):
            self._attended = time.monotonic()
        elif time.monotonic() - self._attended > self._patience:
            self._fault = (
                f"its worker, {worker}, has not answered for {self._patience} s. Run the job again: what is done stays."
                if worker
                else f"no worker takes the queue {self._queue}. Start one: em-dagster worker --queue {self._queue}"
            )
            self.revoke()
        return bool(self._fault)

    def get(self) -> list[str]:
        """The step's events, serialized."""
        if self._fault:
            failure = StepFailureData(SerializableErrorInfo(self._fault, [], None), None)
            return [serialize_value(dg.DagsterEvent.step_failure_event(self._context, failure))]
        events: list[str] = self._result.get()
        self._result.forget()  # they hold previews of the records
        return events

    def revoke(self) -> None:
        self._result.revoke(terminate=True, signal="SIGKILL")


class ClusterExecutor(CeleryExecutor):
    """`rebuilt` gives the job as a step's process makes it again: the coordinator's, or else a worker's."""

    def __init__(self, cluster: Cluster, rebuilt: Callable[[bool], Any]) -> None:
        super().__init__(RetryMode.DISABLED, **celery_arguments(cluster.broker))
        self._patience, self._rebuilt = cluster.patience, cache(rebuilt)

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        run, task_of, workers_of = plan_context.dagster_run, cache(create_task), cache(Workers)

        def submit(app: Any, _: object, step: Any, queue: str, priority: int, known: Any) -> Sent:
            job = self._rebuilt(queue == COORDINATOR).get_subset(
                asset_selection=run.asset_selection, asset_check_selection=run.asset_check_selection
            )
            arguments = ExecuteStepArgs(
                job_origin=job.get_python_origin(),
                run_id=run.run_id,
                step_keys_to_execute=[step.key],
                instance_ref=plan_context.instance.get_ref(),
                retry_mode=self.retries.for_inner_plan(),
                known_state=known,
            )
            call = task_of(app).si(pack_value(arguments), job.to_dict())
            result = call.apply() if queue == COORDINATOR else call.apply_async(queue=queue, priority=priority)
            return Sent(result, plan_context.for_step(step), queue, workers_of(app), self._patience)

        yield from core_execution_loop.core_celery_execution_loop(plan_context, execution_plan, submit)
