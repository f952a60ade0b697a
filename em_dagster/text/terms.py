"""Both sides' text as sparse matrices over one vocabulary. Search and evidence both start here."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.core.compiled import in_threads, parts
from em_dagster.core.matrices import column_frequencies, incidence, present, unit_rows
from em_dagster.core.strings import coded, dictionary_encoded, objects
from em_dagster.reading.entities import EntitySet
from em_dagster.text.cells import ColumnStatistics, described_cells
from em_dagster.text.tokens import FuzzyTokenIndex, build_fuzzy_index, counted, grams, kind_of, respacings, tokens

EDIT_CHARACTERS = 120  # characters of a text that edit distance reads
MAX_COLUMNS = 20  # a side's best-filled (main) columns are compared one by one; the rest only in the whole record
IdfFunction = Callable[[np.ndarray, list[sparse.csr_array]], np.ndarray]  # takes terms and each side's counts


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
    column_tokens: sparse.csr_array  # the tokens of each main column, side by side, each block a vocabulary wide
    token_variants: sparse.csr_array  # an entity's tokens, and those that it would have if spaced differently
    grams: sparse.csr_array  # unit TF-IDF of the character n-grams of the short columns

    def __len__(self) -> int:
        return int(self.words.shape[0])

    def tokens_in(self, name: str, entities: np.ndarray) -> sparse.csr_array:
        """Return the entity-by-token matrix of one main column, for these entities."""
        at, size = list(self.filled).index(name), self.words.shape[1]
        return self.column_tokens[entities][:, at * size : (at + 1) * size]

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
    """Both sides' term matrices, with their shared vocabulary and its idf."""

    left: SideTerms
    other: SideTerms | None  # None if the left records are matched with each other
    records: int  # the number of records over which idf was computed
    texts: np.ndarray  # the distinct values in normal form
    vocabulary: np.ndarray
    kinds: np.ndarray  # each token's index in KINDS
    idf: np.ndarray  # each token's inverse document frequency
    fuzzy_index: FuzzyTokenIndex
    grams: np.ndarray
    gram_idf: np.ndarray

    @property
    def right(self) -> SideTerms:
        return self.left if self.other is None else self.other

    @property
    def within(self) -> bool:
        """Whether one set of records is matched with itself, as in a dedupe job."""
        return self.other is None

    @cached_property
    def unit_words(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The left and the right entities' idf-weighted token vectors, of unit length."""
        left = unit_rows(present(self.left.words), self.idf)
        return left, left if self.within else unit_rows(present(self.right.words), self.idf)

    @cached_property
    def truncated_texts(self) -> np.ndarray:
        """The first EDIT_CHARACTERS characters of each text, which are all that edit distance reads."""
        return np.array([text[:EDIT_CHARACTERS] for text in self.texts], object)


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
    def _terms(self) -> list[pd.Index]:
        return [pd.Index(table["term"], dtype=object) for table in (self.words, self.grams)]

    def _idf(self, kind: int, terms: np.ndarray, _: object) -> np.ndarray:
        known = np.append((self.words, self.grams)[kind]["idf"].to_numpy(), inverse_frequency(1, self.records))
        return known[self._terms[kind].get_indexer(pd.Index(terms, dtype=object))].astype(np.float32)

    def terms(self, left: EntitySet, right: EntitySet | None) -> Terms:
        """Return new records' Terms with the fitted idf, for two `comparable` sides or one matched with itself."""
        sides = [(left, self.left)] + ([] if right is None else [(right, self.right)])
        cells = [described_cells(entities, entities, known) for entities, known in sides]
        sizes, filled = [len(entities) for entities, _ in sides], [known.filled for _, known in sides]
        return terms_from(cells, sizes, filled, self.records, partial(self._idf, 0), partial(self._idf, 1))


def terms_of(left: EntitySet, right: EntitySet) -> Terms:
    """Return the Terms of two sides that are matched with each other."""
    cells = [described_cells(left, right), described_cells(right, left)]
    return terms_from(cells, [len(left), len(right)], [*map(_main_columns, cells)], len(left) + len(right))


def terms_within(records: EntitySet) -> Terms:
    """Return the Terms of one set of records that is matched with itself."""
    cells = described_cells(records, records)
    return terms_from([cells], [len(records)], [_main_columns(cells)], len(records))


def terms_from(
    cells: list[pd.DataFrame],
    sizes: list[int],
    filled: list[dict[str, int]],
    records: int,
    known: IdfFunction | None = None,
    known_grams: IdfFunction | None = None,
) -> Terms:
    """Build the Terms of one or two sides from their cells. The idf is computed here, unless it is `known`."""

    def idf(_: np.ndarray, counts: list[sparse.csr_array]) -> np.ndarray:
        return inverse_frequency(sum(map(column_frequencies, counts)), records)

    coded_sides = [coded(side["text"]) for side in cells]
    codes, distinct = dictionary_encoded(np.concatenate([texts for _, texts in coded_sides]))
    text_of = [
        part[code] for part, (code, _) in zip(np.split(codes, [len(coded_sides[0][1])]), coded_sides, strict=False)
    ]
    texts = objects(distinct)
    text_words, vocabulary = counted(map(tokens, texts))
    with ThreadPoolExecutor(1) as pool:  # Arrow releases the GIL, so these overlap with the work below
        respaced, fuzzy_index = pool.submit(respacings, texts, vocabulary), pool.submit(build_fuzzy_index, vocabulary)
        entity_texts, short_tokens, by_column = zip(
            *map(partial(_entity_matrices, text_words), cells, text_of, sizes, filled), strict=True
        )
        in_short = np.any([*map(column_frequencies, short_tokens)], axis=0).tolist()
        word_grams, gram_vocabulary = counted(
            grams(word) if short else () for word, short in zip(vocabulary, in_short, strict=True)
        )
        words = [entity_text @ text_words for entity_text in entity_texts]
        gram_counts = [_grams_of(short, word_grams) for short in short_tokens]
    gram_idf = (known_grams or idf)(gram_vocabulary, gram_counts)
    sides = [
        SideTerms(
            side.drop(columns="text").assign(code=text_of[at]),
            filled[at],
            words[at].sorted_indices(),
            short_tokens[at],
            by_column[at],
            present(words[at] + entity_texts[at] @ respaced.result()).astype(np.int8),
            unit_rows(gram_counts[at], gram_idf),
        )
        for at, side in enumerate(cells)
    ]
    return Terms(
        sides[0],
        sides[1] if len(sides) > 1 else None,
        records,
        texts,
        vocabulary,
        np.array([kind_of(token) for token in vocabulary], np.int8),
        (known or idf)(vocabulary, words),
        fuzzy_index.result(),
        gram_vocabulary,
        gram_idf,
    )


def _entity_matrices(
    text_words: sparse.csr_array, cells: pd.DataFrame, text: np.ndarray, size: int, filled: dict[str, int]
) -> tuple[sparse.csr_array, sparse.csr_array, sparse.csr_array]:
    """Return three matrices by entity: its texts, the tokens of its short columns, and those of each main column."""
    entity, (column, names) = cells["entity"].to_numpy(), coded(cells["column"])

    def texts_in(rows: np.ndarray | slice) -> sparse.csr_array:
        return incidence(entity[rows], text[rows], (size, text_words.shape[0]))

    by_column = [present(texts_in((names == name)[column]) @ text_words) for name in filled]
    short = present(texts_in(cells["short"].to_numpy(bool)) @ text_words).sorted_indices()
    return texts_in(slice(None)), short, sparse.hstack(by_column or [short[:, :0]], format="csr", dtype=np.int8)


def _grams_of(entity_tokens: sparse.csr_array, word_grams: sparse.csr_array) -> sparse.csr_array:
    def of(part: slice) -> sparse.csr_array:
        return present(entity_tokens[part] @ word_grams).astype(np.int8).sorted_indices()

    return sparse.vstack(in_threads(of, parts(entity_tokens.shape[0])), format="csr")


def inverse_frequency(frequency: np.ndarray | int, records: int) -> np.ndarray:
    """Return the idf of a term that `frequency` of the `records` have."""
    # A token of one record is no rarer than a token of one pair, or typos would outweigh agreements.
    return np.log((records + 10) / np.maximum(frequency, 2)).astype(np.float32)


def _main_columns(cells: pd.DataFrame) -> dict[str, int]:
    """Return the MAX_COLUMNS best-filled columns, each with its number of compared values."""
    column, names = coded(cells["column"])
    firsts = ~cells.duplicated(["entity", "column"]).to_numpy()
    table = pd.DataFrame(
        {"entities": np.bincount(column, firsts), "values": np.bincount(column, cells["frequency"] > 0)}, names
    )
    main = table.sort_index().sort_values("entities", ascending=False, kind="stable")[:MAX_COLUMNS]
    return {name: int(count) for name, count in main["values"].sort_index().items()}
