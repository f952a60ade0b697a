"""The app's pages and forms, the commands answers and audit, and the runs that follow them."""

import io
import json
import random
import re

import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from werkzeug.test import Client

from em_dagster import InputError
from em_dagster.cli.main import main
from em_dagster.cli.reviewing import open_workspace
from em_dagster.resources.registry import Registry
from em_dagster.review.app import create_app
from em_dagster.storage.home import Home
from tests.jobs import cluster_ids, run, traces
from tests.worlds import as_labels, households, look_alikes, pairs, read, two_tables, with_duplicates

PAGES = ("", "questions", "clusters", "columns", "threshold", "audit", "answers", "apply")


class App:
    def __init__(self, job):
        run(job)
        self.job, self.workspace = job, open_workspace(job.name, Home.find())
        app, self.path = create_app(self.workspace)
        self.client = Client(app)

    def get(self, page, status=200, **query):
        reply = self.client.get(f"{self.path}/{page}", query_string=query)
        assert reply.status_code == status, reply.text
        return reply.text

    def post(self, action, status=303, **form):
        reply = self.client.post(f"{self.path}/{action}", data=form)
        assert reply.status_code == status, reply.text
        return reply

    def asked(self, page="questions"):
        return re.findall(r'name="record" value="(.*?)"', self.get(page))

    def metrics(self):
        return json.loads((self.job.out / "metrics.json").read_text())


