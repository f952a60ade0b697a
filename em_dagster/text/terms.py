"""Both sides' text as sparse matrices over one vocabulary. Search and evidence both start here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from em_dagster.core.arrays import starts_of
from em_dagster.core.compiled import WHOLE, T, in_threads, parts
from em_dagster.core.matrices import column_frequencies, from_rows, normalise, present, unit_rows
from em_dagster.core.strings import arrow, column_of, dictionary_encoded, found_in, objects
from em_dagster.reading.entities import EntitySet, codes_and_texts
from em_dagster.text.cells import ColumnStatistics, described_cells
from em_dagster.text.fuzzy import FuzzyTokenIndex, build_fuzzy_index
from em_dagster.text.tokens import gram_counts, kinds_of, respacings, token_counts

EDIT_CHARACTERS = 120  # characters of a text that edit distance reads
MAX_COLUMNS = 20  # a side's best-filled (main) columns are compared one by one; the rest only in the whole record
FEW_RECORDS = 1000  # up to which threads would cost more than they save
WORDS, GRAMS = range(2)


@dataclass(frozen=True)
class Column:
    """One column of one side. Entity e's compared values are those from `starts[e]` to `starts[e + 1]`."""

    numbers: np.ndarray  # each entity's first value; NaN unless the column is a quantity
    starts: np.ndarray
    codes: np.ndarray  # each value's index in `Terms.texts`
    frequency: np.ndarray  # how often each value occurs in the whole column

    @cached_property
    def numeric(self) -> bool:
        return bool(np.isfinite(self.numbers).any())


@dataclass(frozen=True)
class SideTerms:
    """One side's cells and term matrices. Each matrix has a row for each entity."""

    cells: pd.DataFrame  # as `described_cells` gives them, with a code in place of each text
    filled: dict[str, int]  # the number of compared values in each main column
    words: sparse.csr_array  # token counts over all columns
    short_tokens: sparse.csr_array  # the tokens of the short columns
    grams: sparse.csr_array  # unit TF-IDF of the character n-grams of the short columns

    def __len__(self) -> int:
        return int(self.words.shape[0])

    def column(self, name: str) -> Column:
        if name not in self._columns:
            rows, numbers = np.flatnonzero(self.cells["column"] == name), np.full(len(self), np.nan)
            entity, number, code, frequency = (
                self.cells[field].to_numpy()[rows] for field in ("entity", "number", "code", "frequency")
            )
            numbers[entity[::-1]] = number[::-1]  # the first value is written last
            starts = np.r_[0, np.cumsum(np.bincount(entity[frequency > 0], minlength=len(self)))]
            self._columns[name] = Column(numbers, starts, code[frequency > 0], frequency[frequency > 0])
        return self._columns[name]

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return {}


