"""Looking up one record in a fitted model, with the job's own evidence and scorer, and with no source files."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.blocking.candidates import BY_KEYS
from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.blocking.lexical import BY_GRAMS, BY_WORDS
from em_dagster.blocking.search import search
from em_dagster.config.encoders import Embedding
from em_dagster.core.errors import InputError
from em_dagster.encoders.choice import open_encoder
from em_dagster.graphs.neighbours import NO_NEIGHBOURS
from em_dagster.judging.distances import by_ranking
from em_dagster.judging.hard_cases import is_hard
from em_dagster.model.parts import Compared, LazyModel
from em_dagster.model.reuse import TUNED
from em_dagster.reading.cells import flattened
from em_dagster.reading.entities import EntitySet
from em_dagster.resolving.reasons import column_reasons, field_reasons
from em_dagster.text.cells import described_cells
from em_dagster.text.tokens import grams, tokens

COLUMNS = ["row", "rank", "id", "source", "cluster_id", "weight", "probability", "match", "hard", "reason", "record"]
SHOWN = 5  # candidates for each row, by default


class Lookup:
    """Finds and scores a new record's candidates among a model's records."""

    def __init__(self, parts: LazyModel) -> None:
        self._parts, self._model, self._index = parts, parts.serving, parts.index
        self._words, self._grams = (
            pd.Index(terms, dtype=object) for terms in (self._index.words, self._index.grams["term"])
        )

    def predict(self, rows: Iterable[Mapping[str, Any]], most: int = SHOWN) -> pd.DataFrame:
        """Return the likeliest partners of each row, with rows counted from 0. A row like no record has none."""
        found = [self._ranked(self._record(row), most).assign(row=number) for number, row in enumerate(rows)]
        found = [ranked for ranked in found if len(ranked)]
        return pd.concat(found, ignore_index=True)[COLUMNS] if found else pd.DataFrame(columns=COLUMNS)

    def _ranked(self, record: EntitySet, most: int) -> pd.DataFrame:
        model, listed = self._model, self._index.records
        dense = self._dense_neighbours(record) if model.embedding and len(record.attributes) else None
        near = np.unique(np.concatenate([*self._candidates(record), dense.pairs["right"] if dense else []])).astype(int)
        near = near[listed["cluster_id"].iloc[near].notna()]  # outside the job's type, an entity has none
        if not len(near):
            return pd.DataFrame()
        others = self._parts.sides[1].take(near)
        compared = Compared(self._parts, record, others)
        pairs, base, segmenter = compared.pairs, model.scorer.base, model.segmenter
        evidence = pd.concat([compared.evidence, dense.evidence(pairs.assign(right=near)) if dense else None], axis=1)
        if "facts" in model.evidence:
            evidence = evidence.assign(**dict.fromkeys(NO_NEIGHBOURS, np.float32(0)))

        # Trees are left out: they read a pair's competitors on the other side, which one row does not have.
        weight = base.linear.log_odds(evidence.reindex(columns=model.evidence))
        probability = base.probability(pairs, weight, compared.rules.decided(pairs), model.cardinality)
        scored, best = pairs.assign(probability=probability), np.lexsort((-weight, -probability))[:most]
        if model.fields.graphs:
            reasons = column_reasons(compared.terms, model.aligned, pairs.iloc[best])
        else:
            reasons = field_reasons(compared.typed, compared.terms, pairs.iloc[best])
        return pd.DataFrame(
            {
                "rank": np.arange(1, len(best) + 1),
                **{name: listed[name].to_numpy()[near[best]] for name in ("id", "source", "cluster_id")},
                "weight": weight[best],
                "probability": probability[best],
                "match": probability[best] > model.cut,
                "hard": is_hard(segmenter, by_ranking(scored, len(segmenter.weights)), scored)[0],
                "reason": reasons.to_pylist(),
                "record": _documents(others)[best],
            }
        )

    def _record(self, row: Mapping[str, Any]) -> EntitySet:
        """Return the row as an entity. The id and ignored columns are skipped, and an unknown one is refused."""
        names, values = self._model.names, set()
        for header, value in flattened(row, "the row"):
            if value and header.casefold() not in {*names, "id"}:
                known = ", ".join(name for name, column in names.items() if column)
                raise InputError(f"The model knows no column '{header}'. It has {known}.")
            if value and names.get(header.casefold()):
                values.add((0, names[header.casefold()], value, ""))
        cells = pd.DataFrame(sorted(values), columns=["entity", "column", "value", "language"]).astype({"entity": int})
        return replace(self._blank, attributes=cells)

    @cached_property
    def _blank(self) -> EntitySet:
        empty = self._parts.sides[0].take(np.zeros(0, int))
        return replace(empty, records=pd.DataFrame({"id": [""], "wanted": True}))

    def _candidates(self, record: EntitySet) -> list[np.ndarray]:
        """Search by keys, words and n-grams. It keeps twice a batch's hits, as a batch also searches in reverse."""
        fields, index, worded = self._model.fields, self._index, self._model.fields.respelled(record)
        alone = fields.comparer(record) if self._parts.within else fields.comparer(record, self._blank)
        found = [index.by_key.nearest(fields.blocks(alone)[:1], 2 * BY_KEYS)[1]]
        cells = described_cells(worded, worded, self._model.vocabulary.left)
        texts = list(zip(cells["text"], cells["short"], strict=True))
        words = self._words.get_indexer(pd.unique(np.array([w for text, _ in texts for w in tokens(text)], object)))
        pieces = self._grams.get_indexer(
            pd.unique(np.array([g for text, short in texts if short for w in tokens(text) for g in grams(w)], object))
        )
        for own, weights, postings, k in (
            (words[words >= 0], None, index.by_word, BY_WORDS),
            (pieces[pieces >= 0], index.grams["idf"].to_numpy(), index.by_gram, BY_GRAMS),
        ):
            query = np.ones(len(own), np.float32) if weights is None else weights[own]
            found.append(search(sparse.csr_array(query[None]), postings[own], 2 * k)[1])
        return found

    @cached_property
    def _encoder(self) -> Any:
        spec, tuned = Embedding.model_validate(self._model.embedding["spec"]), Path(self._parts.folder or "", TUNED)
        return open_encoder(spec.but(encoder=str(tuned)) if self._parts.folder and tuned.is_dir() else spec)

    def _dense_neighbours(self, record: EntitySet) -> DenseNeighbours:
        (dense, indexes), order = self._parts.dense, list(self._model.embedding["order"])
        cells = [cell for cell in record.attributes[["column", "value"]].to_numpy() if cell[0] in order]
        text = " ".join(dict.fromkeys(value for _, value in sorted(cells, key=lambda cell: order.index(cell[0]))))
        return dense.of_one(self._encoder.encode([text]), indexes.right)


def _documents(entities: EntitySet) -> np.ndarray:
    records = entities.documents() if "document" in entities.records else [{"name": name} for name in entities.names]
    return np.array([json.dumps(record, ensure_ascii=False) for record in records], object)
