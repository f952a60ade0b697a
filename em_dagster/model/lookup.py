"""Looking up records in a fitted model, with the job's own evidence and scorer, and with no source files."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.blocking.candidates import BY_KEYS
from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.blocking.lexical import BY_GRAMS, BY_WORDS
from em_dagster.blocking.search import Found, pair_indices, search, union
from em_dagster.config.encoders import Embedding
from em_dagster.core.arrays import starts_of
from em_dagster.core.compiled import parts, threads_if
from em_dagster.core.errors import InputError
from em_dagster.core.strings import column_of, dictionary_encoded, objects, texts_at
from em_dagster.encoders.choice import open_encoder
from em_dagster.graphs.conflicts import qualified
from em_dagster.graphs.neighbours import ANCHORED
from em_dagster.judging.distances import by_ranking
from em_dagster.judging.hard_cases import is_hard
from em_dagster.model.neighbours import NeighbourReader
from em_dagster.model.parts import Compared, LazyModel
from em_dagster.model.reuse import TUNED, first_equal
from em_dagster.reading.cells import flattened
from em_dagster.reading.entities import TEXTS, EntitySet, cell_frame
from em_dagster.resolving.reasons import column_reasons, field_reasons
from em_dagster.serialization.values import value_texts
from em_dagster.text.cells import described_cells
from em_dagster.text.tokens import grams, tokens

COLUMNS = ["row", "rank", "id", "source", "cluster_id", "weight", "probability", "match", "hard", "reason", "record"]
SHOWN = 5  # candidates for each row, by default
BATCH = 1000  # rows that are searched for and compared together
FEW_ROWS = 100  # up to here, starting threads takes longer than they save


class Lookup:
    """Finds and scores new records' candidates among a model's records."""

    def __init__(self, parts: LazyModel) -> None:
        self._parts, self._model, self._index = parts, parts.serving, parts.index
        self._neighbours = NeighbourReader(parts)
        self._words, self._grams = (
            pd.Index(terms, dtype=object) for terms in (self._index.words, self._index.grams["term"])
        )

    def predict(self, rows: Sequence[Mapping[str, Any]], most: int = SHOWN) -> pd.DataFrame:
        """Return the likeliest partners of each row, with rows counted from 0. A row like no record has none."""
        batches = (self._ranked(rows[part], part.start, most) for part in parts(len(rows), BATCH))
        with threads_if(len(rows) > FEW_ROWS):
            found = [ranked for ranked in batches if ranked is not None] if rows else []
        return pd.concat(found, ignore_index=True) if found else pd.DataFrame(columns=COLUMNS)

    def _ranked(self, rows: Sequence[Mapping[str, Any]], first_row: int, most: int) -> pd.DataFrame | None:
        model, listed, records = self._model, self._index.records, self._records(rows)
        dense, linked = self._dense_neighbours(records), self._neighbours(rows) if "facts" in model.evidence else None
        more = ([pair_indices(dense.pairs)] if dense else []) + ([linked.candidates()] if linked else [])
        row, record = pair_indices(union(*self._candidates(records), *more))
        wanted = self._parts.sides[1].wanted[record]
        if not wanted.any():
            return None
        row, record = row[wanted], record[wanted]
        near, other = np.unique(record, return_inverse=True)
        others = self._parts.sides[1].take(near)
        compared = Compared(self._parts, records, others, row, other)
        evidence, base, segmenter = compared.evidence, model.scorer.base, model.segmenter
        if dense:
            evidence = pd.concat([evidence, dense.evidence(pd.DataFrame({"left": row, "right": record}))], axis=1)
        if model.fields.graphs:
            evidence = pd.concat([evidence, linked.evidence(row, record) if linked else None], axis=1)
            evidence = evidence.assign(**{name: np.float32(0) for name in ANCHORED if name not in evidence})
            evidence = qualified(evidence, model.aligned, self._parts.graphs[0] if self._parts.within else None)

        # Rows do not compete for a record. So trees are left out too: they read a pair's competitors on that side.
        apart = pd.DataFrame({"left": row, "right": np.arange(len(row))})
        weight = base.linear.log_odds(evidence.reindex(columns=model.evidence))
        probability = base.probability(apart, weight, compared.rules.decided(compared.pairs), model.cardinality)
        apart["probability"] = probability
        nearest = by_ranking(apart, len(segmenter.weights))
        order, rank = np.lexsort((-weight, -probability, row)), np.arange(len(row)) - np.searchsorted(row, row)
        best = order[rank < most]
        if model.fields.graphs:
            reasons = column_reasons(compared.terms, model.aligned, compared.pairs.take(best))
        else:
            reasons = field_reasons(compared.typed, compared.terms, compared.pairs.take(best))
        return pd.DataFrame(
            {
                "row": first_row + row[best].astype(int),
                "rank": rank[rank < most] + 1,
                **{name: objects(texts_at(listed[name], record[best])) for name in listed},
                "weight": weight[best],
                "probability": probability[best],
                "match": probability[best] > model.cut,
                "hard": is_hard(segmenter, nearest, apart)[np.searchsorted(nearest.left, row[best])],
                "reason": objects(reasons),
                "record": _documents(others)[other[best]],
            }
        )

    def _records(self, rows: Sequence[Mapping[str, Any]]) -> EntitySet:
        """Return the rows as entities. The id and ignored columns are skipped, and an unknown one is refused."""
        names, values = self._model.names, set()
        for entity, row in enumerate(rows):
            for header, value in flattened(row, "the row"):
                if value and header.casefold() not in {*names, "id"}:
                    known = ", ".join(name for name, column in names.items() if column)
                    raise InputError(f"The model knows no column '{header}'. It has {known}.")
                if value and names.get(header.casefold()):
                    values.add((entity, names[header.casefold()], value, ""))
        entities, *texts = np.array(sorted(values), object).reshape(-1, 1 + len(TEXTS)).T
        cells = cell_frame(entities.astype(int), *map(dictionary_encoded, texts))
        return replace(self._blank, records=pd.DataFrame({"id": column_of([""] * len(rows))}), attributes=cells)

    @cached_property
    def _blank(self) -> EntitySet:
        return self._parts.sides[0].take(np.zeros(0, int))

    def _candidates(self, records: EntitySet) -> list[Found]:
        """Search by keys, words and n-grams. It keeps twice a run's hits, as a run also searches in reverse."""
        fields, index = self._model.fields, self._index
        found = [index.by_key.nearest(fields.blocks_of(records), 2 * BY_KEYS)]
        if not fields.uses_words:
            return found
        worded = fields.respelled(records)
        cells = described_cells(worded, worded, self._model.vocabulary.left)
        texts = zip(cells["entity"], cells["text"], cells["short"], strict=True)
        words = [(entity, word, short) for entity, text, short in texts for word in tokens(text)]
        by_entity = groupby((each for each in words if each[2]), itemgetter(0))
        pieces = [(entity, gram) for entity, own in by_entity for gram in grams(*(word for _, word, _ in own))]
        return [
            *found,
            _searched([each[:2] for each in words], self._words, None, index.by_word, 2 * BY_WORDS),
            _searched(pieces, self._grams, index.grams["idf"].to_numpy(), index.by_gram, 2 * BY_GRAMS),
        ]

    def _dense_neighbours(self, records: EntitySet) -> DenseNeighbours | None:
        """Give a row the vector of an embedded left record that it equals or, if all were embedded, a new one."""
        if not (self._model.embedding or "meaning" in self._model.evidence):
            return None
        stored = self._parts.dense
        equal = first_equal(records.digests, self._embedded_digests)
        known = stored.renumbered(equal, equal[:0])
        rows, vectors = known.embeddings.left, known.embeddings.left_vectors
        if self._model.embedding and (texts := self._texts(records, equal < 0)):
            rows, vectors = np.r_[rows, list(texts)], np.r_[vectors, self._encoder.encode([*texts.values()])]
        if not len(rows) or not len(stored.embeddings.right):
            return None
        return stored.of_queries(rows, vectors, self._vector_index).in_keeping_with(known)

    def _texts(self, records: EntitySet, wanted: np.ndarray) -> dict[int, str]:
        """Return the text of each wanted row that has any, as the scheme `values` writes it."""
        texts = value_texts(records, self._model.embedding["order"])
        return {row: text for row, text in enumerate(texts) if text and wanted[row]}

    @cached_property
    def _embedded_digests(self) -> np.ndarray:
        return self._parts.part("run/left").digests[self._parts.dense.embeddings.left]

    @cached_property
    def _vector_index(self) -> Any:
        return self._parts.dense.right_index()

    @cached_property
    def _encoder(self) -> Any:
        spec, tuned = Embedding.model_validate(self._model.embedding["spec"]), Path(self._parts.folder or "", TUNED)
        return open_encoder(spec.but(encoder=str(tuned)) if self._parts.folder and tuned.is_dir() else spec)


def _searched(
    held: Sequence[tuple[int, str]], terms: pd.Index, weights: np.ndarray | None, postings: sparse.csr_array, k: int
) -> Found:
    """Search the postings for the terms that each row has. Only those terms' lists are read."""
    distinct = list(dict.fromkeys(held))
    row, term = np.array([row for row, _ in distinct], int), terms.get_indexer([term for _, term in distinct])
    row, term = row[term >= 0], term[term >= 0]
    (place, used), starts = pd.factorize(term), starts_of(np.bincount(row))
    values = np.ones(len(term), np.float32) if weights is None else weights[term]
    return search(sparse.csr_array((values, place, starts), shape=(len(starts) - 1, len(used))), postings[used], k)


def _documents(entities: EntitySet) -> np.ndarray:
    records = entities.documents() if "document" in entities.records else [{"name": name} for name in entities.names]
    return np.array([json.dumps(record, ensure_ascii=False) for record in records], object)
