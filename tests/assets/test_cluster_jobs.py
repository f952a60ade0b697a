"""What holds of a cluster's jobs with no server running."""

import dagster as dg
import pytest

from em_dagster import InputError
from em_dagster.assets.definitions import definitions_for
from em_dagster.config.job import Job
from em_dagster.definitions import defs
from em_dagster.resources.coordinator import SameRelease
from em_dagster.resources.instance import instance_folder
from em_dagster.storage.home import Home

CLUSTER = {"broker": "redis://127.0.0.1:9", "instance": "postgresql://me@127.0.0.1:9/db", "artifacts": "s3://a/b"}


def job_with(cluster=None, **settings):
    job = {"name": "people", "left": "a.csv", "right": "b.csv", "out": "out", "tracking_uri": "http://127.0.0.1:9"}
    return Job.checked(job | {"cluster": CLUSTER | (cluster or {})} | settings, "job.yaml")


def queues(job):
    assets = [each for each in definitions_for(job, Home.find()).assets if isinstance(each, dg.AssetsDefinition)]
    assert not any(asset.op.pool for asset in assets)
    return {asset.key.path[1]: asset.op.tags["dagster-celery/queue"] for asset in assets}


def test_steps_go_to_the_gpu_queue_or_stay_with_the_users_files_and_keys():
    found = queues(job_with({"shards": 2}))
    on_gpu = {name for name, queue in found.items() if queue == "gpu"}
    assert on_gpu == {"corpora", "embeddings_1", "embeddings_2", "candidate_index"}
    assert set(queues(job_with(encoder="none")).values()) == {"cpu", "coordinator-people"}
    judge = {"endpoint": "http://127.0.0.1:9/v1", "model": "any"}
    found = queues(job_with(left_vectors="v.npz", right_vectors="v.npz", judge=judge, joined=True))
    assert {found[name] for name in ("candidate_index", "verdicts", "left_originals")} == {"coordinator-people"}


@pytest.mark.parametrize(
    ("cluster", "settings", "words"),
    [
        ({"broker": "redis://:hunter2@host"}, {}, "password_variable"),
        ({"broker": "amqp://host"}, {}, "redis://host"),
        ({"instance": "postgresql://me:hunter2@host/db"}, {}, "password_variable"),
        ({"instance": "sqlite:///x.db"}, {}, "postgresql://me@host"),
        ({"artifacts": "s3://key:hunter2@bucket"}, {}, "no key"),
        ({"artifacts": "folder"}, {}, "s3://bucket/path"),
        ({"shard": 2}, {}, "did you mean 'shards'"),
        ({}, {"tracking_uri": None}, "needs tracking_uri"),
    ],
)
def test_bad_settings_are_refused(cluster, settings, words):
    with pytest.raises(InputError, match=words) as refusal:
        job_with(cluster, **settings)
    assert "hunter2" not in str(refusal.value)


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setattr("em_dagster.config.cluster.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install .*cluster"):
        definitions_for(job_with(), Home.find())


def test_a_worker_of_another_release_refuses_the_step():
    with pytest.raises(InputError, match="another release"):
        SameRelease(release="older").create_resource(dg.build_init_resource_context())


def test_each_instance_shows_and_schedules_only_its_own_jobs(monkeypatch):
    home, job = Home.find(), job_with()
    for each in (job, job.but(name="here", cluster=None)):
        (home.folder("jobs") / f"{each.name}.yaml").write_text(each.as_yaml())
    assert [each.name for each in defs().jobs] == ["here"]
    monkeypatch.setenv("DAGSTER_HOME", str(instance_folder(home, job.cluster)))
    dg.Definitions.validate_loadable(loaded := defs())
    assert [each.name for each in loaded.jobs] == ["people"]
