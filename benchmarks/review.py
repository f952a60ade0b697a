"""How long the review app takes to open, and to give each page, on made-up data.

python benchmarks/review.py KIND:SIZE ...        such as people:100000
"""

import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from inputs import thing, write_inputs
from scale import timed
from werkzeug.test import Client

from em_dagster.cli.reviewing import open_workspace
from em_dagster.review.app import create_app
from em_dagster.storage.home import Home

ANSWERS, REPEATS = 30, 5


def seconds(action: Callable[[int], object], repeats: int = REPEATS) -> str:
    """The first time, and the median of the later ones."""
    times = []
    for at in range(repeats):
        started = time.perf_counter()
        action(at)
        times.append(time.perf_counter() - started)
    return f"{times[0]:.1f}" + (f", {np.median(times[1:]):.2f}" if repeats > 1 else "")


def measured(kind: str, size: int, folder: Path) -> dict[str, str]:
    arguments = write_inputs(kind, size, folder)[0]
    timed([Path(sys.executable).with_name("em-dagster"), *arguments, "--out", "out", "--name", "timed"], folder)
    os.environ["EM_DAGSTER_HOME"] = str(folder / "home")
    workspace = open_workspace("timed", Home.find())
    app, path = create_app(workspace)
    client, shown = Client(app), {}

    def get(page: str, /, **query: object) -> str:
        reply = client.get(f"{path}/{page}", query_string=query)
        assert reply.status_code == 200
        shown[page] = re.findall(r'name="record" value="(.*?)"', reply.text)
        return reply.text

    def answer(page: str, kind: str) -> None:
        label = int(len(set(thing(pd.Series(shown[page])))) == 1)
        client.post(f"{path}/answer/{kind}", data={"record": shown[page], "label": label})
        get(page)

    found = {"Opening": seconds(lambda _: get(""), 1)}
    records = workspace.snapshot().run.records(np.arange(REPEATS))
    return found | {
        "Search": seconds(lambda at: get("", q=" ".join([*records[at].values.values()][:2]))),
        "A record": seconds(lambda at: get("record", record=records[at].key)),
        "Clusters": seconds(lambda at: get("clusters", page=at + 1)),
        "A threshold": seconds(lambda at: get("threshold", cut=0.5 + at / 20)),
        "An answer": seconds(lambda at: answer("questions", "question") if at else get("questions"), ANSWERS),
        "An audited pair": seconds(lambda at: answer("audit", "audit") if at else get("audit")),
    }


if __name__ == "__main__":
    for at, (kind, size) in enumerate(name.split(":") for name in sys.argv[1:]):
        with tempfile.TemporaryDirectory() as name:
            row = {"Data": kind, "Size": f"{int(size):,}"} | measured(kind, int(size), Path(name))
        print(
            f"| {' | '.join(row)} |\n{'|---' * len(row)}|\n" * (not at) + f"| {' | '.join(row.values())} |", flush=True
        )
