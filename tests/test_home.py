"""A home that is moved, copied, damaged or shared loses nothing, and erases only what it is told to."""

import json
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from em_dagster import InputError, Linker
from em_dagster.assets.definitions import definitions_for
from em_dagster.cli.erasing import erase
from em_dagster.cli.forgetting import forget
from em_dagster.cli.main import main
from em_dagster.config.job import Job
from em_dagster.resources.instance import open_instance
from em_dagster.resources.registry import Registry
from em_dagster.resources.upgrading import database_uri
from em_dagster.storage.home import Home
from em_dagster.storage.saved_jobs import saved_jobs
from tests.jobs import A20, LEFT, RIGHT, TRUTH, champion, cluster_ids, run, traces
from tests.servers import wait_for
from tests.worlds import EXAMPLES, SMALL_MODEL, as_labels, pairs, read, with_duplicates

pytestmark = pytest.mark.home
MATCH = ["match", "left.csv", "right.csv", "--out", "matched", "--encoder", "none"]


@pytest.fixture
def inside(monkeypatch, tmp_path):
    """Runs the command in a folder, whose own .em-dagster is the home."""
    monkeypatch.delenv("EM_DAGSTER_HOME")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def inside(folder, *arguments, fails=False):
        monkeypatch.chdir(folder)
        done = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert bool(done.exit_code) == fails, done.output
        return done.output

    return inside


def project(folder, **more):
    folder.mkdir(exist_ok=True)
    for name, table in ({"left": LEFT, "right": RIGHT} | more).items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_home_of_the_first_release_opens_after_a_move(inside, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "stored/homes/1.zip", folder := tmp_path / "new%20place? é")
    before = {out: read(folder / out / "clusters.csv") for out in ("matched", "grouped")}
    person, ids = read(folder / "rows.csv").iloc[1], before["grouped"].set_index("id")["cluster_id"]
    found = inside(folder, "lookup", "models:/people@champion", *(f"{key}={person[key]}" for key in ("name", "street")))
    assert json.loads(found)[0]["cluster_id"] == ids[person["id"]]
    assert all(path.is_relative_to(folder) for job in saved_jobs(Home.find())[0] for path in [*job.files, job.out])

    assert "labels are kept" in inside(folder, *MATCH)
    inside(folder, "dedupe", "rows.csv", "--out", "grouped", "--name", "people")
    assert all(read(folder / out / "clusters.csv").equals(before[out]) for out in before)
    assert (read(folder / "matched/matches.csv")["decided_by"] == "label").sum() == 10
    assert len(inside(folder, "models", "people").splitlines()) == 2


def test_nothing_that_is_done_in_a_copy_touches_the_original(inside, tmp_path):
    inside(first := project(tmp_path / "first"), *MATCH, "--name", "people")
    before, copy = files(first), shutil.copytree(first, tmp_path / "copy")
    project(copy, left=LEFT[1:])
    inside(copy, "models", "people")
    assert "reused" in run(saved_jobs(Home.find())[0][0].but(keep_versions=1))  # as the UI would run it
    inside(copy, "forget", "people", "--yes")
    assert files(first) == before and len(read(copy / "matched/clusters.csv")) == 199


def test_a_home_that_moves_alone_keeps_its_jobs_files(job_on, home, monkeypatch, tmp_path):
    run(job := job_on(left=LEFT, right=RIGHT))
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.setenv("EM_DAGSTER_HOME", str(home.rename(tmp_path / "elsewhere/home")))
    assert saved_jobs(Home.find())[0] == [job] and "reused" in run(job)


def test_dated_files_carry_on_one_job_and_another_file_is_said_to_start_one(inside, tmp_path):
    rows, ids = with_duplicates(20), []
    for day in ("2027-01-31", "2027-02-01"):
        project(tmp_path, **{f"crm_{day}": rows[10:], f"web{day}": rows[:10]})
        inside(tmp_path, "dedupe", f"crm_{day}.csv", f"web{day}.csv", "--out", "out")
        ids.append(read(tmp_path / "out/clusters.csv").set_index("id")["cluster_id"])
    assert ids[0].equals(ids[1])
    assert "--name crm_2027_01_31" in inside(tmp_path, "dedupe", "left.csv", "--out", "out")


