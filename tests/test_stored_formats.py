"""What each format version stored must open whole. Each stored/*.zip is one small job, and never changes."""

import json
import shutil
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd
import pytest

from em_dagster import InputError
from em_dagster.cli.running import run_job
from em_dagster.config.job import load_job
from em_dagster.resolving.clusters import read_ledger
from em_dagster.resources.registry import INSIDE, Registry
from em_dagster.resources.tracked_run import TrackedRun
from em_dagster.storage.answers import AnswerStore
from em_dagster.storage.home import Home
from em_dagster.storage.model_settings import FORMAT_VERSION, SETTINGS_FILE, settings_of
from tests.worlds import pairs, read


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").glob("*.zip")), ids=lambda path: path.stem)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_the_job_runs_on_its_model_and_keeps_its_cluster_ids(stored):
    job, home = load_job(stored / "job.yaml"), replace(Home.find(), job="people")
    assert (job.schedule.timezone, job.rules.must_not_differ, job.keep_versions) == (
        "Europe/Berlin",
        (("born", "dob"),),
        3,
    )
    shutil.copy(stored / "ids.parquet", home.ledger)
    run = TrackedRun(home.folder("mlflow"), None, "people", "earlier")
    stored_format = (settings := settings_of(stored / "model" / INSIDE))["format"]
    Registry(home).register(run.id, "people", "earlier", {"": stored / "model" / INSIDE}, settings)

    run_job(job.but(model="models:/people/1"), Home.find())
    reuse = json.loads((job.out / "metrics.json").read_text())["model"]
    assert reuse.get("fresh_left") == 0 if stored_format == FORMAT_VERSION else "earlier format" in reuse["why"]
    # A model that is fitted anew may decide the few unlabelled pairs otherwise, and no others.
    changed = pairs(read(job.out / "matches.csv")) ^ pairs(read(stored / "matches.csv"))
    assert changed.isdisjoint(pairs(read(stored / "labels.csv"))) and (stored_format < FORMAT_VERSION or not changed)
    now, before = (
        read(folder / "clusters.csv").set_index("id").drop([*chain(*changed)]) for folder in (job.out, stored)
    )
    pd.testing.assert_frame_equal(now, before)


def test_the_model_opens_in_mlflow_and_finds_what_it_found(stored):
    Registry(Home.find()).client  # noqa: B018  It turns MLflow's telemetry off.
    import mlflow.pyfunc

    left, ids = read(stored / "left.csv")[::5], read(stored / "clusters.csv").set_index("id")["cluster_id"]
    left = left[left["id"].isin(read(stored / "matches.csv")["left_id"])]
    found = mlflow.pyfunc.load_model(str(stored / "model")).predict(left).query("match")
    assert list(found["id"]) == list(left["id"].str.replace("a", "b")) != []
    assert list(found["cluster_id"]) == list(ids[found["id"]])


def test_a_newer_version_of_each_is_refused(stored):
    job, ids, model = stored / "job.yaml", stored / "ids.parquet", stored / "model" / INSIDE
    job.write_text("version: 99\nleft: a\nright: b\nout: c\nnew_key: 1")
    (newer := pd.DataFrame({"other": [1]})).attrs["version"] = 99
    newer.to_parquet(ids)
    (model / SETTINGS_FILE).write_text(json.dumps({"format": 99}))
    for load, path in ((load_job, job), (read_ledger, ids), (settings_of, model)):
        with pytest.raises(InputError, match="pgrade em-dagster"):
            load(path)


def test_answers_of_version_1_open_whole(tmp_path):
    store = AnswerStore(Path(shutil.copy(Path(__file__).with_name("stored") / "answers/1.sqlite", tmp_path)))
    shown = ["kind", "left_id", "right_id", "label"]
    assert store.answers()[shown].to_numpy().tolist() == [["question", "a1", "b1", 1], ["correction", "a2", "b3", 0]]
    assert store.answers(audit=True)[shown].to_numpy().tolist() == [["audit", "a4", "b4", 1]]
    assert (store.choices(), store.audit_seed()) == ({"threshold": ({}, {"cut": 0.7})}, 1)
