"""One side's entities as text, by the job's scheme."""

from __future__ import annotations

import pandas as pd

from em_dagster.entities import EntitySet
from em_dagster.job import Walks
from em_dagster.serialization.plain import plain_texts
from em_dagster.serialization.walks import walk_texts


def serialize(entities: EntitySet, scheme: str, walks: Walks) -> pd.DataFrame:
    """id and text, a row for each entity."""
    texts = walk_texts(entities, walks) if scheme == "walks" else plain_texts(entities)
    return pd.DataFrame({"id": entities.ids, "text": texts}, dtype=object)
