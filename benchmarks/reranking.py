"""F1 of a labelled job with and without the cross-encoder as its judge.

python benchmarks/reranking.py FOLDER                  a DeepMatcher folder, scored on its test pairs
python benchmarks/reranking.py LEFT RIGHT TRUTH        JedAI files, with a fifth of the matches as labels

EPOCHS in the environment shortens the training.
"""

import os
import sys
from pathlib import Path

import pandas as pd

import em_dagster


def main(*paths: Path) -> None:
    if len(paths) == 1:
        train, valid, test = (pd.read_csv(paths[0] / f"{split}.csv", dtype=str) for split in ("train", "valid", "test"))
        ids = list(test.columns[:2])
        labels = pd.concat([test, train, valid]).drop_duplicates(ids, ignore_index=True)[
            len(test.drop_duplicates(ids)) :
        ]
        sources, settings = paths * 2, {"labels": labels, "truth": test, "cardinality": "many-to-many"}
    else:
        truth = pd.read_csv(paths[2], sep="|", dtype=str, header=0, names=["left_id", "right_id"])
        sources, settings = paths[:2], {"labels": truth.sample(frac=0.2, random_state=0), "truth": truth}
    judge = {"cross_encoder": {"fine_tune": {"epochs": int(os.environ.get("EPOCHS", 3))}}}
    plain = judged = em_dagster.match(*sources, judge=judge, **settings).metrics
    if judged["judge"]["applied"]:
        plain = em_dagster.match(*sources, **settings).metrics
    print(f"{paths[0].name}: F1 {plain['measured']['f1']:.3f} without, {judged['measured']['f1']:.3f} with")
    print(judged["judge"], f"{judged['counts']['hard_cases']} hard cases")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