def command(*words, code=0):
    done = CliRunner().invoke(main, [*map(str, words)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output


def test_no_other_site_or_user_gets_in_and_bad_requests_change_nothing(job_on):
    app = App(job_on(sources=with_duplicates(30)))
    for page in ("/", "/answers.csv", "/static/app.js", f"{app.path[:-1]}/"):
        assert app.client.get(page).status_code == app.client.post(page).status_code == 404
    assert app.client.get(f"{app.path}/", headers={"Host": "rebound.example"}).status_code == 400
    assert "frame-ancestors 'none'" in app.client.get(f"{app.path}/").headers["Content-Security-Policy"]
    assert "no record &#39;&lt;b&gt;&#39;" in app.get("record", 400, record="<b>")
    for action, form in [
        ("answer/correction", {"record": ["1-0", "1-0"], "label": "1"}),
        ("answer/question", {"record": ["1-0"], "label": "1"}),
        ("split", {"record": ["1-0", "1-1"]}),
        ("split", {"record": ["2-0", "3-0"]}),
        ("split", {}),
        ("merge", {"record": ["1-0", "1-1"]}),
        ("threshold", {"cut": "nan"}),
        ("column", {"setting": "column name", "type": "nonsense"}),
        ("column", {"setting": "threshold", "type": "text"}),
        ("column", {"setting": "column absent", "type": "text"}),
        ("import/answers", {"file": (io.BytesIO(b"a,b\n1,2\n"), "mine.csv")}),
    ]:
        app.post(action, 400, **form)
    assert "0 answers" in app.get("answers") and not app.workspace.choices()
    assert all(app.get(page, saved=10**30, q="\\ ( \0") for page in PAGES)


def test_search_finds_a_record_by_any_words_in_any_case_or_by_its_id(job_on):
    table = with_duplicates(30)
    table.loc[0, "name"] = "Zoë O'Neill"
    app, town = App(job_on(sources=table)), table["town"][0]
    for query in (f"{town.upper()} zoe", "o'neill", "0-0", "ZOË unheardof"):
        assert re.findall(r'record\?record=(.*?)"', app.get("", q=query))[0] == "0-0"
    assert "No record has" in app.get("", q="unheardof")


def test_corrections_reshape_the_clusters_of_every_later_run_and_teach_nothing(job_on):
    app = App(job_on(sources=with_duplicates(40)))
    app.post("split", out="3-0")
    app.post("split", record=["7-0", "7-1"])
    app.post("merge", record=["2-0", "6-1"])
    app.post("answer/correction", record=["1-0", "1-1"], label="0")
    app.post("answer/correction", record=["1-0", "0-0"], label="1")
    assert "contradict" in app.post("answer/correction", 400, record=["1-1", "0-0"], label="1").text
    assert "The last run had all" not in app.get("apply")
    run(app.job)
    ids = cluster_ids(app.job)
    assert (ids == ids["3-0"]).sum() == 1 and (ids == ids["3-1"]).sum() == 3
    assert ids["7-0"] == ids["7-1"] != ids["7-2"] == ids["7-3"] and (ids == ids["2-2"]).sum() == 6
    assert "The last run had all" in app.get("apply") and not app.workspace.snapshot().run.model.serving.scorer.untaught
    assert re.search(r"(\d+) of the \1 pairs that you called different", (app.job.out / "report.html").read_text())

    app.post("split", record=["2-0", "2-1", "2-2"])  # which outranks the merge
    app.post("merge", record=["3-0", "3-1"])
    run(app.job)
    ids = cluster_ids(app.job)
    assert (ids == ids["2-2"]).sum() == 3 and (ids == ids["3-0"]).sum() == 4


def test_the_app_asks_as_the_workbook_does_learns_at_once_and_says_when_it_has_settled(job_on):
    app = App(job_on(sources=households()))
    first = [cell.value for cell in openpyxl.load_workbook(app.job.out / "review.xlsx").active[2][:2]]
    assert app.asked() == first
    app.post("answer/question", record=first, label="")
    assert app.asked() != first
    flips = []
    while "stopped changing" not in (page := app.get("questions")) and (pair := app.asked()):
        flips += map(int, re.findall(r"last run moves (\d+)", page))
        app.post("answer/question", record=pair, label=str(int(len({key.split("-")[0] for key in pair}) == 1)))
    assert "stopped changing" in page and 10 < len(flips) < 80 and flips[-1] > 60
    before = app.metrics()["counts"]["clusters"]
    run(app.job)
    assert app.metrics()["counts"]["clusters"] < before - 100


@pytest.mark.parametrize("kind", ["match", "dedupe"])
def test_a_previewed_threshold_and_a_columns_role_are_what_the_next_run_has(job_on, kind):
    left, right, _ = look_alikes(100)
    app = App(
        job_on({"cardinality": "one-to-one"}, left=left, right=right)
        if kind == "match"
        else job_on(sources=households())
    )
    cut, before = 0.02 if kind == "dedupe" else 0.9, pairs(read(app.job.out / "matches.csv"))
    preview = app.workspace.snapshot().previews.at(cut)
    assert "Would" in app.get("threshold", cut=cut)
    app.post("threshold", cut=str(cut))
    run(app.job)
    assert len(pairs(read(app.job.out / "matches.csv")) ^ before) == len(preview.gained) + len(preview.lost) > 0
    assert (app.metrics()["cut"], app.metrics()["estimated"]) == (cut, pytest.approx(preview.estimated))

    app.post("column", setting="column town", role="noise")
    run(app.job)
    assert "town" in app.metrics()["noise"] and "column town: role noise" in command("answers", "people")
    command("answers", "people", "--reset")
    run(app.job)
    assert "town" not in app.metrics()["noise"] and app.metrics()["cut"] != cut


def test_answers_are_listed_changed_exported_imported_and_erased(job_on, tmp_path, home):
    left, right, _ = look_alikes(100)
    left["id"] = left["id"].replace({"a70": "=a70", "a71": "secret71"})
    job = job_on({"cardinality": "one-to-one"}, left=left, right=right, labels=as_labels([("a80", "b80")]))
    app = App(job)
    changes = [("=a70", "b70", "different"), ("secret71", "b71", "same"), ("a80", "b80", "different")]
    assert "3 answers. Run it" in command("answers", "people", *(word for each in changes for word in ("--set", *each)))
    assert "several partners" in command("answers", "people", "--set", "secret71", "b72", "same", code=1)
    assert re.search(r"secret71 +b71 +1 .*20\d\d-", command("answers", "people"))
    run(job)
    assert not {("'=a70", "b70"), ("a80", "b80")} & pairs(read(job.out / "matches.csv"))

    command("answers", "people", "--export", saved := tmp_path / "answers.csv")
    assert "exists already" in command("answers", "people", "--export", saved, code=1)
    assert app.client.get(f"{app.path}/answers.csv").data == saved.read_bytes()
    command("answers", "people", *(word for each in changes for word in ("--set", *each[:2], "none")))
    assert "0 answers" in app.get("answers")
    app.post("import/answers", file=(io.BytesIO(saved.read_bytes()), "answers.csv"))
    assert "3 answers" in app.get("answers") and "The last run had all" in app.get("apply")

    command("erase", "people", "secret71", "--yes")
    assert not traces(home, "secret71") and "2 answers" in app.get("answers")
    command("forget", "people", "--yes")
    assert not list((home / "answers").iterdir())


def test_an_audit_reaches_the_report_and_mlflow_and_trains_nothing_until_it_ends(job_on, tmp_path):
    app = App(job_on(sources=with_duplicates(200)))
    before, wrong = read(app.job.out / "matches.csv"), app.asked("audit")
    app.post("answer/audit", record=wrong, label="0")
    command("audit", "people", "--sheet", sheet := tmp_path / "audit.xlsx", "--size", 20)
    book = openpyxl.load_workbook(sheet)
    assert [cell.value for cell in book.active[2][:3]] == [*wrong, 0]
    for row in book.active[3:21]:
        row[2].value = random.Random(row[0].row).choice([1, "yes", "Same"])
    book.save(sheet)
    assert "19 of 20 random pairs were right" in command("audit", "people", "--answers", sheet)
    assert "20 answers in the audit" in app.get("answers", audit=1)
    assert "nothing was recomputed" in run(app.job).lower() and read(app.job.out / "matches.csv").equals(before)
    assert "19 of 20 pairs were right" in (app.job.out / "report.html").read_text()
    client = Registry(Home.find()).client
    logged = client.search_runs([client.get_experiment_by_name("people").experiment_id])[0].data.metrics
    assert logged["audit.precision"] == 0.95 and logged["audit.low"] == app.metrics()["audit"]["low"] < 0.8

    app.post("audit/end")
    run(app.job)
    assert cluster_ids(app.job)[wrong].nunique() == 2 and "audit" not in app.metrics()
    assert "20 answers" in app.get("answers") and "no audit to end" in app.post("audit/end", 400).text
    assert "not the sheet" in command("audit", "people", "--answers", sheet, code=1)


def test_a_job_with_no_match_and_one_that_never_ran(job_on):
    assert "no job 'people'" in command("review", "people", code=1)
    app = App(job_on(sources=with_duplicates(1)))
    assert all(app.get(page) for page in PAGES) and app.get("record", record="0-0") and app.get("cluster", record="0-0")


def test_a_merge_can_be_reversed_a_record_moved_and_neither_touches_other_clusters(job_on):
    app = App(job_on({"precision": 0.99}, sources=with_duplicates(200)))
    before, weights = cluster_ids(app.job), read(app.job.out / "fields.csv")
    app.post("merge", record=["47-0", "51-0"])
    app.post("answer/correction", record=["47-0", "51-0"], label="0")
    app.post("split", out="31-0")
    app.post("merge", record=["31-0", "35-0"])
    app.post("merge", record=["7-0", "11-0"])
    run(app.job)
    ids = cluster_ids(app.job)
    assert set(ids.index[ids != before]) <= {"31-0", *(f"{n}-{copy}" for n in (7, 11) for copy in range(4))}
    assert ids["31-0"] == ids["35-3"] and ids["7-3"] == ids["11-3"] and read(app.job.out / "fields.csv").equals(weights)


def test_one_of_many_identical_records_leaves_alone(job_on):
    table = with_duplicates(40)
    copies = table[:1].loc[[0] * 600].assign(id=[f"g\n{at}" for at in range(600)])
    app = App(job_on(sources=pd.concat([table, copies])))
    app.post("split", out="g%0A300")
    run(app.job)
    ids = cluster_ids(app.job)
    assert (ids == ids["0-0"]).sum() == 600 and (ids == ids["g\n300"]).sum() == 1


def test_a_second_partner_is_an_exception_and_conflicts_can_be_ended_one_by_one(job_on):
    left, right, _ = two_tables(range(100), range(100))
    app = App(job_on(left=left, right=right))
    before, both = pairs(read(app.job.out / "matches.csv")), [("a1", "b1"), ("a1", "b2"), ("a3", "b3"), ("a3", "b4")]
    command("answers", "people", *(word for pair in both for word in ("--set", *pair, "same")))
    run(app.job)
    assert pairs(read(app.job.out / "matches.csv")) == before - {("a2", "b2"), ("a4", "b4")} | set(both)
    assert app.workspace.snapshot().run.model.serving.scorer.cardinality == "one-to-one"
    with pytest.raises(InputError, match="several partners"):
        run(app.job.but(cardinality="one-to-one"))
    command("answers", "people", "--set", "a1", "b2", "none", "--set", "a3", "b4", "none")
    assert "one-to-one" in run(app.job.but(cardinality="one-to-one"))


def test_an_import_reverses_nothing_unasked_and_follows_renamed_sources(job_on, tmp_path, write):
    table = with_duplicates(30)
    for name in ("crm_2027-01-01", "crm_2027-01-02", "shop"):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    write("labels.csv", "left_source,left_id,right_source,right_id\nshop,1-0,shop,1-1")
    job = job_on({"sources": ["crm_2027-01-01.csv", "shop.csv"], "labels": "labels.csv"})
    app = App(job)
    command("answers", "people", "--set", "shop:1-0", "shop:1-1", "different")
    assert "no new answer" in command("answers", "people", "--import", job.out / "review.xlsx", code=1)
    assert "no column label" in command("answers", "people", "--import", tmp_path / "labels.csv", code=1)
    app.post("answer/correction", record=["crm_2027-01-01:0-0", "shop:0-0"], label="0")
    run(job_on({"sources": ["crm_2027-01-02.csv", "shop.csv"], "labels": "labels.csv"}))
    app.post("answer/correction", record=["crm_2027-01-02:0-0", "shop:0-0"], label="1")
    assert "2 answers" in app.get("answers")
    sample = app.workspace.snapshot().answering.sample
    assert len({sample.left.ids[at].split("-")[0] for at in sample.pairs["left"][:8]}) > 4
