from dataclasses import replace

import dagster as dg
import pandas as pd
import pytest

from em_dagster.assets import checks, frames
from em_dagster.assets.definitions import definitions_for
from em_dagster.cli.running import run_job
from em_dagster.config.job import Job
from em_dagster.definitions import defs
from em_dagster.resolving.matches import Resolution
from em_dagster.resources.artifacts import Artifacts
from em_dagster.resources.instance import LOCK_TAG, close_killed_runs, open_instance
from em_dagster.resources.stores import FolderStore
from em_dagster.resources.tracking import open_client
from em_dagster.storage import formats
from em_dagster.storage.home import Home
from tests.worlds import as_labels, two_tables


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


def test_a_run_is_tracked_and_later_ones_redo_only_what_changed(job, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:9")
    first = materialize(job)
    assert first.success and not reused(first)
    assert metadata(first)["left_records"]["dagster/row_count"].value == 80
    assert all(entries["preview"].schema.columns for entries in metadata(first).values())
    evaluations = first.get_asset_check_evaluations()
    assert {e.check_name for e in evaluations if e.passed} == {
        "unique_ids",
        "enough_rows",
        "cardinality",
        "candidate_recall",
    }

    client = open_client(Home.find().folder("mlflow"))
    run = client.get_run(metadata(first)["scorer"]["mlflow"].value.rsplit("/", 1)[1])
    assert (run.info.status, run.data.params["encoder"], run.data.metrics["counts.matches"]) == ("FINISHED", "none", 60)
    assert [artifact.path for artifact in client.list_artifacts(run.info.run_id)] == ["people"]

    (job.out / "matches.csv").unlink()
    closing = {"earlier_clusters", "clusters", "model", "report"}  # the first run left cluster ids behind
    assert reused(materialize(job)) == set(metadata(first)) - closing
    assert (job.out / "matches.csv").exists()

    job.right.write_text(job.right.read_text() + "b999,new person,,,\n")
    assert reused(materialize(job)) == {"left_records", "earlier_clusters"}
    assert reused(materialize(job.but(truth=job.labels))) == set(metadata(first)) - closing - {"truth", "metric_table"}

    job.left.write_text(job.left.read_text() + "a999,another person,,,\n")
    assert materialize(job, "left_records").success
    failure = materialize(job, "matches").get_step_failure_events()[0].step_failure_data
    assert "different versions of left_records" in failure.user_failure_data.description
    latest = client.search_runs([run.info.experiment_id], order_by=["start_time DESC"])[0]
    assert latest.info.status == "FAILED"


def test_a_value_is_held_until_its_last_reader_and_loaded_only_if_needed(job, monkeypatch):
    held, loaded, release, load = {}, set(), Artifacts.release, formats.load

    def watched(artifacts, done, readers):
        release(artifacts, done, readers)
        held[done.path[1]] = {key.path[1] for key in artifacts._values}

    monkeypatch.setattr(Artifacts, "release", watched)
    monkeypatch.setattr(formats, "load", lambda kind, stem: loaded.add(stem.parent.parent.name) or load(kind, stem))
    first = materialize(job)
    assert not loaded
    assert "candidate_index" in held["candidate_index"] - held["dense_candidates"] and not held["model"]

    again = materialize(job)
    assert "scored_pairs" in loaded and not loaded & {"candidate_index", "first_pass", "left_values_corpus"}
    for entry in ("dagster/row_count", "preview"):
        assert metadata(again)["first_pass"][entry] == metadata(first)["first_pass"][entry]


def test_lineage_runs_from_raw_files_to_the_metric_table_and_encoder_steps_are_pooled(job):
    graph = definitions_for(job.but(encoder="auto"), Home.find()).resolve_asset_graph()
    upstream = dg.AssetSelection.assets(["people", "metric_table"]).upstream().resolve(graph)
    assert {"left_records", "right_values_corpus", "embeddings", "candidate_index"} < {key.path[1] for key in upstream}
    pooled = {node.key.path[1] for node in graph.asset_nodes if node.pools == {"gpu"} and node.tags["compute"] == "gpu"}
    assert pooled == {"seeds", "embeddings"}


def test_scheme_auto_is_an_asset_that_the_corpora_follow(job):
    assert materialize(job.model_copy(update={"scheme": "auto"})).success
    stored = Artifacts(FolderStore(Home.find().folder("artifacts")))
    assert list(stored.value(dg.AssetKey(["people", "scheme_table"]), pd.DataFrame)["scheme"]) == ["values"]
    assert set(stored.value(dg.AssetKey(["people", "left_auto_corpus"]), pd.DataFrame)["scheme"]) == {"values"}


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
        slots.claim_concurrency_slot("gpu", dead.run_id, "embeddings")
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
    with pytest.raises(dg.Failure, match="probability"):
        frames.SHAPES["matches"].checked_rows(resolution)
