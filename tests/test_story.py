"""docs/nightly.md from start to finish, with real servers on loopback and a real browser."""

import json
import shutil
import subprocess
import sys

import dagster as dg
import httpx2
import pytest

from em_dagster.resources.instance import open_instance
from em_dagster.resources.mlflow_client import store_uri
from em_dagster.resources.upgrading import QUIET
from em_dagster.storage.home import Home
from tests.browsing import saved_by
from tests.servers import BIN, free_port, serving, wait_for
from tests.worlds import EXAMPLES, pairs, read

pytestmark = pytest.mark.ui
NEW_ROW = "013,Pennywort Stationers,11 High Street,Kendal,01632 961 708\n"
QUERY = {"name": "Penywort Stationers", "city": "Kendal", "phone": "01632961708"}


def finished(tag):
    with open_instance(Home.find()) as instance:
        return [
            run for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS])) if tag in run.tags
        ]


def test_match_review_new_rows_schedule_and_lookup(command, page, tmp_path, home, monkeypatch):
    shutil.copytree(EXAMPLES / "suppliers", work := tmp_path / "work")
    assert command("run", "work/nightly.yaml").returncode == 0
    before = read(work / "out/clusters.csv")

    page.goto((work / "out/report.html").as_uri())
    page.keyboard.press("n")
    ((left_id, right_id, *_),) = read(saved_by(page, work / "labels.csv")).to_numpy()
    assert command("answers", "suppliers", "--import", "work/labels.csv").returncode == 0

    job = (
        (work / "nightly.yaml")
        .read_text()
        .replace("0 2 * * *", "* * * * *")
        .replace("watch: true", "watch: {seconds: 2}")
    )
    (work / "nightly.yaml").write_text(job)
    assert command("run", "work/nightly.yaml").returncode == 0
    assert (left_id, right_id) not in pairs(read(work / "out/matches.csv"))

    with (work / "crm.csv").open("a") as file:
        file.write(NEW_ROW)
    ports = free_port(), free_port()
    with serving([BIN / "em-dagster", "ui", "--port", str(ports[0]), "--mlflow-port", str(ports[1])], ports, tmp_path):
        wait_for(lambda: finished("dagster/sensor_name") and finished("dagster/schedule_name"))
    after = read(work / "out/clusters.csv").set_index("id")["cluster_id"]
    assert after["013"] == after["V-82"] and after["001"] == before.set_index("id")["cluster_id"]["001"]

    shutil.rmtree(work)
    shutil.rmtree(home / "artifacts")
    looked_up = command("lookup", "models:/suppliers@champion", *(f"{key}={value}" for key, value in QUERY.items()))
    assert [json.loads(looked_up.stdout)[0][key] for key in ("id", "cluster_id", "match")] == [
        "V-82",
        after["013"],
        True,
    ]

    for name, value in (
        QUIET | {"MLFLOW_TRACKING_URI": store_uri(home / "mlflow"), "PATH": f"{BIN}:/usr/bin:/bin"}
    ).items():
        monkeypatch.setenv(name, value)
    code = f"import mlflow; print(mlflow.pyfunc.load_model('models:/suppliers@champion').predict([{QUERY}])['id'][0])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == "V-82"
    line = [BIN / "mlflow", "models", "serve", "-m", "models:/suppliers@champion", "--env-manager", "local"]
    with serving([*line, "--host", "127.0.0.1", "--port", str(ports[0])], ports[:1], tmp_path):
        body = {"dataframe_records": [QUERY]}
        reply = httpx2.post(f"http://127.0.0.1:{ports[0]}/invocations", json=body, trust_env=False, timeout=120)
    assert reply.json()["predictions"][0]["id"] == "V-82" and "phone" in reply.json()["predictions"][0]["reason"]


def test_a_tracking_server_that_the_job_names(command, write, tmp_path, home, monkeypatch):
    shutil.copytree(EXAMPLES / "suppliers", tmp_path, dirs_exist_ok=True)
    port = free_port()
    for name, value in (QUIET | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}).items():
        monkeypatch.setenv(name, value)
    uri, line = f"http://127.0.0.1:{port}", [BIN / "mlflow", "server", "--backend-store-uri", "sqlite:///server.db"]
    sources = "name: remote\nleft: crm.csv\nright: invoices.json\nout: out\n"
    write("remote.yaml", f"{sources}encoder: none\nkeep_versions: 1\ntracking_uri: {uri}")
    with serving([*line, "--workers", "1", "--host", "127.0.0.1", "--port", str(port)], [port], tmp_path):
        assert command("run", "remote.yaml").returncode == 0
        write("crm.csv", (tmp_path / "crm.csv").read_text() + NEW_ROW)
        assert "reused, for 1 new" in command("run", "remote.yaml").stdout
        found = command(
            "lookup",
            "models:/remote@champion",
            "name=Pennywort Stationers",
            "--tracking-uri",
            uri,
            EM_DAGSTER_HOME=str(tmp_path / "elsewhere"),
        )
    assert json.loads(found.stdout)[0]["id"] == "V-82" and not (home / "mlflow/mlflow.db").exists()
    assert len(list((tmp_path / "mlartifacts").rglob("MLmodel"))) == 1
