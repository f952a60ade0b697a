"""Time, memory, candidate recall and F1 of the command with default settings, and of Splink in the same run.

python benchmarks/scale.py SPLINK_PYTHON [KIND:SIZE ...]        such as people:100000; with none, all of them
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import worlds

from em_dagster.evaluation.clusters import cluster_quality

ALL = [
    *(f"{kind}:{size}" for kind in ("people", "products", "graphs") for size in (10_000, 100_000, 1_000_000)),
    *(f"{kind}:100000" for kind in ("one-town", "identical", "hub")),
    "historical:50578",
]
STAGES = {  # by the start of a stage's name; the rest is the report, the model, storing, Dagster and MLflow
    "read": ("source", "left_records", "right_records", "records"),
    "fields": ("fields",),
    "block": ("candidates",),
    "encode": ("corpora", "candidate_index"),
    "score": ("scored_pairs", "segmenter"),
    "resolve": ("matches", "clusters"),
}
MEMORY_CAP = 16 * 2**30


def timed(line: list[str | Path], folder: Path) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    started = time.monotonic()
    process = subprocess.Popen(
        line,
        cwd=folder,
        env=os.environ | {"EM_DAGSTER_HOME": str(folder / "home")},
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{line} failed")
    return time.monotonic() - started, usage.ru_maxrss / 2**20


def thing(ids: pd.Series) -> np.ndarray:
    return ids.str.extract(r"(\d+)(?:-\d+)?$")[0].to_numpy(int)


def write_inputs(kind: str, size: int, folder: Path) -> tuple[list[str], int]:
    """The command's arguments and, for two sources, the number of true pairs."""
    rng = np.random.default_rng(0)
    if kind in ("graphs", "hub"):
        entities = worlds.write_graphs(size, [folder / "a.nt", folder / "b.nt"], rng, 0.5 * (kind == "hub"))
        return ["match", "a.nt", "b.nt"], entities
    if kind == "products":
        for name, rows in zip("ab", worlds.two_shops(size, rng), strict=True):
            rows.to_csv(folder / f"{name}.csv", index_label="id")
        return ["match", "a.csv", "b.csv"], size // 4
    if kind == "historical":
        path = next(Path(os.environ["EM_DAGSTER_DATA"], "splink/historical_50k").iterdir())
        rows = pd.read_parquet(path).set_index("unique_id").drop(columns="cluster").sample(frac=1, random_state=0)
    else:
        rows = worlds.with_duplicates(
            kind if kind in worlds.TABLES else "people", size, rng, 0.1 * (kind == "one-customer")
        )
    if kind == "one-town":
        rows.loc[thing(rows.index.to_series()) % 2 == 0, "town"] = "middleton"
    if kind == "identical":
        rows = pd.DataFrame(rows.iloc[0].to_dict(), [f"p0-{at}" for at in range(size)])
    rows.to_csv(folder / "rows.csv", index_label="id")
    return ["dedupe", "rows.csv"], 0


def cluster_f1(out: Path) -> float:
    found = pd.read_csv(out / "clusters.csv", dtype=str)
    return cluster_quality(pd.factorize(found["cluster_id"])[0], thing(found["id"]))["f1"]


def quality(out: Path, true_pairs: int) -> tuple[float, float]:
    """Candidate recall and F1. In one table, recall is the share of records with a duplicate among their candidates."""
    pairs = pd.read_parquet(out / "candidates.parquet", columns=["left_id", "right_id"]).astype("category")
    a, b = (thing(ids.cat.categories.to_series())[ids.cat.codes] for _, ids in pairs.items())
    if not true_pairs:
        duplicated = pd.Series(thing(pd.read_csv(out / "clusters.csv", dtype=str)["id"])).duplicated(keep=False)
        return len(pd.unique(pairs[a == b].to_numpy().ravel())) / duplicated.sum(), cluster_f1(out)
    matches = pd.read_csv(out / "matches.csv", dtype=str)
    right = (thing(matches["left_id"]) == thing(matches["right_id"])).sum()
    return (a == b).sum() / true_pairs, 2 * right / (len(matches) + true_pairs)


def measured(kind: str, size: int, folder: Path, splink: Path) -> list[str]:
    arguments, true_pairs = write_inputs(kind, size, folder)
    seconds, peak = timed([Path(sys.executable).with_name("em-dagster"), *arguments, "--out", "out"], folder)
    steps = json.loads((folder / "out/metrics.json").read_text())["seconds"]
    stages = [sum(spent for name, spent in steps.items() if name.startswith(starts)) for starts in STAGES.values()]
    row = [kind, f"{size:,}", *(f"{spent:.0f}" for spent in (*stages, seconds - sum(stages), seconds)), f"{peak:.1f}"]
    row += [f"{figure:.4f}" for figure in quality(folder / "out", true_pairs)]
    if kind not in ("people", "historical"):
        return [*row, ""]
    theirs, peak = timed([splink, Path(__file__).resolve().with_name("with_splink.py"), kind, "rows.csv", "s"], folder)
    return [*row, f"{theirs:.0f} s, {peak:.1f} GB, F1 {cluster_f1(folder / 's'):.4f}; ours {seconds / theirs:.1f}×"]


def main(splink: str, *chosen: str) -> None:
    header = ["Data", "Size", *STAGES, "rest", "Seconds", "GB", "Recall", "F1", "Splink"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for kind, size in (name.split(":") for name in chosen or ALL):
        if kind != "historical" or "EM_DAGSTER_DATA" in os.environ:
            with tempfile.TemporaryDirectory() as folder:
                print(
                    "|", " | ".join(measured(kind, int(size), Path(folder), Path(splink).absolute())), "|", flush=True
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
