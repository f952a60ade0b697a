"""Giving a frame's ids back as the frame had them, so that results can be merged with it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from em_dagster.core.strings import column_of, objects, with_objects
from em_dagster.reading.cells import column_texts
from em_dagster.reading.frames import numbered


@dataclass(frozen=True)
class FrameIds:
    """For each source, its ids in their original type, indexed by their text. None if the ids are text anyway."""

    sources: Mapping[str, pd.Series | None]

    def restored(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the table with left_id, right_id and id in their original types. Mixed types become objects."""
        table = with_objects(table)
        if all(ids is None for ids in self.sources.values()):
            return table
        columns = {}
        for name in {"left_id", "right_id", "id"} & {*table}:
            side = name.removesuffix("_id") if len(self.sources) > 1 else next(iter(self.sources))
            source = table.get(name.removesuffix("id") + "source", pd.Series(side, table.index))
            parts = [
                self._original(table[name][source == each], each) for each in source.unique() if each in self.sources
            ]
            parts = parts or [self._original(table[name], side)]
            alike = len({str(part.dtype) for part in parts}) == 1
            columns[name] = pd.concat([part if alike else part.astype(object) for part in parts]).reindex(table.index)
        return table.assign(**columns)

    def _original(self, texts: pd.Series, source: str) -> pd.Series:
        ids = self.sources.get(source)
        return texts if ids is None else ids.loc[texts].set_axis(texts.index)


def own_ids(source: object, column: str | None) -> pd.Series | None:
    """Return a DataFrame's ids indexed by their text, or None if it has no ids or they are text already."""
    if not isinstance(source, pd.DataFrame):
        return None
    wanted = (column or "id").casefold()
    named = [name for name in (*source.columns, *source.index.names) if str(name).strip().casefold() == wanted]
    if not named:
        return None
    ids = pd.Series(source[named[0]].array if named[0] in source else source.index.get_level_values(named[0]))
    texts = pd.Index(objects(column_texts(numbered(ids.to_frame()).iloc[:, 0])), dtype=object)
    ids = ids.astype(object) if ids.dtype == column_of([]).dtype else ids  # as an Arrow source's text is held
    if ids.dtype == object and texts.equals(pd.Index(ids, dtype=object)):
        return None
    return ids.set_axis(texts)[texts != ""]
