"""A job over several runs: its model, its cluster ids, its guards and its removal."""

import json
import shutil
from dataclasses import replace

import dagster as dg
import pandas as pd
import pytest

from em_dagster import InputError, Linker
from em_dagster.assets.definitions import definitions_for
from em_dagster.cli.forgetting import forget
from em_dagster.cli.models import list_versions, look_up
from em_dagster.config.job import Job
from em_dagster.encoders.quantised import QuantisedEncoder
from em_dagster.model.champion import is_worse
from em_dagster.model.contents import Model
from em_dagster.resources.registry import Registry
from em_dagster.storage import formats
from em_dagster.storage.home import Home
from tests.jobs import A20, LEFT, RIGHT, TRUTH, champion, cluster_ids, run, traces
from tests.worlds import SMALL_MODEL, as_labels, pairs, read, with_duplicates


def test_a_rerun_reuses_the_model_embeds_only_what_is_new_and_lookups_agree_with_it(job_on, monkeypatch):
    run(job := job_on({"encoder": SMALL_MODEL}, left=LEFT[:90], right=RIGHT))
    before, embedded, encode = cluster_ids(job), [], QuantisedEncoder.encode
    monkeypatch.setattr(QuantisedEncoder, "encode", lambda self, texts: embedded.extend(texts) or encode(self, texts))
    left = LEFT.assign(street=LEFT["street"].mask(LEFT["id"] == "a20", LEFT["street"] + " west"))[::-1][:-1]
    assert "reused, for 11 new or changed records" in run(job_on({"encoder": SMALL_MODEL}, left=left, right=RIGHT))
    assert pairs(read(job.out / "matches.csv")) == TRUTH and len(embedded) == 11
    assert cluster_ids(job)[before.index.drop("a0")].equals(before.drop("a0"))
    assert read(job.out / "changes.csv").to_numpy().tolist() == [["removed", "", before["a0"]]]

    found = Linker.load(champion()).predict(left.to_dict("records")).query("match")
    assert set(zip(left["id"].to_numpy()[found["row"]], found["id"], strict=True)) == TRUTH
    batch = read(job.out / "matches.csv").set_index("right_id")
    assert all(a[:20] == b[:20] for a, b in zip(found["reason"], batch["reason"][found["id"]], strict=True))
    assert (found["cluster_id"].to_numpy() == cluster_ids(job)[found["id"]]).all()


def test_a_dedupe_job_takes_new_rows_into_its_clusters(job_on):
    rows = with_duplicates()
    run(job := job_on(sources=rows[~rows["id"].isin(["3-2", "4-0"])]))
    before = cluster_ids(job)
    assert "reused, for 2 new" in run(job_on(sources=rows[rows["id"] != "7-0"]))
    after = cluster_ids(job)
    assert after["3-2"] == before["3-0"] and after.drop(["3-2", "4-0"]).equals(before.drop("7-0"))
    assert read(job.out / "changes.csv").to_numpy().tolist() == [["new", after["4-0"], ""]]

    person = rows.set_index("id").loc["4-0"]
    fields = [f"NAME={person['name']}", f"street={person['street']}", "id=9"]
    (best,) = json.loads(look_up(Registry(Home.find()), "models:/people@champion", fields, 1))
    assert (best["id"], best["cluster_id"], best["match"], best["record"]["town"]) == (
        "4-0",
        after["4-0"],
        True,
        person["town"],
    )
    with pytest.raises(InputError, match="knows no column 'nmae'"):
        look_up(Registry(Home.find()), "models:/people/1", ["nmae=x"], 1)


def test_new_labels_retrain_old_versions_go_and_a_job_can_name_one(job_on):
    registry, labels = Registry(Home.find()), as_labels(TRUTH)
    run(job := job_on(left=LEFT, right=RIGHT))
    assert "reused" not in run(job_on(left=LEFT, right=RIGHT, labels=labels[:50]))
    assert json.loads((job.out / "metrics.json").read_text())["model"]["why"] == "its labels changed"
    assert "reused" not in run(job_on(left=LEFT[1:], right=RIGHT, labels=labels[:50]), retrain=True)
    assert "retrain:" not in (Home.find().folder("jobs") / "people.yaml").read_text()
    assert list_versions(registry, "people", 2).splitlines()[1].endswith("@champion")

    second = champion()
    assert "reused" in run(
        job_on({"model": "models:/people/1", "keep_versions": 1}, left=LEFT, right=RIGHT, labels=labels)
    )
    assert [int(found.version) for found in registry.versions("people")] == [4, 1] and not second.exists()
    assert pairs(read(job.out / "matches.csv").query("decided_by == 'label'")) == TRUTH


