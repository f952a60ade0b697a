"""The figures of the serialization studies: how well a model ranks a corpus, and how fast it embeds one."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.encoders.cross import CrossEncoder
from em_dagster.encoders.validation import ranks_in_pool, reciprocal_ranks
from em_dagster.evaluation.ranking import HITS
from em_dagster.studies.corpora import sampled
from em_dagster.studies.figures import figures, mean_of
from em_dagster.studies.profile import Model

TIMED = 100  # entities for each kind of text in Figure 2


def among_eleven_cell(
    model: Model, scheme: str, row: str, corpus: pd.DataFrame, tuned: Checkpoint | None = None
) -> pd.DataFrame:
    """Return the MRR of each test match among its ten non-matches."""
    test = sampled(corpus, model.sample, "test")
    scores = model.opened(tuned.folder if tuned else "", scheme).scores(test)
    return mean_of(row, "MRR", reciprocal_ranks(test, scores))


def pool_cell(model: Model, rows: dict[str, bool], corpus: pd.DataFrame, tuned: Checkpoint) -> pd.DataFrame:
    """Return Hits@k and MRR against all the test targets. A row marked true counts only pairs whose names differ."""
    test, encoder = sampled(corpus, model.sample, "test"), model.opened(tuned.folder)
    assert not isinstance(encoder, CrossEncoder), "a pool is searched by vectors"
    a, b = np.split(cached_vectors(encoder, [*test["a"], *test["b"]], None), 2)
    ranks, found = ranks_in_pool(test, a, b), []
    for row, differing in rows.items():
        if len(own := ranks[~test["same_name"].to_numpy()] if differing else ranks):
            measures = {f"Hits@{k}": own <= k for k in HITS} | {"MRR": 1 / own}
            found += [mean_of(row, *each, "names differ" if differing else "test") for each in measures.items()]
    return pd.concat(found, ignore_index=True)


def timing_cell(model: Model, rows: Sequence[str], corpora: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return the time to embed an entity of each corpus. They are timed together, so that they can be compared."""
    encoder, found = model.opened(), []
    assert not isinstance(encoder, CrossEncoder), "only encoders embed"
    cached_vectors(encoder, ["warm-up"], None)
    for row, corpus in zip(rows, corpora, strict=True):
        texts = list(sampled(corpus, model.sample, "test")["b"].unique()[:TIMED])
        started = time.perf_counter()
        cached_vectors(encoder, texts, None)
        found.append((row, "ms an entity", 1000 * (time.perf_counter() - started) / len(texts), len(texts)))
    return figures(found)
