import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from em_dagster import InputError
from em_dagster.config.job import Job
from em_dagster.config.matching import FieldSetting, Threshold
from em_dagster.config.settings import Settings
from em_dagster.stages.records import pooled_records, read_records
from em_dagster.storage.answers import PAIR, AnswerStore
from em_dagster.storage.choices import choose, with_choices
from em_dagster.storage.home import Home


@pytest.fixture
def store(tmp_path):
    return AnswerStore(tmp_path / "job.sqlite")


def row(a, b, label, kind="question", sources=("s", "s"), lone=True):
    return pd.DataFrame([(sources[0], a, sources[1], b)], columns=PAIR).assign(label=label, kind=kind, lone=lone)


def labels(store, audit=False):
    return store.answers(audit)[["left_id", "right_id", "label"]].to_numpy().tolist()


def test_the_last_answer_counts_and_undoing_it_brings_back_the_one_before(store):
    assert not labels(store) and not store.path.exists()
    batches = [store.add(row("1", "007", label), len) for label in (1, 0, None)]
    store.add(row("1", "007", 1, "audit"), len)
    for expected in ([], [["1", "007", 0]], [["1", "007", 1]]):
        assert labels(store) == expected
        store.undo(batches.pop(), len)
    assert labels(store, audit=True) == [["1", "007", 1]] and store.path.stat().st_mode & 0o077 == 0


def test_writers_at_once_lose_nothing(store):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda at: store.add(row(str(at), "x", 1), len), range(60)))
    assert len(labels(store)) == 60


def test_a_change_that_is_refused_leaves_nothing(store):
    def refuse(answers):
        raise InputError(f"{len(answers)} answers")

    store.add(row("1", "2", 1), len)
    with pytest.raises(InputError, match="2 answers"):
        store.add(row("2", "3", 1), refuse)
    assert labels(store) == [["1", "2", 1]]


def test_a_newer_or_damaged_store_is_named_and_left_alone(store):
    store.add(row("1", "2", 1), len)
    sqlite3.connect(store.path).execute("PRAGMA user_version = 2").connection.close()
    with pytest.raises(InputError, match="newer release"):
        store.answers()
    store.path.write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match="damaged"):
        store.answers()
    assert store.path.read_bytes().startswith(b"not a database")


@pytest.mark.parametrize(
    ("stored", "lone", "today", "used"),
    [
        (("crm", "crm"), True, ["clients"], 1),
        (("crm", "crm"), True, ["crm", "shop"], 1),
        (("crm_2027-01-01", "shop"), False, ["crm_2027-01-02", "shop"], 1),
        (("crm", "shop"), False, ["crm"], 0),
        (("shop", "shop"), False, ["crm"], 0),
    ],
)
def test_answers_follow_a_renamed_source_and_never_pass_to_another(store, stored, lone, today, used):
    store.add(row("1", "2", 1, sources=stored, lone=lone), len)
    table = read_records(Settings(), "left", pd.DataFrame({"id": ["1", "2"], "name": ["Wren", "Tamar"]}))
    found = pooled_records(Settings(), dict.fromkeys(today, table), None, store.answers()).labels
    assert (len(found.pairs), len(found.unknown)) == (used, 1 - used)


def test_a_choice_holds_until_the_job_changes_that_setting():
    job, home = Job(name="j", sources="a.csv", out="o", precision=0.9, fields={"Ref": "text"}), Home.find()
    choose(job, home, "threshold", Threshold(cut=0.7))
    choose(job, home, "column ref", FieldSetting(role="noise"))
    chosen = with_choices(job, home)
    assert (chosen.cut, chosen.precision, chosen.fields) == (0.7, None, {"ref": FieldSetting(role="noise")})
    assert with_choices(chosen, home) == chosen
    assert with_choices(job.but(precision=0.95), home).threshold == Threshold(precision=0.95)
    choose(job, home, "threshold", None)
    assert with_choices(job, home).threshold == job.threshold
