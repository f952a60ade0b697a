"""One job by the command and from the Dagster UI, and its lookups in Python and from a served model.

python benchmarks/interfaces.py KIND:SIZE ...        of one table, such as people:100000
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
import numpy as np
import pandas as pd
from inputs import write_inputs
from scale import timed

from em_dagster import Linker
from em_dagster.resources.mlflow_client import store_uri
from em_dagster.resources.registry import Registry
from em_dagster.resources.upgrading import mlflow_environment
from em_dagster.storage.home import Home

BIN, LOOKUPS = Path(sys.executable).parent, 100
LAUNCH = """mutation { launchRun(executionParams: {selector: {
    repositoryLocationName: "em_dagster.definitions", repositoryName: "__repository__", jobName: "timed"
}}) { ... on LaunchRunSuccess { run { id } } } }"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(line: list[str | Path], home: Path) -> Iterator[httpx2.Client]:
    environment = mlflow_environment() | {
        "EM_DAGSTER_HOME": str(home),
        "EM_DAGSTER_MLFLOW_PORT": str(free_port()),
        "MLFLOW_TRACKING_URI": store_uri(home / "mlflow"),
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    }
    port, quiet = free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = subprocess.Popen([*line, "--port", str(port)], env=environment, start_new_session=True, **quiet)
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=300) as client:
            while server.poll() is None and not listening(port):
                time.sleep(0.5)
            yield client
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def from_the_ui(client: httpx2.Client) -> float:
    """Seconds from the request that Materialize all sends, to the run's end."""

    def ask(query: str) -> dict:
        return client.post("/graphql", json={"query": query}).json()["data"]

    time.sleep(15)  # the daemon and MLflow are still starting
    started, run = time.monotonic(), ask(LAUNCH)["launchRun"]["run"]["id"]
    query = f'{{ runOrError(runId: "{run}") {{ ... on Run {{ status }} }} }}'
    while (status := ask(query)["runOrError"]["status"]) not in ("SUCCESS", "FAILURE"):
        time.sleep(0.5)
    assert status == "SUCCESS"
    return time.monotonic() - started


def median_ms(look_up: Callable[[dict], object], rows: list[dict]) -> float:
    times = []
    for row in rows:
        started = time.perf_counter()
        look_up(row)
        times.append(1000 * (time.perf_counter() - started))
    return float(np.median(times))


def measured(kind: str, size: int, folder: Path) -> str:
    arguments, home = write_inputs(kind, size, folder)[0], folder / "home"
    command = timed([BIN / "em-dagster", *arguments, "--out", "out", "--name", "timed"], folder)[0]
    rows = pd.read_csv(folder / "rows.csv", dtype=str, nrows=LOOKUPS).fillna("").to_dict("records")
    linker = Linker.load(Registry(Home(home)).champion("timed"))
    direct = median_ms(lambda row: linker.predict([row]), rows)
    line = [BIN / "mlflow", "models", "serve", "-m", "models:/timed@champion", "--env-manager", "local"]
    with serving([*line, "--host", "127.0.0.1"], home) as client:
        served = median_ms(
            lambda row: client.post("/invocations", json={"dataframe_records": [row]}).raise_for_status(), rows
        )
    with (home / "jobs/timed.yaml").open("a") as job:
        job.write("retrain: true\n")
    (home / "artifacts").rename(folder / "unused")  # so that every stage is computed again
    with serving([BIN / "em-dagster", "ui"], home) as client:
        ui = from_the_ui(client)
    return f"| {kind} | {size:,} | {command:.1f} s | {ui:.1f} s | {direct:.0f} ms | {served:.0f} ms |"


if __name__ == "__main__":
    print("| Data | Size | Command | From the UI | Lookup in Python | Served |\n" + "|---" * 6 + "|")
    for kind, size in (name.split(":") for name in sys.argv[1:]):
        with tempfile.TemporaryDirectory() as name:
            print(measured(kind, int(size), Path(name)), flush=True)