def test_a_worse_scorer_is_passed_over_but_lookups_get_todays_records(job_on, monkeypatch):
    run(job_on(left=LEFT, right=RIGHT, labels=as_labels(TRUTH)))
    model = formats.load(Model, champion())
    blind = model.outcome.blind
    missing_one = replace(model.outcome, blind=blind[blind["left"] != model.outcome.held_out["left"].iloc[0]])
    assert not is_worse(model, str(champion())) and is_worse(replace(model, outcome=missing_one), str(champion()))

    monkeypatch.setattr("em_dagster.assets.registering.is_worse", lambda *_: True)
    job = job_on(left=LEFT, right=RIGHT[RIGHT["id"] != "b10"], labels=as_labels(sorted(TRUTH)[:30]))
    assert "worse than the champion's" in run(job)
    served = formats.load(Model, champion())
    assert (served.serving.scorer.weights.mixture.rates == model.serving.scorer.weights.mixture.rates).all()
    found = Linker.load(champion()).predict(LEFT[LEFT["id"].isin(["a20", "a21"])]).query("match")
    assert found[["id", "cluster_id"]].to_numpy().tolist() == [["b11", cluster_ids(job)["b11"]]]


def test_lookups_follow_a_new_rule_and_a_new_cut_without_training(job_on):
    run(job_on(left=LEFT, right=RIGHT))
    assert "reused" in run(job_on({"rules": {"must_agree": [["name", "city"]]}}, left=LEFT, right=RIGHT))
    assert not Linker.load(champion()).predict(A20)["match"].any()
    assert "cut at 0.99" in run(job_on({"cut": 0.99}, left=LEFT, right=RIGHT), retrain=True)
    assert formats.load(Model, champion()).serving.cut == 0.99


def test_a_bad_night_does_not_spoil_the_next(job_on):
    run(job_on(left=LEFT, right=RIGHT.assign(person="x", address=RIGHT["id"])))
    assert "reused" not in run(job := job_on(left=LEFT, right=RIGHT))
    assert pairs(read(job.out / "matches.csv")) == TRUTH


def test_a_reused_model_matches_duplicates_that_arrive_later(job_on):
    run(job_on(left=LEFT, right=RIGHT))
    copies = LEFT[LEFT["id"].isin(dict(TRUTH))][:20].assign(id=lambda rows: rows["id"] + "+")
    said = run(job_on(left=pd.concat([LEFT, copies]), right=RIGHT))
    assert "reused" in said and said.startswith(f"{len(TRUTH) + 20} matches")


@pytest.mark.parametrize("rows", [0, 40])
def test_a_source_that_lost_most_of_its_rows_stops_the_run(job_on, rows):
    run(job := job_on(left=LEFT, right=RIGHT))
    before = (job.out / "matches.csv").read_bytes()
    with pytest.raises(InputError, match=f"has {rows} records, and had 100"):
        run(job_on(left=LEFT, right=RIGHT[:rows]))
    assert (job.out / "matches.csv").read_bytes() == before
    assert run(job, allow_shrinking=True).startswith(f"{rows} matches")


def test_forgetting_a_job_leaves_no_trace_of_its_records_and_spares_the_others(job_on, home):
    run(job_on({"name": "other"}, left=LEFT, right=RIGHT))
    run(job_on({"encoder": SMALL_MODEL}, left=LEFT.assign(name="quillfeather " + LEFT["name"]), right=RIGHT))

    assert traces(home, "quillfeather")
    forget("people", Home.find())
    assert not traces(home, "quillfeather") and [path.name for path in home.rglob("people*")] in ([], ["people.job"])
    assert [model.name for model in Registry(Home.find()).client.search_registered_models()] == ["other"]
    with pytest.raises(InputError, match=r"holds no job '\.\.'\. It has: other"):
        forget("..", Home.find())


def test_the_sensor_waits_for_a_file_that_is_still_being_written(job_on):
    job = job_on({"watch": True}, left=LEFT, right=RIGHT)
    sensor, context = definitions_for(job, Home.find()).sensors[0], dg.build_sensor_context()

    def fires(text=""):
        if text:
            job.left.write_text(job.left.read_text() + text)
        return isinstance(sensor(context), dg.RunRequest)

    assert [fires(), fires(), fires(), fires("a"), fires("b"), fires(), fires()] == [0, 1, 0, 0, 0, 1, 0]
    shutil.move(job.left, job.out)
    assert not fires()


@pytest.mark.parametrize(
    ("schedule", "words"), [("2 am", "not a cron"), ({"cron": "0 2 * * *", "timezone": "Mars"}, "not a time zone")]
)
def test_a_wrong_schedule(schedule, words, tmp_path):
    with pytest.raises(InputError, match=words):
        job = Job.checked({"sources": "a.csv", "out": "out", "schedule": schedule}, "job").anchored(tmp_path)
        definitions_for(job, Home.find())
