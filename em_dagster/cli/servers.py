"""Starts the Dagster and MLflow servers on loopback, and stops both when either ends."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click
import psutil

from em_dagster.config.cluster import Cluster
from em_dagster.core.errors import InputError
from em_dagster.resources.instance import close_killed_runs, dagster_home, open_instance
from em_dagster.resources.mlflow_client import open_client, store_uri
from em_dagster.resources.tracked_run import latest_runs_page, page_url
from em_dagster.resources.upgrading import mlflow_environment
from em_dagster.storage.home import MLFLOW_PORT_VARIABLE, Home

HOST = "127.0.0.1"
STOP_SECONDS = 20
OWN_GROUP: dict[str, Any]  # so that Ctrl-C reaches only this process, which then stops the servers
if sys.platform == "win32":
    STOPS, INTERRUPT = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK), signal.CTRL_BREAK_EVENT
    OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    STOPS, INTERRUPT = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP), signal.SIGINT
    OWN_GROUP = {"start_new_session": True}


def serve(home: Home, port: int, mlflow_port: int, cluster: Cluster | None) -> None:
    for flag, number in (("--port", port), ("--mlflow-port", mlflow_port)):
        if _listening(number) or port == mlflow_port:
            raise InputError(f"Port {number} is in use. Choose another with {flag}.")
    with open_instance(home, cluster) as instance:
        if not cluster:
            close_killed_runs(home, instance)
    store = home.folder("mlflow")
    runs = page_url(f"http://{HOST}:{mlflow_port}", latest_runs_page(open_client(store)))
    environment = mlflow_environment() | {
        "EM_DAGSTER_HOME": str(home.root),
        "DAGSTER_HOME": str(dagster_home(home, cluster)),
        MLFLOW_PORT_VARIABLE: str(mlflow_port),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
    }
    dagster = ["dagster", "dev", "-m", "em_dagster.definitions", "--port", str(port)]
    mlflow = ["mlflow", "server", "--backend-store-uri", store_uri(store), "--workers", "1", "--port", str(mlflow_port)]
    logs = home.folder("logs")
    for stop in STOPS:
        signal.signal(stop, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        _server(dagster, environment, logs) as first,
        _server(mlflow, environment, logs) as second,
    ):
        announced = False
        while first.poll() is None and second.poll() is None:
            if not announced and _listening(port) and _listening(mlflow_port):
                click.echo(f"Dagster  http://{HOST}:{port}\nMLflow   {runs}\nCtrl-C stops both.")
                announced = True
            time.sleep(0.5)
        raise click.ClickException(f"A server stopped. Its log is in {logs}.")


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def _server(arguments: list[str], environment: dict[str, str], logs: Path) -> Iterator[psutil.Popen]:
    with (logs / f"{arguments[0]}.log").open("w") as log:
        command = [sys.executable, "-m", *arguments, "--host", HOST]
        process = psutil.Popen(command, env=environment, cwd=logs, stdout=log, stderr=log, **OWN_GROUP)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            workers = process.children(recursive=True)
            process.send_signal(INTERRUPT)
            for straggler in psutil.wait_procs([process], STOP_SECONDS)[1] + workers:
                with suppress(psutil.NoSuchProcess):
                    straggler.terminate()
        if sys.platform != "win32":  # the workers of a server that has died are known only by their group
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGTERM)
