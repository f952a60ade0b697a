"""The segmenter and the judges in a dedupe job."""

import json
import re

import yaml

from em_dagster import dedupe
from em_dagster.cli.running import dry_run, run_job
from em_dagster.config.job import load_job
from em_dagster.storage.home import Home
from tests.chat_server import completion, serving
from tests.worlds import f1, groups, read, with_duplicates

PEOPLE = with_duplicates(300)[["id", "name", "town"]]
TRUTH = groups(PEOPLE.assign(cluster_id=PEOPLE["id"].str.split("-").str[0]))
PERSON = {(row.name, row.town): row.id.split("-")[0] for row in PEOPLE.itertuples()}


def knowing(body):
    prompt = body["messages"][-1]["content"]
    subject, *options = (json.loads(record) for record in re.findall(r"\{.*\}", prompt))
    subject, *options = (PERSON.get((own.get("name", ""), own.get("town", ""))) for own in (subject, *options))
    return completion("ABCDEFGHIJK"[[*options, subject].index(subject)])


def test_a_judge_mends_clusters_on_a_reused_model_and_leaving_it_out_undoes_that(write, tmp_path):
    PEOPLE.to_csv(tmp_path / "people.csv", index=False)

    def job(**more):
        return load_job(write("job.yaml", yaml.safe_dump({"sources": ["people.csv"], "out": "out", "cut": 0.9} | more)))

    def clusters(job):
        run_job(job, Home.find())
        return groups(read(job.out / "clusters.csv"))

    before = clusters(job())
    with serving(knowing) as server:
        judged = job(judge={"endpoint": server.url, "model": "scripted"})
        assert "hard cases. Nothing was sent" in dry_run(judged, Home.find()) and not server.seen
        assert f1(clusters(judged), TRUTH) > f1(before, TRUTH) + 0.02
    assert "judge" in set(read(judged.out / "matches.csv")["decided_by"])
    assert json.loads((judged.out / "metrics.json").read_text())["model"]["reused"]
    assert clusters(job()) == before


def test_a_judge_that_guesses_changes_no_cluster():
    with serving(lambda _: completion("A")) as server:
        result = dedupe(PEOPLE, judge={"endpoint": server.url, "model": "scripted"})
    assert server.seen and groups(result.clusters) == groups(dedupe(PEOPLE).clusters)


def test_a_cross_encoder_is_tuned_on_the_duplicates_and_passes_its_trial(monkeypatch):
    monkeypatch.setattr("em_dagster.stages.tuning.MOST_VALIDATED", 10)
    result = dedupe(PEOPLE, judge={"cross_encoder": {"fine_tune": {"epochs": 1, "pairs": 10}}, "options": 2})
    assert result.metrics["judge"]["applied"] and f1(groups(result.clusters), TRUTH) > 0.9