@dataclass(frozen=True)
class Terms:
    """Both sides' term matrices, with their shared vocabulary and its idf.

    The fields are what search needs. What only token evidence needs is built on first use.
    """

    left: SideTerms
    other: SideTerms | None  # None if the left records are matched with each other
    records: int  # the number of records over which idf was computed
    values: pd.DataFrame  # text: the distinct values in normal form
    text_words: sparse.csr_array  # their token counts
    vocabulary: np.ndarray
    idf: np.ndarray  # each token's inverse document frequency
    grams: np.ndarray
    gram_idf: np.ndarray
    graphs: bool  # whether each side is a graph

    @property
    def right(self) -> SideTerms:
        return self.left if self.other is None else self.other

    @property
    def within(self) -> bool:
        """Whether one set of records is matched with itself, as in a dedupe job."""
        return self.other is None

    @property
    def sides(self) -> list[SideTerms]:
        """The left side and, unless it is matched with itself, the right one."""
        return [self.left] if self.other is None else [self.left, self.other]

    @cached_property
    def texts(self) -> pa.Array:
        return arrow(self.values["text"])

    def truncated_texts(self, codes: np.ndarray) -> list[str]:
        """Return the first EDIT_CHARACTERS characters of these texts, which are all that edit distance reads."""
        return objects(pc.utf8_slice_codeunits(self.texts.take(codes), 0, EDIT_CHARACTERS)).tolist()

    @cached_property
    def _tokens(self) -> pa.Array:
        return arrow(self.vocabulary)

    @cached_property
    def kinds(self) -> np.ndarray:
        """Each token's index in KINDS."""
        return kinds_of(self._tokens)

    @cached_property
    def fuzzy_index(self) -> FuzzyTokenIndex:
        return build_fuzzy_index(self._tokens)

    @cached_property
    def unit_words(self) -> list[sparse.csr_array]:
        """For each of the `sides`, its entities' idf-weighted token vectors, of unit length."""
        return [unit_rows(present(side.words), self.idf) for side in self.sides]

    @cached_property
    def token_variants(self) -> list[sparse.csr_array]:
        """For each of the `sides`, its entities' tokens, and those that they would have if spaced differently."""
        variants = self.text_words + respacings(self.texts, self._tokens)
        return [present(_by_entity(side.cells, len(side), variants)) for side in self.sides]

    @cached_property
    def column_tokens(self) -> list[sparse.csr_array]:
        """For each of the `sides`, the tokens of its main columns, side by side. Each block is a vocabulary wide."""

        def of(side: SideTerms) -> sparse.csr_array:
            (column, names), width = codes_and_texts(side.cells["column"]), len(self.idf)
            block = found_in(names, list(side.filled))[column]
            rows = np.flatnonzero(block >= 0)
            tokens = self.text_words[side.cells["code"].to_numpy()[rows]]
            columns = tokens.indices + np.repeat(block[rows] * width, np.diff(tokens.indptr))
            starts = tokens.indptr[starts_of(np.bincount(side.cells["entity"].to_numpy()[rows], minlength=len(side)))]
            found = from_rows(starts, columns, len(side.filled) * width)
            found.sum_duplicates()
            return present(found)

        return [*map(of, self.sides)]

    def derived(self, build: Callable[[Terms], T]) -> T:
        """Return what this function makes of the terms. It is called only once."""
        if build not in self._derived:
            self._derived[build] = build(self)
        return self._derived[build]

    @cached_property
    def _derived(self) -> dict[object, Any]:
        return {}

    def build_for_evidence(self) -> None:
        """Build now, and on all cores, what token evidence would build one by one on first use."""
        in_threads(partial(getattr, self), ("fuzzy_index", "token_variants", "column_tokens", "unit_words"))

    def tokens_in(self, side: int, entities: np.ndarray) -> dict[str, sparse.csr_array]:
        """Return an entity-by-token matrix for each main column of the left (0) or right (-1) side."""
        rows, width = self.column_tokens[side][entities], len(self.idf)
        return {name: rows[:, at * width : (at + 1) * width] for at, name in enumerate(self.sides[side].filled)}


@dataclass(frozen=True)
class Vocabulary:
    """The idf and column statistics of the records that a model was fitted on, for weighing later records' tokens."""

    records: int
    words: pd.DataFrame  # term and idf
    grams: pd.DataFrame
    left: ColumnStatistics
    right: ColumnStatistics

    @classmethod
    def of(cls, terms: Terms) -> Vocabulary:
        words, grams = (
            pd.DataFrame({"term": names, "idf": idf})
            for names, idf in ((terms.vocabulary, terms.idf), (terms.grams, terms.gram_idf))
        )
        left = ColumnStatistics.of(terms.left.cells, terms.texts, terms.left.filled)
        right = left if terms.within else ColumnStatistics.of(terms.right.cells, terms.texts, terms.right.filled)
        return cls(terms.records, words, grams, left, right)

    @cached_property
    def _known(self) -> list[tuple[pd.Index, np.ndarray]]:
        unseen = inverse_frequency(1, self.records)
        return [
            (pd.Index(own["term"], dtype=object), np.append(own["idf"], unseen)) for own in (self.words, self.grams)
        ]

    def idf(self, kind: int, terms: np.ndarray) -> np.ndarray:
        """Return the fitted idf of WORDS or of GRAMS."""
        known, idf = self._known[kind]
        return idf[known.get_indexer(pd.Index(terms, dtype=object))].astype(np.float32)

    def terms(self, left: EntitySet, right: EntitySet | None) -> Terms:
        """Return new records' Terms with the fitted idf, for two `comparable` sides or one matched with itself."""
        sides = [(left, left, self.left)] + ([] if right is None else [(right, right, self.right)])
        return _terms_from(sides, self)


