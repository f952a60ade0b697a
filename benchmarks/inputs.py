"""Writing a benchmark's input files, and scoring the outputs of a run on them."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import worlds

from em_dagster.evaluation.clusters import cluster_quality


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


def f1(out: Path, true_pairs: int) -> float:
    """The F1 of a match job's matches or, with no count of `true_pairs`, of the pairs that the clusters imply."""
    if not true_pairs:
        found = pd.read_csv(out / "clusters.csv", dtype=str)
        return cluster_quality(pd.factorize(found["cluster_id"])[0], thing(found["id"]))["f1"]
    matches = pd.read_csv(out / "matches.csv", dtype=str)
    return 2 * (thing(matches["left_id"]) == thing(matches["right_id"])).sum() / (len(matches) + true_pairs)
