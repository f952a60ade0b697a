"""Texts a second on the CPU: em-dagster's encoding against sentence-transformers' defaults, on the same model.

python benchmarks/encoding.py MODEL FILE [TEXTS]    MODEL may be auto, and FILE any source that em-dagster reads
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

from em_dagster.config.encoders import Walks
from em_dagster.config.matching import Reading
from em_dagster.config.settings import Settings
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.choice import open_encoder
from em_dagster.encoders.devices import DEVICE_VARIABLE
from em_dagster.reading.sources import read_source
from em_dagster.serialization.corpus import serialize


def main(model: str, source: str, count: str = "1500") -> None:
    os.environ[DEVICE_VARIABLE] = "cpu"
    corpus = serialize(read_source(Path(source), "left", Reading()), "values", Walks())
    texts = list(corpus["text"].unique()[: int(count)])
    ours = open_encoder(Settings(encoder=model).embedding, corpus, corpus)
    theirs = SentenceTransformer(ours.name, device="cpu")
    rates, vectors = [], []
    for encode in (lambda some: cached_vectors(ours, some, None), lambda some: theirs.encode(some)):
        encode(texts[:20])
        started = time.perf_counter()
        vectors.append(encode(texts))
        rates.append(len(texts) / (time.perf_counter() - started))
    cosines = np.einsum("ij,ij->i", *vectors) / np.linalg.norm(vectors[1], axis=1)
    print(f"{rates[0]:.0f} against {rates[1]:.0f}: {rates[0] / rates[1]:.1f}×")
    print(f"cosine: median {np.median(cosines):.4f}, least {cosines.min():.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
