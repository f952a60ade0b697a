"""Choosing the serialization scheme for `scheme: auto`."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from em_dagster.config.encoders import Embedding, Walks
from em_dagster.encoders.cache import cosines
from em_dagster.encoders.choice import open_encoder
from em_dagster.encoders.examples import with_texts
from em_dagster.encoders.validation import mean_reciprocal_rank
from em_dagster.evaluation.protocols import with_hard_negatives
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.serialization.corpus import WRITERS, serialize
from em_dagster.text.terms import Terms

DEFAULT = "values"
FEWEST, MOST = 10, 50  # held-out matches: fewer cannot tell the schemes apart, and each costs some 100 texts


def compare_schemes(
    left: EntitySet, right: EntitySet, terms: Terms, labels: Labels, walks: Walks, spec: Embedding, cache: Path | None
) -> pd.DataFrame:
    """Return each scheme's MRR on held-out labels, best first. The default wins ties, and is alone without labels."""
    held_out = labels.matches[labels.matches["held_out"]].head(MOST)
    if len(held_out) < FEWEST or spec.encoder == "none":
        return pd.DataFrame({"scheme": [DEFAULT], "mrr": [np.nan]})
    pairs = with_hard_negatives(terms, held_out, labels.matches)
    default = [serialize(side, DEFAULT, walks) for side in (left, right)]
    encoder = open_encoder(spec, *default)
    rows = []
    for scheme in (DEFAULT, *WRITERS, "walks"):
        corpora = default if scheme == DEFAULT else [serialize(side, scheme, walks) for side in (left, right)]
        rows.append((scheme, mean_reciprocal_rank(pairs, cosines(encoder, with_texts(pairs, *corpora), cache))))
    table = pd.DataFrame(rows, columns=["scheme", "mrr"])
    return table.sort_values("mrr", ascending=False, kind="stable", ignore_index=True)