def test_labels_stay_until_they_are_dropped(inside, tmp_path):
    inside(project(tmp_path, labels=as_labels(sorted(TRUTH)[:5])), *MATCH, "--labels", "labels.csv")
    assert "nothing was recomputed" in inside(tmp_path, *MATCH)
    (tmp_path / "labels.csv").unlink()
    assert "--no-labels" in inside(tmp_path, *MATCH, fails=True)
    assert "this one has none" in inside(tmp_path, *MATCH, "--no-labels")


def test_a_small_second_source_is_not_taken_for_a_loss(job_on, tmp_path):
    run(job := job_on(sources=(rows := with_duplicates(40))[3:]))
    before = cluster_ids(job)
    rows[:3].to_csv(tmp_path / "web.csv", index=False)
    run(job.but(sources=job.inputs | {"web": tmp_path / "web.csv"}))
    assert cluster_ids(job)[before.index].equals(before)


def test_pruning_and_forgetting_spare_what_is_not_the_jobs_alone(job_on, tmp_path):
    run(job_on(left=LEFT, right=RIGHT))
    (theirs := tmp_path / "theirs").mkdir()
    client = Registry(Home.find()).client
    client.create_registered_model("people_encoder")
    for _ in range(2):
        client.create_model_version("people_encoder", theirs.as_uri())
    client.copy_model_version("models:/people/1", "production")
    run(job_on({"keep_versions": 1}, left=LEFT[1:], right=RIGHT))
    assert Linker.load(Registry(Home.find()).locate("models:/production/1")).predict(A20)["id"][0] == "b10"
    with pytest.raises(InputError, match="models:/production/1 share"):
        forget("people", Home.find())
    client.delete_registered_model("production")
    forget("people", Home.find())
    assert theirs.is_dir() and len(client.search_model_versions()) == 2


def test_a_killed_run_from_the_ui_does_not_keep_the_gpu_slot(job_on, home, tmp_path):
    """The run that waits for the slot has started before the other is killed."""
    killed, waiting = (job_on({"name": name, "encoder": SMALL_MODEL}, left=LEFT, right=RIGHT) for name in "ab")
    code = f"""
import time
from em_dagster.assets.definitions import definitions_for
from em_dagster.storage.home import Home
from em_dagster.config.job import Job
from em_dagster.stages import corpora
from em_dagster.resources.instance import open_instance
corpora.seed_pairs = lambda *_, **__: time.sleep(600)
job = definitions_for(Job.model_validate_json({killed.model_dump_json()!r}), Home.find()).resolve_job_def("a")
job.execute_in_process(instance=open_instance(Home.find()))
"""
    with open_instance(Home.find()) as instance, subprocess.Popen([sys.executable, "-c", code]) as holder:

        def asking(count):
            return len(instance.event_log_storage.get_concurrency_info("gpu").pending_steps) == count

        def kill():
            wait_for(lambda: asking(2))
            holder.kill()

        try:
            wait_for(lambda: asking(1))
            threading.Thread(target=kill, daemon=True).start()
            assert (
                definitions_for(waiting, Home.find()).resolve_job_def("b").execute_in_process(instance=instance).success
            )
        finally:
            holder.kill()
        assert sorted(each.status.value for each in instance.get_runs()) == ["FAILURE", "SUCCESS"]


def test_an_earlier_mlflow_schema_is_backed_up_and_migrated(job_on, home):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    run(job := job_on(left=LEFT, right=RIGHT))
    command.downgrade(_get_alembic_config(database_uri(store := home / "mlflow/mlflow.db")), "-1")
    assert "nothing was recomputed" in run(job) and len(list(store.parent.glob("backup-*.sqlite"))) == 1
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'later'")
    with pytest.raises(InputError, match="newer MLflow"):
        run(job)


