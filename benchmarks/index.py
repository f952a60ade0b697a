"""The HNSW index against exact search, on made-up products in two shops, embedded by the default encoder.

python benchmarks/index.py [RECORDS]    on the indexed side; more than 50,000
"""

import sys
import time

import faiss
import numpy as np
from worlds import two_shops

from em_dagster.blocking.dense import BY_EMBEDDING, build_indexes
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.encoders.pretrained import BiEncoder

MODEL, QUERIES = "sentence-transformers/all-MiniLM-L6-v2", 2000


def main(count: int) -> None:
    rng, encoder = np.random.default_rng(0), BiEncoder(MODEL)
    left, right = two_shops(2 * count, rng)
    asked, held = (
        cached_vectors(encoder, list(rows.fillna("").astype(str).agg(" ".join, axis=1)), None)
        for rows in (left.sample(QUERIES, random_state=0), right)
    )
    started = time.monotonic()
    indexes = build_indexes(Embeddings(MODEL, "values", False, np.arange(QUERIES), np.arange(len(held)), asked, held))
    print(f"{type(indexes.right).__name__} of {len(held):,} vectors, built in {time.monotonic() - started:.0f} s")

    queries = indexes.left.reconstruct_n()
    exact = faiss.knn(queries, indexes.right.reconstruct_n(), BY_EMBEDDING, faiss.METRIC_INNER_PRODUCT)[0]
    found = indexes.right.search(queries, BY_EMBEDDING)[0]
    for top in (1, BY_EMBEDDING):  # by cosine, so that a tie counts
        print(f"recall of the top {top}: {(found[:, :top] >= exact[:, [top - 1]] - 1e-5).mean():.4f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 60_000)
