"""dagster-celery's executor, with a watch on its workers. On its own it would wait for ever for one that is lost."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import dagster as dg
from celery import Celery
from celery.signals import before_task_publish
from dagster_celery import celery_executor

from em_dagster.config.cluster import Cluster
from em_dagster.core.errors import InputError
from em_dagster.resources.broker import celery_app, celery_arguments, queues_by_worker

ROLL_CALL_SECONDS = 2  # between two, each of which waits a second for the answers


class ClusterExecutor(dg.Executor):
    """`coordinating` holds what the coordinator needs while a run lasts. It takes the run's id and the instance."""

    def __init__(
        self,
        context: dg.InitExecutorContext,
        cluster: Cluster,
        coordinating: Callable[[str, dg.DagsterInstance], AbstractContextManager[None]],
    ) -> None:
        self._cluster, self._coordinating = cluster, coordinating
        config: dict[str, Any] = celery_arguments(cluster.broker) | {"retries": {"disabled": {}}}
        create: Any = celery_executor.executor_creation_fn
        self._celery = create(dg.InitExecutorContext(context.job, celery_executor, config, context.instance))

    @property
    def retries(self) -> Any:
        return self._celery.retries

    def app_args(self) -> Any:
        """dagster-celery asks a run's executor for its Celery settings."""
        return self._celery.app_args()

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        watch = WorkerWatch(celery_app(self._cluster.broker), self._cluster.patience)
        # dagster-celery registers its task again for each step, and Celery warns each time.
        warnings.filterwarnings("ignore", "Task name 'execute_plan' is already registered")
        try:
            with self._coordinating(plan_context.run_id, plan_context.instance), watch.running():
                yield from self._celery.execute(plan_context, execution_plan)
        finally:
            if watch.faults:  # they are the cause of whatever else went wrong
                raise InputError(" ".join(watch.faults)) from None


@dataclass
class _Task:
    """A step that was sent. `attended` is when a worker last answered for it."""

    result: Any
    queue: str
    attended: float = field(default_factory=time.monotonic)


class WorkerWatch:
    """Revokes each step for which no worker has answered in `patience` seconds, which fails it. `faults` says why."""

    def __init__(self, app: Celery, patience: int) -> None:
        self._app, self._patience = app, patience
        self._tasks: list[_Task] = []
        self.faults: dict[str, None] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        ended = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(ended,), daemon=True)
        before_task_publish.connect(self._sent)
        watcher.start()
        try:
            yield
        finally:
            before_task_publish.disconnect(self._sent)
            ended.set()
            watcher.join()
            for task in self._tasks:
                task.result.forget()  # a step's events hold previews of the records

    def _sent(self, headers: dict[str, Any], declare: list[Any], **_: Any) -> None:
        self._tasks.append(_Task(self._app.AsyncResult(headers["id"]), declare[0].name))

    def _watch(self, ended: threading.Event) -> None:
        while not ended.wait(ROLL_CALL_SECONDS):
            if pending := [task for task in self._tasks if not task.result.ready()]:
                queues = queues_by_worker(self._app)
                for task in pending:
                    self._check(task, queues)
            elif crashed := [task for task in self._tasks if task.result.failed()]:
                self.faults |= dict.fromkeys(f"A step ended with: {task.result.result}." for task in crashed)
                if not ended.wait(2 * ROLL_CALL_SECONDS):  # dagster-celery stalls if steps are left after a crash
                    os.kill(os.getpid(), signal.SIGINT)
                return

    def _check(self, task: _Task, queues: dict[str, list[str]]) -> None:
        """`queues` has those of each worker that answered."""
        worker = task.result.info.get("hostname") if isinstance(task.result.info, dict) else None
        if worker in queues if worker else any(task.queue in own for own in queues.values()):
            task.attended = time.monotonic()
        elif time.monotonic() - task.attended > self._patience and not task.result.ready():
            lost = (
                f"The worker {worker} has not answered for {self._patience} s. Run the job again: what is done stays."
            )
            absent = f"No worker takes the queue {task.queue}. Start one: em-dagster worker --queue {task.queue}"
            self.faults[lost if worker else absent] = None
            task.result.revoke(terminate=True, signal="SIGKILL")
            self._app.backend.mark_as_revoked(task.result.id)