@pytest.mark.parametrize(
    "pattern",
    [
        "mlflow/people/**/*.npy",
        "mlflow/people/**/em-dagster.json",
        "artifacts/**/*",
        "dagster/history/**/*.db",
        "jobs/*",
    ],
)
@pytest.mark.filterwarnings("ignore:Dagster's history")
def test_what_is_damaged_is_rebuilt(job_on, home, pattern):
    run(job := job_on(left=LEFT, right=RIGHT))
    before, damaged = cluster_ids(job), [path for path in home.glob(pattern) if path.is_file()]
    for path in damaged:
        path.write_bytes(path.read_bytes()[::-1])
    if pattern.startswith("mlflow"):
        with pytest.raises(InputError, match="damaged"):
            Linker.load(champion())
    run(job)
    assert damaged and cluster_ids(job).equals(before)
    assert Linker.load(champion()).predict(A20)["id"][0] == "b10"


def test_what_cannot_be_rebuilt_is_named(job_on, home):
    run(job := job_on(left=LEFT, right=RIGHT))
    for path in (home / "mlflow/mlflow.db", home / "ids/people.parquet", job.out / ".em-dagster-outputs"):
        whole = path.read_bytes()
        path.write_bytes(b"\xff" * 5000)
        with pytest.raises(InputError, match=f"{path.name}.*damaged"):
            run(job)
        path.write_bytes(whole)


def test_erasing_a_record_leaves_no_trace_and_keeps_the_other_ids(job_on, home, tmp_path):
    gone = RIGHT["id"] == "b30"
    right, labels = RIGHT.assign(person=RIGHT["person"].mask(gone, "quillfeather")), as_labels([("a11", "b1")])
    right["id"] = right["id"].mask(gone, "quillfeather-id")
    run(other := Job(name="other", sources="right.csv", out="other").anchored(project(tmp_path, right=right)))
    run(job_on({"encoder": SMALL_MODEL}, left=LEFT[1:], right=right, labels=labels))
    run(job := job_on({"encoder": SMALL_MODEL}, left=LEFT, right=right, labels=labels))
    before = [cluster_ids(each).drop("quillfeather-id") for each in (job, other)]
    with pytest.raises(InputError, match="no records with the id 'nobody'"):
        erase("people", ["quillfeather-id", "nobody"], Home.find())
    assert traces(home, "quillfeather")
    erase("people", ["right:quillfeather-id"], Home.find())
    assert not traces(home, "quillfeather")
    assert Linker.load(champion()).predict(A20)["cluster_id"][0] == before[0]["b10"]

    right[~gone].to_csv(job.right, index=False)
    for each, ids in zip((job, other), before, strict=True):
        assert "reused, for 0 new" in run(each)
        pd.testing.assert_series_equal(cluster_ids(each), ids)


def test_erasing_an_entity_of_a_graph(home, tmp_path):
    graphs = {"left": EXAMPLES / "places/english.ttl", "right": EXAMPLES / "places/german.ttl"}
    run(job := Job(name="places", out="out", encoder="none", **graphs).anchored(tmp_path))
    key = min(pairs(read(job.out / "matches.csv")), key=lambda pair: -len(pair[0]))[0]
    erase("places", [key], Home.find())
    assert not traces(home, key) and Registry(Home.find()).champion("places")


def test_a_served_model_keeps_the_zeros_of_a_csv_request(job_on):
    from mlflow.pyfunc import load_model
    from mlflow.pyfunc.scoring_server import invocations

    rows = with_duplicates(40)
    run(job_on(sources=(rows := rows.assign(zip="00" + rows["id"].str.partition("-")[0].str.zfill(3)))))
    model, query = load_model(str(champion().parents[1])), rows[["name", "zip"]][:1].rename(columns=str.upper)
    requests = {
        "text/csv": query.to_csv(index=False),
        "application/json": json.dumps({"inputs": query.to_dict("records")}),
    }
    replies = [invocations(body, kind, model, model.metadata.get_input_schema()) for kind, body in requests.items()]
    by_csv, by_json = (json.loads(reply.response)["predictions"][0] for reply in replies)
    assert by_csv == by_json and by_csv["weight"] == pytest.approx(Linker.load(champion()).predict(query)["weight"][0])
