"""A first run, a second with 1% more rows, and lookups, on made-up people with default settings.

python benchmarks/nightly.py match|dedupe [RECORDS [ENCODER]]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from worlds import people, retyped

from em_dagster import Linker
from em_dagster.resources.registry import Registry
from em_dagster.storage.home import Home

LOOKUPS = 500


def run(folder: Path, kind: str, arguments: list[str]) -> tuple[float, pd.Series]:
    line = [Path(sys.executable).with_name("em-dagster"), kind, *arguments, "--out", "out", "--name", "people"]
    started = time.monotonic()
    subprocess.run(["env", "EM_DAGSTER_HOME=home", *line], cwd=folder, check=True)
    seconds = time.monotonic() - started
    print(f"{seconds:.1f} s", json.loads((folder / "out/metrics.json").read_text())["seconds"])
    return seconds, pd.read_csv(folder / "out/clusters.csv", dtype=str).set_index("id")["cluster_id"]


def main(folder: Path, kind: str, size: int, encoder: str) -> None:
    rng, extra = np.random.default_rng(0), size // 100
    everyone = people(size, rng)
    right = everyone[: size // 2].rename(index="r{}".format)
    left = retyped(everyone.sample(size // 2 + extra, random_state=0), rng).rename(index="l{}".format)
    right.to_csv(folder / "right.csv", index_label="id")
    files = ["left.csv", "right.csv"] if kind == "match" else ["left.csv"]
    timed = []
    for rows in (left[:-extra], left):
        (rows if kind == "match" else pd.concat([right, rows])).to_csv(folder / "left.csv", index_label="id")
        timed.append(run(folder, kind, [*files, "--encoder", encoder]))
    (first, before), (second, after) = timed
    joined = after[before.index].isin(after[left.index[-extra:]])
    untouched = before.index[~before.isin(before[joined])]
    print(f"The second run took {second / first:.2f} of the first's time.")
    print(f"{(after[untouched] != before[untouched]).sum()} of {len(untouched):,} untouched records changed their id.")

    matches = pd.read_csv(folder / "out/matches.csv", dtype=str)
    a, b = np.sort(matches[["left_id", "right_id"]].to_numpy(), axis=1).T
    right_ones = sum(x[1:] == y[1:] for x, y in zip(a, b, strict=True))
    print(f"F1 {2 * right_ones / (len(a) + left.index.str[1:].isin(right.index.str[1:]).sum()):.4f}")
    lookup, records = Linker.load(Path(Registry(Home(folder / "home")).champion("people"))), pd.concat([left, right])
    times, agreed = [], 0
    for at in rng.choice(len(a), LOOKUPS, replace=False):
        row, started = records.loc[a[at]].to_dict(), time.perf_counter()
        found = lookup.predict([row])
        times.append(1000 * (time.perf_counter() - started))
        agreed += b[at] in set(found["id"][found["match"].astype(bool)])
    print(f"Lookups: median {np.median(times):.0f} ms, 95% within {np.percentile(times, 95):.0f} ms.")
    print(f"They found {agreed} of {LOOKUPS} of the batch's matches.")
    started = time.perf_counter()
    lookup.predict(records[:LOOKUPS])
    print(f"{LOOKUPS} rows in one call: {1000 * (time.perf_counter() - started):.0f} ms.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 100_000, (sys.argv[3:] or ["auto"])[0])
