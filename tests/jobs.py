"""Running the job of the fixture `job_on`, and what it leaves."""

from pathlib import Path

import pyarrow.parquet as pq

from em_dagster.cli.running import run_job
from em_dagster.resources.registry import Registry
from em_dagster.storage.home import Home
from tests.worlds import read, two_tables

LEFT, RIGHT, TRUTH = two_tables(range(100), range(10, 110))
A20 = LEFT[LEFT["id"] == "a20"]  # whose partner is b10


def run(job, **once):
    return run_job(job, Home.find(), **once)


def cluster_ids(job):
    return read(job.out / "clusters.csv").set_index("id")["cluster_id"]


def champion():
    return Path(Registry(Home.find()).champion("people"))


def traces(home, text):
    """The files that hold the text, also in a compressed column."""

    def content(path):
        table = path.suffix in (".parquet", ".strings")
        return str(pq.read_table(path).to_pydict()).encode() if table else path.read_bytes()

    return [path for path in home.rglob("*") if path.is_file() and text.encode() in content(path)]
