"""A Celery worker that runs the steps of any job on its cluster."""

from __future__ import annotations

import os
import socket
import uuid
from collections.abc import Sequence
from importlib import import_module

from em_dagster.config.cluster import Broker, Cluster
from em_dagster.resources.code_versions import release
from em_dagster.resources.upgrading import QUIET
from em_dagster.storage.home import Home

PRELOADED = ("em_dagster.assets.launching", "dagster_postgres", "mlflow")  # once, and not by each process
BROKER_VARIABLE = "EM_DAGSTER_WORKER_OF"  # set within a worker, to its broker's settings, which hold no password


def in_worker() -> Broker | None:
    """The broker that this process works for, if it is a worker."""
    return Broker.model_validate_json(os.environ[BROKER_VARIABLE]) if BROKER_VARIABLE in os.environ else None


def work(broker: Broker, queues: Sequence[str], processes: int, home: Home) -> None:
    Cluster.check_installed()
    from dagster_celery.make_app import make_app
    from dagster_celery.tasks import create_task

    from em_dagster.resources.broker import celery_arguments

    app = make_app(celery_arguments(broker))
    create_task(app)
    os.environ.update(QUIET | {"EM_DAGSTER_HOME": str(home.root), BROKER_VARIABLE: broker.model_dump_json()})
    for module in PRELOADED:
        import_module(module)
    release()  # of the code that is loaded, whatever is installed later
    # A name is never used twice, or a restarted worker would answer for the steps that were lost with it.
    name = f"{os.getpid()}-{uuid.uuid4().hex[:6]}@{socket.gethostname()}"
    options = {"hostname": name, "queues": ",".join(queues), "concurrency": processes, "loglevel": "WARNING"}
    app.worker_main(["worker", "--without-mingle", "--without-gossip", *(f"--{k}={v}" for k, v in options.items())])
