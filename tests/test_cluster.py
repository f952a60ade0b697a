"""Jobs on a real cluster, against the same jobs on one machine."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pandas as pd
import pytest
import yaml

from em_dagster import dedupe, match
from em_dagster.config.cluster import Cluster
from em_dagster.config.job import Job
from em_dagster.resources.instance import instance_folder, open_instance
from em_dagster.resources.mlflow_client import open_client
from em_dagster.storage.home import Home
from em_dagster.storage.saved_jobs import save_job
from tests.cluster import ENVIRONMENT, SECRETS, services, worker
from tests.servers import BIN, program, wait_for
from tests.worlds import SMALL_MODEL, groups, pairs, read, two_tables, with_duplicates

pytestmark = pytest.mark.cluster
SHARD = re.compile(r"candidates_\d")


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        with services(tmp_path_factory.mktemp("services")) as settings:
            yield settings


@pytest.fixture(scope="module")
def first(settings, tmp_path_factory):
    with worker(settings, tmp_path_factory.mktemp("workers") / "first", "cpu") as process:
        yield process


@pytest.fixture
def instance(settings):
    with open_instance(Home.find(), Cluster(**settings["cluster"])) as instance:
        yield instance


def placed(instance, job):
    """The process id of the worker that each step of the job's last run went to, the coordinator's own included."""
    found = {}
    for run in instance.get_runs(dg.RunsFilter(job_name=job), limit=1):
        for entry in instance.all_logs(run.run_id, dg.DagsterEventType.ENGINE_EVENT):
            if name := entry.dagster_event.engine_event_data.metadata.get("Celery worker"):
                found[entry.step_key.removeprefix(f"{job}__")] = int(name.value.partition("-")[0])
    return found


def reused(instance, job, name):
    event = instance.get_latest_materialization_event(dg.AssetKey([job, name]))
    return event.asset_materialization.metadata["reused"].value


def test_the_same_pairs_though_a_worker_is_killed(settings, first, instance, command, write, tmp_path, home):
    left, right, _ = two_tables(range(150), range(30, 180))
    files = write("a.csv", left.to_csv(index=False)), write("b.csv", right.to_csv(index=False))
    job = {"name": "people", "left": "a.csv", "right": "b.csv", "out": "out", "encoder": SMALL_MODEL}
    write("job.yaml", yaml.safe_dump(job | settings))

    with worker(settings, tmp_path / "second", "cpu", "gpu") as second, ThreadPoolExecutor() as background:
        running = background.submit(command, "run", "job.yaml")
        wait_for(lambda: running.done() or any(name.startswith("embeddings_") for name in placed(instance, "people")))
        os.killpg(second.pid, signal.SIGKILL)  # as it loads the encoder
        failed = running.result()
    assert failed.returncode == 1 and f"The worker {second.pid}-" in failed.stderr, failed.stderr
    assert not (tmp_path / "out").exists()
    assert "worker --queue gpu" in failed.stderr
    where = placed(instance, "people")
    assert {pid for name, pid in where.items() if SHARD.fullmatch(name)} == {first.pid, second.pid}

    with worker(settings, tmp_path / "third", "cpu", "gpu") as third:
        done = command("run", "job.yaml")
    assert done.returncode == 0, done.stderr
    where = placed(instance, "people")
    assert {where[f"embeddings_{shard}"] for shard in (1, 2, 3)} == {third.pid}
    at_home = {"left_records", "right_records", "records", "previous_model", "clusters", "report", "model"}
    assert {name for name, pid in where.items() if pid not in (first.pid, third.pid)} == at_home
    assert reused(instance, "people", "candidates") and not reused(instance, "people", "scored_pairs")

    alone = match(*files, encoder=SMALL_MODEL)
    assert pairs(read(tmp_path / "out/matches.csv")) == pairs(alone.matches) and len(alone.matches) > 100
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/candidates.parquet"), alone.candidates, atol=1e-3)

    client = open_client(tmp_path, settings["tracking_uri"])
    runs = client.search_runs([client.get_experiment_by_name("people").experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED", "FAILED"]

    dump = [program("pg_dump"), settings["cluster"]["instance"]["url"]]
    kept = [subprocess.check_output(dump, env={"PGPASSWORD": SECRETS["INSTANCE_PASSWORD"]}), repr(runs).encode()]
    kept += [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(re.search(rb"made-up.{0,20}secret", content) for content in kept)


def test_a_dedupe_job_reuses_its_model_and_keeps_its_ids(settings, first, instance, command, write, tmp_path):
    rows = with_duplicates(60)
    write("job.yaml", yaml.safe_dump({"name": "nightly", "sources": "rows.csv", "out": "out"} | settings))
    with worker(settings, tmp_path / "second", "cpu"):
        file = write("rows.csv", rows[:-1].to_csv(index=False))
        done = command("run", "job.yaml")
        assert done.returncode == 0, done.stderr
        before = read(tmp_path / "out/clusters.csv")
        assert groups(before) == groups(dedupe(file).clusters)

        write("rows.csv", rows.to_csv(index=False))
        done = command("run", "job.yaml")
    assert "reused, for 1 new" in done.stdout and not done.stderr, done.stderr
    after = read(tmp_path / "out/clusters.csv")
    assert len(after.merge(before)) == len(before) == len(after) - 1


def test_a_run_of_the_uis_definitions_reaches_workers_that_have_no_job_file(settings, first, instance, write, tmp_path):
    write("rows.csv", with_duplicates(20).to_csv(index=False))
    job = Job(name="launched", sources="rows.csv", out="out", **settings).anchored(tmp_path)
    save_job(job := job.but(cluster=job.cluster.but(shards=1)), Home.find())
    line = [BIN / "dagster", "job", "execute", "-m", "em_dagster.definitions", "-j", "launched"]
    environment = os.environ | {"DAGSTER_HOME": str(instance_folder(Home.find(), job.cluster))}
    done = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert placed(instance, "launched")["scored_pairs"] == first.pid
    assert read(tmp_path / "out/clusters.csv")["cluster_id"].nunique() == 20


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ("BROKER_PASSWORD", "the broker redis://"),
        ("INSTANCE_PASSWORD", "the instance postgresql://"),
        ("AWS_SECRET_ACCESS_KEY", "the artifacts at s3://"),
    ],
)
def test_a_wrong_password_is_one_message(settings, command, write, variable, words):
    write("rows.csv", "id,name\n1,Ann\n")
    write("job.yaml", yaml.safe_dump({"name": "refused", "sources": "rows.csv", "out": "out"} | settings))
    done = command("run", "job.yaml", **{variable: "mistyped"})
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    assert f"Could not use {words}" in done.stderr and "mistyped" not in done.stderr
