import os
import sqlite3
import subprocess
import sys
from html.parser import HTMLParser

import openpyxl
import pandas as pd

from em_dagster import match
from em_dagster.cli.running import run_job
from em_dagster.config.job import Job
from em_dagster.encoders.pretrained import BiEncoder
from em_dagster.storage.home import Home
from tests.worlds import EXAMPLES, SMALL_MODEL, as_labels, pairs, people, read

# Any connection fails the test, and is stopped before it is made. As sitecustomize, it watches every process.
WATCHED = """
import os, sys, traceback

def watch(event, given):
    resolving = event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
    address = given[1] if event in ("socket.connect", "socket.sendto") else resolving and given
    # Numba keeps its compiled code beside the package's bytecode.
    pickled = event == "pickle.find_class" and not any("numba" in frame.filename for frame in traceback.extract_stack())
    if isinstance(address, tuple) or pickled:
        print(event, given, *traceback.format_stack(), file=sys.stderr, flush=True)
        os._exit(3)

sys.addaudithook(watch)
"""
COMMANDS = """
import sys
from em_dagster.cli.main import main
for line in sys.argv[1:]:
    main(line.split("|"), standalone_mode=False)
"""
ODD = [
    "<img src=x onerror=alert(1)>",
    "</script><b>",
    "x'); DROP TABLE t; --",
    "[a](http://127.0.0.1:9/) **b**",
    '=HYPERLINK("http://127.0.0.1:9")',
    "@SUM(1)",
    "+1+1",
    "'=1",
    "{=1}",
    "{{ 7 * 7 }} %s :name",
    "_x0041_",
    'a,"b"\nc',
    "1e5",
    "007",
]


def test_a_default_run_and_a_lookup_stay_on_the_machine_and_load_no_pickle(tmp_path):
    assert BiEncoder(SMALL_MODEL).model  # so that it is cached
    job = f"match|{EXAMPLES}/suppliers/crm.csv|{EXAMPLES}/suppliers/invoices.json|--out|out|--name|s"
    job += f"|--encoder|{SMALL_MODEL}"
    (tmp_path / "sitecustomize.py").write_text(WATCHED)
    watched = {"HF_ENDPOINT": "http://127.0.0.1:9", "PYTHONPATH": str(tmp_path)}
    line = [sys.executable, "-c", COMMANDS, job, job, "lookup|models:/s@champion|name=Ashgrove Timber"]
    done = subprocess.run(line, cwd=tmp_path, env=os.environ | watched, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "9 matches" in done.stdout and '"V-05"' in done.stdout


def test_odd_text_stays_text_everywhere_and_ids_come_back_from_a_review(tmp_path):
    table = pd.DataFrame(people(len(ODD))).assign(id=ODD, **{ODD[0]: ODD, ODD[4]: ODD})
    table.to_parquet(tmp_path / "a.parquet")
    as_labels((key, key) for key in ODD).to_parquet(tmp_path / "labels.parquet")
    files = {"left": "a.parquet", "right": "a.parquet", "labels": "labels.parquet", "out": "out"}
    job = Job(name="odd", **files, encoder="none", joined=True, write_to={"url": "sqlite:///r.db"}).anchored(tmp_path)
    run_job(job, Home.find())

    rows = sqlite3.connect(tmp_path / "r.db").execute("SELECT * FROM odd_joined")
    assert f"left_{ODD[4]}" in [column[0] for column in rows.description] and {row[0] for row in rows} == set(ODD)
    for path in job.out.glob("*.csv"):
        assert not any(cell.startswith(tuple("=+@")) for cell in [*read(path), *read(path).to_numpy().ravel()])
    sheet = openpyxl.load_workbook(job.out / "review.xlsx").active
    assert not any(cell.data_type == "f" or cell.hyperlink for row in sheet for cell in row)
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(page := (job.out / "report.html").read_text())
    assert "img" not in tags and tags.count("script") == page.count("</script>") and "7 * 7" in page

    for labels in ("review.xlsx", "matches.csv"):
        again = match(table, table, labels=job.out / labels, encoder="none").matches
        assert pairs(again[again["decided_by"] == "label"]) == {(key, key) for key in ODD}
