"""What 100 labels gain on the other records: the review list's first 100, against 100 drawn at random.

python benchmarks/review.py LEFT RIGHT TRUTH [ENCODER]        JedAI files; the answers come from the truth
"""

import sys

import pandas as pd

import em_dagster

ANSWERS = 100
IDS = ["left_id", "right_id"]


def main(left: str, right: str, truth_file: str, encoder: str = "auto") -> None:
    truth = pd.read_csv(truth_file, sep="|", dtype=str, header=0, names=IDS)
    first = em_dagster.match(left, right, encoder=encoder)
    best = first.candidates.query("rank == 1")[IDS]
    asked = {
        "review": pd.DataFrame([card["ids"] for card in first.review.doubtful[:ANSWERS]]).assign(reviewed=1),
        "random best candidates": best.sample(ANSWERS, random_state=0),
        "random true pairs": truth.sample(ANSWERS, random_state=0),
    }
    for name, pairs in asked.items():
        labels = pairs.merge(truth.assign(label=1), how="left").fillna({"label": 0})
        later = em_dagster.match(left, right, labels=labels, encoder=encoder)
        before, after = (f1_elsewhere(result.matches, truth, labels) for result in (first, later))
        print(f"{name}: {labels['label'].sum():.0f} matches, F1 {before:.4f} to {after:.4f} ({after - before:+.4f})")


def f1_elsewhere(matches: pd.DataFrame, truth: pd.DataFrame, labels: pd.DataFrame) -> float:
    found, true = (pairs[~pairs[IDS].isin(labels[IDS].to_dict("list")).any(axis=1)] for pairs in (matches, truth))
    return 2 * len(found.merge(true)) / (len(found) + len(true))


if __name__ == "__main__":
    main(*sys.argv[1:])
