"""MRR among 11 on a DeepMatcher folder's test matches: the encoder as published, then fine-tuned on its labels.

python benchmarks/fine_tuning.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import em_dagster
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.pretrained import BiEncoder
from em_dagster.evaluation.protocols import among_eleven, mean_reciprocal_rank
from em_dagster.reading.labels import read_labels
from em_dagster.serialization.values import value_texts
from em_dagster.text.terms import terms_of


def main(folder: Path) -> None:
    tables = folder / "tableA.csv", folder / "tableB.csv"
    result = em_dagster.match(*tables, labels=folder / "train.csv", fine_tune=True, embed_limit=100)
    left, right = result.left, result.right
    train, valid, test = (read_labels(folder / f"{part}.csv", left, right) for part in ("train", "valid", "test"))
    pairs = among_eleven(terms_of(left, right), test.matches, pd.concat([train.matches, valid.matches, test.matches]))
    texts = [*value_texts(left)[pairs["left"]], *value_texts(right)[pairs["right"]]]
    print(result.metrics["fine_tune"], f"{len(test.matches)} test matches", sep="\n")
    for title, name in (("pretrained", result.metrics["fine_tune"]["base"]), ("used", result.metrics["encoder"])):
        a, b = np.split(cached_vectors(BiEncoder(name), texts, None), 2)
        print(f"{title}: MRR {mean_reciprocal_rank(pairs, np.einsum('ij,ij->i', a, b)):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
