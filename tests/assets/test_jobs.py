import re
import shutil
from dataclasses import replace

import dagster as dg
import pandas as pd
import pytest

from em_dagster.assets import checks, value_types
from em_dagster.assets.definitions import definitions_for
from em_dagster.cli.running import run_job
from em_dagster.config.job import Job
from em_dagster.definitions import defs
from em_dagster.resolving.matches import Resolution
from em_dagster.resources.instance import LOCK_TAG, close_killed_runs, open_instance
from em_dagster.resources.mlflow_client import open_client
from em_dagster.storage.home import Home
from tests.worlds import SMALL_MODEL, as_labels, two_tables

CLOSING = {"clusters", "model", "report"}  # which follow the cluster ids that a first run leaves


@pytest.fixture
def job(tmp_path):
    left, right, truth = two_tables(range(80), range(20, 100))
    for name, table in (("a", left), ("b", right), ("labels", as_labels(sorted(truth)[::2]))):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    return Job(name="people", left="a.csv", right="b.csv", labels="labels.csv", out="out", encoder="none").anchored(
        tmp_path
    )


def materialize(job, *names):
    home = Home.find()
    with open_instance(home) as instance:
        selection = [dg.AssetKey([job.name, name]) for name in names] or None
        definition = definitions_for(job, home).resolve_job_def(job.name)
        return definition.execute_in_process(instance=instance, asset_selection=selection, raise_on_error=False)


def metadata(result):
    return {e.asset_key.path[1]: e.materialization.metadata for e in result.get_asset_materialization_events()}


def reused(result):
    assert result.success
    return {name for name, entries in metadata(result).items() if entries["reused"].value}


@pytest.fixture
def first(job):
    return materialize(job)


def test_a_first_run_computes_every_asset_and_passes_its_checks(first):
    assert first.success and not reused(first)
    assert metadata(first)["left_records"]["dagster/row_count"].value == 80
    passed = {each.check_name for each in first.get_asset_check_evaluations() if each.passed}
    assert passed == {"unique_ids", "enough_rows", "cardinality", "candidate_recall"}


def test_previews_come_last_and_show_the_users_ids(first):
    assert all(list(entries)[-1] == "preview" for entries in metadata(first).values())
    for name in ("candidates", "scored_pairs"):
        rows = [record.data for record in metadata(first)[name]["preview"].records]
        assert {row["left_id"][0] + row["right_id"][0] for row in rows} == {"ab"}
    assert {record.data["id"][0] for record in metadata(first)["records"]["preview"].records} == {"a", "b"}


