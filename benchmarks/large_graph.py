"""Time and memory to read and serialize a made-up graph of four million facts, with one hub of 100,000."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from em_dagster.config.encoders import Walks
from em_dagster.config.matching import Reading
from em_dagster.reading.sources import read_source
from em_dagster.serialization.corpus import serialize

ENTITIES, FACTS, HUB_FACTS = 500_000, 4_000_000, 100_000
BASE = "http://graph.example/"


def write_graph(path: Path) -> None:
    rng = np.random.default_rng(0)
    heads, tails = rng.integers(ENTITIES, size=FACTS), (ENTITIES * rng.random(FACTS) ** 3).astype(int)
    heads[:HUB_FACTS] = 1
    with path.open("w") as file:
        for entity in range(ENTITIES):
            file.write(f'<{BASE}{entity}> <http://www.w3.org/2000/01/rdf-schema#label> "Entity number {entity}" .\n')
        for head, relation, tail in zip(heads, rng.integers(300, size=FACTS), tails, strict=True):
            file.write(f"<{BASE}{head}> <{BASE}relation{relation}> <{BASE}{tail}> .\n")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.nt")
        write_graph(path)
        started = time.monotonic()
        graph = read_source(path, "left", Reading())
    read = time.monotonic()
    corpus = serialize(graph, "walks", Walks())
    print(f"{len(graph.edges):,} facts read in {read - started:.0f} s")
    print(f"{len(corpus):,} entities serialized as walks in {time.monotonic() - read:.0f} s")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    main()