def terms_of(left: EntitySet, right: EntitySet) -> Terms:
    """Return the Terms of two sides that are matched with each other."""
    return _terms_from([(left, right, None), (right, left, None)])


def terms_within(records: EntitySet) -> Terms:
    """Return the Terms of one set of records that is matched with itself."""
    return _terms_from([(records, records, None)])


def _terms_from(
    given: Sequence[tuple[EntitySet, EntitySet, ColumnStatistics | None]], known: Vocabulary | None = None
) -> Terms:
    """Build the Terms of one or two sides, each given as for `described_cells`. The idf is computed, unless `known`."""
    sizes = [len(entities) for entities, _, _ in given]
    records = known.records if known else sum(sizes)

    def each_side(work: Callable[[int], T]) -> list[T]:
        return in_threads(work, range(len(sizes))) if sum(sizes) > FEW_RECORDS else [*map(work, range(len(sizes)))]

    def idf(kind: int, terms: np.ndarray, counts: list[sparse.csr_array]) -> np.ndarray:
        if known:
            return known.idf(kind, terms)
        return inverse_frequency(sum(each_side(lambda at: column_frequencies(counts[at]))), records)

    cells = each_side(lambda at: described_cells(*given[at]))
    own_texts = [codes_and_texts(side.pop("text")) for side in cells]
    merged, texts = dictionary_encoded(pa.concat_arrays([own for _, own in own_texts]))
    for side, (code, _), start in zip(cells, own_texts, (0, len(own_texts[0][1])), strict=False):
        side["code"] = merged[start:][code]
    text_words, tokens = token_counts(texts)
    words, short = zip(*each_side(lambda at: _words(cells[at], sizes[at], text_words)), strict=True)
    word_grams, grams = gram_counts(pc.if_else(sum(map(column_frequencies, short)) > 0, tokens, ""))
    entity_grams = each_side(lambda at: short[at] @ word_grams)
    gram_idf, vocabulary = idf(GRAMS, grams, entity_grams), objects(tokens)

    def side_terms(at: int) -> SideTerms:
        own, statistics = entity_grams[at], given[at][2]
        for part in parts(own.nnz):
            own.data[part] = gram_idf.take(own.indices[part])
        filled = statistics.filled if statistics else _main_columns(cells[at])
        return SideTerms(cells[at], filled, words[at], short[at], normalise(own))

    left, *right = each_side(side_terms)
    graphs = all(entities.is_graph for entities, _, _ in given)
    values, word_idf = pd.DataFrame({"text": column_of(texts)}), idf(WORDS, vocabulary, list(words))
    return Terms(
        left, right[0] if right else None, records, values, text_words, vocabulary, word_idf, grams, gram_idf, graphs
    )


def _words(cells: pd.DataFrame, size: int, text_words: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return two matrices by entity: its token counts, and the tokens of its short columns."""
    short = cells["short"].to_numpy()
    words = _by_entity(cells, size, text_words)
    return words, present(words if short.all() else _by_entity(cells, size, text_words, short))


def _by_entity(
    cells: pd.DataFrame, size: int, by_text: sparse.csr_array, chosen: np.ndarray | slice = WHOLE
) -> sparse.csr_array:
    """Add up the rows of a text-by-token matrix for each entity's `chosen` cells."""
    entity, code = (cells[name].to_numpy()[chosen] for name in ("entity", "code"))
    found = from_rows(starts_of(np.bincount(entity, minlength=size)), code, by_text.shape[0]) @ by_text
    found.sort_indices()
    return found


def inverse_frequency(frequency: np.ndarray | int, records: int) -> np.ndarray:
    """Return the idf of a term that `frequency` of the `records` have."""
    # A token of one record is no rarer than a token of one pair, or typos would outweigh agreements.
    return np.log((records + 10) / np.maximum(frequency, 2)).astype(np.float32)


def _main_columns(cells: pd.DataFrame) -> dict[str, int]:
    """Return the MAX_COLUMNS best-filled columns, each with its number of compared values."""
    column, names = codes_and_texts(cells["column"])
    entities, values = (np.bincount(column, own, len(names)) for own in (cells["first"], cells["frequency"] > 0))
    main = sorted(zip(-entities, objects(names), values, strict=True))[:MAX_COLUMNS]
    return dict(sorted((name, int(count)) for filled, name, count in main if filled))