def test_a_run_is_tracked_in_the_homes_own_mlflow(job, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:9")
    link = metadata(materialize(job))["scored_pairs"]["mlflow"].value
    client = open_client(Home.find().folder("mlflow"))
    run = client.get_run(re.search(r"/runs/(\w+)", link)[1])
    assert (run.info.status, run.data.params["encoder"], run.data.metrics["counts.matches"]) == ("FINISHED", "none", 60)
    assert [artifact.path for artifact in client.list_artifacts(run.info.run_id)] == ["people"]


def test_an_unchanged_run_only_writes_the_outputs_and_links_to_the_same_model(job, first):
    (job.out / "matches.csv").unlink()
    again = materialize(job)
    assert set(metadata(first)) - reused(again) == CLOSING and (job.out / "matches.csv").exists()
    assert "/#/models/people/versions/1?" in metadata(again)["model"]["version in MLflow"].value


def test_a_changed_source_or_a_new_truth_redoes_only_what_follows_it(job, first):
    job.right.write_text(job.right.read_text() + "b999,new person,,,\n")
    assert reused(materialize(job)) == {"left_records"}
    assert set(metadata(first)) - reused(materialize(job.but(truth=job.labels))) == CLOSING | {"metric_table"}


def test_inputs_from_different_versions_of_a_source_fail_the_run(job, first):
    job.left.write_text(job.left.read_text() + "a999,another person,,,\n")
    assert materialize(job, "left_records", "records").success
    failure = materialize(job, "matches").get_step_failure_events()[0].step_failure_data
    assert "different versions of left_records" in failure.user_failure_data.description
    client = open_client(Home.find().folder("mlflow"))
    runs = client.search_runs([client.get_experiment_by_name("people").experiment_id], order_by=["start_time DESC"])
    assert runs[0].info.status == "FAILED"


def test_each_asset_alone_loads_its_inputs_through_the_io_manager(job, first):
    before = (job.out / "matches.csv").read_bytes()
    for name in ("scored_pairs", "matches", "report"):
        shutil.rmtree(Home.find().folder("artifacts") / "people" / name)
        assert not reused(materialize(job, name))
    assert (job.out / "matches.csv").read_bytes() == before


def test_lineage_runs_from_the_raw_files_with_their_paths_to_the_metric_table(job):
    graph = definitions_for(job.but(encoder="auto"), Home.find()).resolve_asset_graph()
    upstream = dg.AssetSelection.assets(["people", "metric_table"]).upstream()
    assert {"left_records", "corpora", "candidate_index"} < {key.path[1] for key in upstream.resolve(graph)}
    for raw, reader, path in (("left_raw", "left_records", job.left), ("labels_raw", "records", job.labels)):
        node = graph.get(dg.AssetKey(["people", raw]))
        assert node.metadata["path"].value == str(path) and node.child_keys == {dg.AssetKey(["people", reader])}


def test_assets_that_run_the_encoder_are_tagged_and_pooled(job):
    nodes = definitions_for(job.but(encoder="auto"), Home.find()).resolve_asset_graph().asset_nodes
    pooled = {node.key.path[1] for node in nodes if node.pools == {"gpu"} and node.tags["compute"] == "gpu"}
    assert pooled == {"corpora", "candidate_index"}


def test_scheme_auto_is_an_asset_that_the_corpora_follow(job):
    result = materialize(job.but(scheme="auto", encoder=SMALL_MODEL, labels=None))
    assert list(result.asset_value(["people", "scheme_table"])["scheme"]) == ["values"]
    assert set(result.asset_value(["people", "corpora"]).left["scheme"]) == {"values"}


def test_a_jobs_name_may_start_with_a_digit(job):
    assert materialize(job.but(name="2024_export")).success


def test_a_broken_job_file_does_not_stop_the_others(job):
    folder = Home.find().folder("jobs")
    for name, text in (("good", job.as_yaml()), ("same_name", job.as_yaml()), ("bad", "left: [")):
        (folder / f"{name}.yaml").write_text(text)
    loaded = defs()
    dg.Definitions.validate_loadable(loaded)
    assert [each.name for each in loaded.jobs] == ["people"]


def test_a_killed_run_gives_back_its_gpu_slot(job):
    home = Home.find()
    with open_instance(home) as instance:
        dead = instance.add_run(dg.DagsterRun("people", status=dg.DagsterRunStatus.STARTED, tags={LOCK_TAG: job.name}))
        slots = instance.event_log_storage
        slots.set_concurrency_slots("gpu", 1)
        slots.claim_concurrency_slot("gpu", dead.run_id, "corpora")
        close_killed_runs(home, instance)
        assert slots.get_concurrency_info("gpu").active_slot_count == 0
        assert instance.get_run_by_id(dead.run_id).is_failure
    assert run_job(job, home).startswith("60 matches")


def test_the_checks_and_types_can_fail():
    matches = pd.DataFrame(
        {"left_id": ["a", "b"], "right_id": ["x", "x"], "probability": 1.5, "decided_by": "", "reason": ""}
    )
    resolution = Resolution(matches, None, None, 0.5, "one-to-one", 2, 2.0, 2.0)
    assert not checks.cardinality(resolution).passed
    assert checks.cardinality(replace(resolution, cardinality="many-to-one")).passed
    assert "probability" in dg.check_dagster_type(value_types.MATCHES.dagster_type, resolution).description
