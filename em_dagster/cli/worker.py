"""A Celery worker that runs the steps of any job on its cluster."""

from __future__ import annotations

import os
import socket
import uuid
from collections.abc import Sequence
from importlib import import_module

from em_dagster.config.cluster import Broker, Cluster
from em_dagster.resources.upgrading import QUIET
from em_dagster.storage.home import Home

PRELOADED = ("em_dagster.assets.definitions", "dagster_postgres", "mlflow")  # once, and not by each process


def work(broker: Broker, queues: Sequence[str], processes: int, home: Home) -> None:
    Cluster.check_installed()
    from dagster_celery.make_app import make_app
    from dagster_celery.tasks import create_task

    from em_dagster.resources.artifacts import code_version
    from em_dagster.resources.broker import celery_arguments

    app = make_app(celery_arguments(broker))
    create_task(app)
    os.environ.update(QUIET, EM_DAGSTER_HOME=str(home.root))
    for module in PRELOADED:
        import_module(module)
    code_version()  # of the code that is loaded, whatever is installed later
    # A name is never used twice, or a restarted worker would answer for the steps that were lost with it.
    name = f"{os.getpid()}-{uuid.uuid4().hex[:6]}@{socket.gethostname()}"
    options = {"hostname": name, "queues": ",".join(queues), "concurrency": processes, "loglevel": "WARNING"}
    app.worker_main(["worker", "--without-mingle", "--without-gossip", *(f"--{k}={v}" for k, v in options.items())])
