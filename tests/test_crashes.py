"""Whatever happens to a run, the last good outputs and the cluster ids stay, and the next run ends as it would have."""

import json
import shutil
import signal

import pandas as pd
import pytest

from em_dagster.assets.definitions import job_assets
from em_dagster.config.job import Job
from em_dagster.resolving.clusters import read_ledger
from em_dagster.resources.instance import open_instance
from em_dagster.storage.home import Home
from tests import crashes
from tests.crashes import MESSAGE, exit_code, started
from tests.worlds import as_labels, read, two_tables

pytestmark = pytest.mark.crashes
LEFT, RIGHT, TRUTH = two_tables(range(60), range(10, 70))
FLAGS = ("--labels", "labels.csv", "--encoder", "none")
MATCH = ("match", "a.csv", "b.csv", "--name", "people", "--out", "out", *FLAGS)
TABLES = ("matches.csv", "clusters.csv")


def with_rows(folder, count):
    folder.mkdir(exist_ok=True)
    for name, table in (("a", LEFT[:count]), ("b", RIGHT), ("labels", as_labels(sorted(TRUTH)[:5]))):
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def tables(out):
    return [(out / name).read_bytes() for name in TABLES]


def left_records(folder):
    """As every output and the cluster ids have them. They must all be of one run."""
    out, ledger = folder / "out", read_ledger(folder / "home/ids/people.parquet")
    pd.testing.assert_frame_equal(ledger.drop(columns="present").astype(object), read(out / "clusters.csv"))
    counts = json.loads((out / "metrics.json").read_text())["counts"]
    assert len(read(out / "matches.csv")) == counts["matches"] and len(ledger) == counts["left"] + counts["right"]
    assert len(pd.read_parquet(out / "candidates.parquet")) == counts["candidates"]
    assert f"between {counts['left']} left" in (out / "report.html").read_text()
    return counts["left"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The outputs of a first run with 50 rows, and of a second with 60."""
    folder, found = tmp_path_factory.mktemp("undisturbed"), {}
    for count in (50, 60):
        assert exit_code(started(with_rows(folder, count), *MATCH)) == 0
        found[count] = tables(folder / "out")
    return found


@pytest.fixture
def second_day(tmp_path):
    assert exit_code(started(with_rows(tmp_path, 50), *MATCH)) == 0
    return with_rows(tmp_path, 60)


def test_a_kill_at_each_stage(second_day, undisturbed, tmp_path):
    job = Job(name="people", left="a.csv", right="b.csv", labels="labels.csv", out="out", encoder="none")
    stages = job_assets(job, Home(tmp_path / "unused"), {}).names - {"right_records", "report", "model"}
    faults = [(crashes.kill_while_storing, stage) for stage in sorted(stages)]
    for fault in [*faults, (crashes.kill_at, "writing")]:
        shutil.rmtree(second_day / "home/artifacts/people" / fault[1], ignore_errors=True)
        assert exit_code(started(second_day, *MATCH, fault=fault)) == -signal.SIGKILL, fault
        assert left_records(second_day) == 50 and tables(second_day / "out") == undisturbed[50]

    for fault in ((crashes.kill_at, "promoting"), (crashes.kill_while_storing, "model")):
        assert exit_code(started(second_day, *MATCH, fault=fault)) == -signal.SIGKILL, fault
        assert left_records(second_day) == 60

    assert exit_code(started(second_day, *MATCH)) == 0
    assert left_records(second_day) == 60 and tables(second_day / "out") == undisturbed[60]
    assert not list((second_day / "out").glob("*/"))
    assert exit_code(started(second_day, "prune", "--days", "0")) == 0
    assert not list((second_day / "home/artifacts").rglob("*.arrow"))
    assert exit_code(started(second_day, "lookup", "models:/people@champion", f"name={LEFT['name'][59]}")) == 0


@pytest.mark.parametrize("name", ["matches.csv", "people.parquet"])
def test_a_kill_among_the_last_renames_changes_no_id_and_the_next_run_mends_the_outputs(second_day, undisturbed, name):
    ids = (ledger := second_day / "home/ids/people.parquet").read_bytes()
    assert exit_code(started(second_day, *MATCH, fault=(crashes.kill_before_replacing, name))) == -signal.SIGKILL
    assert ledger.read_bytes() == ids
    assert all(each in runs for each, *runs in zip(tables(second_day / "out"), *undisturbed.values(), strict=True))
    assert exit_code(started(second_day, *MATCH)) == 0
    assert left_records(second_day) == 60 and tables(second_day / "out") == undisturbed[60]


@pytest.mark.parametrize("table", [2, 12, 25, 45])
def test_a_kill_while_the_home_is_being_made(tmp_path, undisturbed, table):
    assert exit_code(started(with_rows(tmp_path, 50), *MATCH, fault=(crashes.kill_at_table, table))) == -signal.SIGKILL
    assert exit_code(started(tmp_path, *MATCH)) == 0
    assert tables(tmp_path / "out") == undisturbed[50]


def test_a_kill_on_the_gpu_slot_does_not_block_the_next_job(tmp_path):
    with_rows(tmp_path, 50)
    with_encoder, fault = (*MATCH, "--encoder", "auto"), (crashes.kill_while_storing, "corpora")
    for _ in range(2):  # the second gets as far only if it gets the slot
        assert exit_code(started(tmp_path, *with_encoder, fault=fault)) == -signal.SIGKILL
    assert exit_code(started(tmp_path, *MATCH, "--name", "other")) == 0
    with open_instance(Home(tmp_path / "home")) as instance:
        assert instance.event_log_storage.get_concurrency_info("gpu").active_slot_count == 0


def test_a_full_disk(second_day, undisturbed):
    for size in (0, 3000, 40_000, 200_000, 600_000):
        assert exit_code(started(second_day, *MATCH, fault=(crashes.no_file_over, size))) in (0, MESSAGE), size
        assert tables(second_day / "out") == undisturbed[left_records(second_day)]
        assert size > 3000 or left_records(second_day) == 50
    assert exit_code(started(second_day, *MATCH)) == 0
    assert tables(second_day / "out") == undisturbed[60]


def test_two_jobs_at_once_in_a_new_home_and_one_of_them_twice(tmp_path, undisturbed):
    with_rows(tmp_path, 50)
    other = (*MATCH, "--name", "other", "--out", "other")
    runs = [started(tmp_path, *arguments) for arguments in (MATCH, MATCH, other)]
    assert [*map(exit_code, runs)] == [0, 0, 0]
    assert tables(tmp_path / "out") == tables(tmp_path / "other") == undisturbed[50]
    assert left_records(tmp_path) == 50
