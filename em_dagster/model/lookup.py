"""One record against a registered model, with the job's own evidence and scorer, and with no source files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster import formats
from em_dagster.adjudication.distances import by_ranking
from em_dagster.adjudication.hard_cases import is_hard
from em_dagster.candidates.dense import Meanings, build_indexes, search_indexes
from em_dagster.candidates.lexical import BY_GRAMS, BY_WORDS
from em_dagster.candidates.search import search
from em_dagster.encoders.choice import open_encoder
from em_dagster.encoders.embeddings import Embeddings
from em_dagster.errors import InputError
from em_dagster.model.contents import Serving
from em_dagster.model.reuse import TUNED
from em_dagster.options import Embedding
from em_dagster.reading.cells import flattened
from em_dagster.resolution.reasons import reasons
from em_dagster.scoring.neighbours import NO_NEIGHBOURS
from em_dagster.scoring.rounds import text_evidence
from em_dagster.scoring.rules import barred
from em_dagster.text.cells import MAX_VALUES, VALUES_COMPARED, quantities
from em_dagster.text.normal_forms import readings
from em_dagster.text.terms import Terms, inverse_frequency, terms_from
from em_dagster.text.tokens import grams, tokens

COLUMNS = ["row", "rank", "id", "source", "cluster_id", "probability", "match", "hard", "reason", "record"]
SHOWN = 5  # candidates for each row, by default


class Lookup:
    def __init__(self, folder: Path) -> None:
        self._folder, self._model = folder, formats.load(Serving, folder / "serving")
        index = self._model.index
        self._words, self._grams = (pd.Index(table["term"]) for table in (index.words, index.grams))
        self._kinds = {column: (short, numeric) for column, short, numeric in index.columns.to_numpy()}
        self._holders = {(column, index.texts[code]): count for column, code, count in index.common.to_numpy()}
        self._cells = {name: values.to_numpy() for name, values in index.cells.items()}
        self._starts = np.searchsorted(self._cells["entity"], np.arange(len(index.records) + 1))

    def predict(self, rows: Iterable[Mapping[str, Any]], most: int = SHOWN) -> pd.DataFrame:
        """The likeliest partners of each row, which is counted from 0. A row like no record has none."""
        found = [self._ranked(row, most).assign(row=number) for number, row in enumerate(rows)]
        found = [ranked for ranked in found if len(ranked)]
        return pd.concat(found, ignore_index=True)[COLUMNS] if found else pd.DataFrame(columns=COLUMNS)

    def _ranked(self, row: Mapping[str, Any], most: int) -> pd.DataFrame:
        model, index, values = self._model, self._model.index, self._values(row)
        cells = self._described(values)
        meanings = self._meanings(values) if model.embedding and len(cells) else None
        near = np.unique(np.concatenate([*self._searched(cells), meanings.pairs["right"] if meanings else []])).astype(
            int
        )
        near = near[index.records["cluster_id"].iloc[near].notna()]  # outside the job's type, an entity has none
        if not len(near):
            return pd.DataFrame()
        terms, pairs = self._terms(cells, near), pd.DataFrame({"left": 0, "right": np.arange(len(near))})
        parts = (
            text_evidence(terms, pairs, model.aligned),
            meanings.evidence(pairs.assign(right=near)) if meanings else None,
        )
        evidence = pd.concat(parts, axis=1)
        if "facts" in model.evidence:
            evidence = evidence.assign(**dict.fromkeys(NO_NEIGHBOURS, np.float32(0)))
        evidence, base = evidence.reindex(columns=model.evidence), model.scorer.base

        told = np.where(barred([tuple(rule) for rule in model.rules], terms, pairs), 0, np.nan)
        # Trees are left out: they read a pair's rivals on the other side, which one row does not have.
        probability = base.probability(pairs, base.linear.log_odds(evidence), told, model.cardinality)
        scored, segmenter = pairs.assign(probability=probability), model.segmenter
        best = np.argsort(-probability, kind="stable")[:most]
        records = index.records.iloc[near[best]]
        return pd.DataFrame(
            {
                "rank": np.arange(1, len(best) + 1),
                **{name: records[name].to_numpy() for name in ("id", "source", "cluster_id")},
                "probability": probability[best],
                "match": probability[best] > model.cut,
                "hard": is_hard(segmenter, by_ranking(scored, len(segmenter.weights)), scored)[0],
                "reason": reasons(terms, model.aligned, pairs.iloc[best]),
                "record": records["document"].to_numpy(),
            }
        )

    def _values(self, row: Mapping[str, Any]) -> list[tuple[str, str]]:
        """Column and value. The id and the ignored columns are passed over, and any other unknown one is a typo."""
        names, values = self._model.index.names, []
        for header, value in flattened(row, "the row"):
            if value and header.casefold() not in {*names, "id"}:
                known = ", ".join(name for name, column in names.items() if column)
                raise InputError(f"The model knows no column '{header}'. It has {known}.")
            if value and names.get(header.casefold()):
                values.append((names[header.casefold()], value))
        return sorted(set(values))

    def _described(self, values: list[tuple[str, str]]) -> pd.DataFrame:
        rows = []
        for column in dict(values):
            own = readings(column, np.array([value for name, value in values if name == column][:MAX_VALUES], object))
            short, numeric = self._kinds[column]
            for place, text in enumerate(dict.fromkeys(filter(None, own.T.ravel()))):
                holders = self._holders.get((column, text), 1) * (place < VALUES_COMPARED)
                rows.append(
                    (0, column, text, short, quantities(np.array([text], object))[0] if numeric else np.nan, holders)
                )
        return pd.DataFrame(rows, columns=["entity", "column", "text", "short", "number", "holders"])

    def _searched(self, cells: pd.DataFrame) -> list[np.ndarray]:
        index, texts = self._model.index, list(zip(cells["text"], cells["short"], strict=True))
        words = self._words.get_indexer(pd.unique(np.array([w for text, _ in texts for w in tokens(text)], object)))
        pieces = self._grams.get_indexer(
            pd.unique(np.array([g for text, short in texts if short for w in tokens(text) for g in grams(w)], object))
        )
        found = []
        for own, weights, postings, k in (
            (words[words >= 0], None, index.by_word, BY_WORDS),
            (pieces[pieces >= 0], index.grams["rarity"].to_numpy(), index.by_gram, BY_GRAMS),
        ):
            query = np.ones(len(own), np.float32) if weights is None else weights[own]
            # Twice the batch's number, which also has the pairs that were found from the other side.
            found.append(search(sparse.csr_array(query[None]), postings[own], 2 * k)[1])
        return found

    def _terms(self, cells: pd.DataFrame, near: np.ndarray) -> Terms:
        index, counts = self._model.index, self._starts[near + 1] - self._starts[near]
        rows = np.concatenate([np.arange(self._starts[at], self._starts[at + 1]) for at in near.tolist()])
        theirs = pd.DataFrame(
            {name: values[rows] for name, values in self._cells.items()}
            | {"entity": np.repeat(np.arange(len(near)), counts), "text": index.texts[self._cells["code"][rows]]}
        )

        def rarity(known: pd.Index, table: pd.DataFrame) -> Callable[[np.ndarray, object], np.ndarray]:
            def of(terms: np.ndarray, _: object) -> np.ndarray:
                at = known.get_indexer(pd.Index(terms, dtype=object))
                return np.where(at >= 0, table["rarity"].to_numpy()[at], inverse_frequency(1, index.size))

            return of

        known = rarity(self._words, index.words), rarity(self._grams, index.grams)
        return terms_from([cells, theirs], [1, len(near)], index.filled, index.size, *known)

    @cached_property
    def _dense(self) -> tuple[Any, Meanings, Any]:
        spec, tuned = Embedding.model_validate(self._model.embedding["spec"]), self._folder / TUNED
        embeddings = formats.load(Embeddings, self._folder / "embeddings")
        indexes = build_indexes(embeddings)
        encoder = open_encoder(spec.but(encoder=str(tuned)) if tuned.is_dir() else spec)
        return encoder, search_indexes(embeddings, indexes), indexes.right

    def _meanings(self, values: list[tuple[str, str]]) -> Meanings:
        encoder, meanings, index = self._dense
        order = list(self._model.embedding["order"])
        text = " ".join(dict.fromkeys(value for _, value in sorted(values, key=lambda cell: order.index(cell[0]))))
        return meanings.of_one(encoder.encode([text]), index)
