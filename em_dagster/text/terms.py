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
from em_dagster.core.strings import coded, numbered_texts, objects
from em_dagster.reading.entities import EntitySet
from em_dagster.text.cells import ColumnStatistics, described_cells
from em_dagster.text.tokens import FuzzyTokenIndex, counted, grams, kind_of, near_tokens, respacings, tokens

EDIT_CHARACTERS = 120
MAX_COLUMNS = 20  # on each side that get evidence of their own; the rest count in the whole record
IdfFunction = Callable[[np.ndarray, list[sparse.csr_array]], np.ndarray]  # from terms, and each side's counts of them


@dataclass(frozen=True)
class Column:
    """One column of one side. Entity e's compared values are those from `starts[e]` to `starts[e + 1]`."""

    numbers: np.ndarray  # of each entity; NaN unless the column is a quantity
    starts: np.ndarray
    codes: np.ndarray  # each value's place in `Terms.texts`
    frequency: np.ndarray  # of each value in the whole column

    @cached_property
    def numeric(self) -> bool:
        return bool(np.isfinite(self.numbers).any())


@dataclass(frozen=True)
class SideTerms:
    """Each matrix has a row for each entity."""

    cells: pd.DataFrame  # as `described_cells` gives them, with a code in place of each text
    filled: dict[str, int]  # the compared values of each of the main columns
    words: sparse.csr_array  # token counts over all columns
    short_tokens: sparse.csr_array  # those of the short columns
    column_tokens: sparse.csr_array  # the whole vocabulary once for each of the main columns
    token_variants: sparse.csr_array  # the tokens that it has, however it is spaced
    grams: sparse.csr_array  # unit TF-IDF of the character n-grams of the short columns

    def __len__(self) -> int:
        return int(self.words.shape[0])

    def tokens_in(self, name: str, entities: np.ndarray) -> sparse.csr_array:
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
    left: SideTerms
    other: SideTerms | None  # None if the left records are matched with each other
    records: int  # among which the rarities were counted
    texts: np.ndarray  # the distinct values in normal form
    vocabulary: np.ndarray
    kinds: np.ndarray  # each token's place in KINDS
    idf: np.ndarray  # each token's inverse document frequency
    fuzzy_index: FuzzyTokenIndex
    grams: np.ndarray
    gram_idf: np.ndarray

    @property
    def right(self) -> SideTerms:
        return self.left if self.other is None else self.other

    @property
    def within(self) -> bool:
        return self.other is None

    @cached_property
    def unit_words(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        left = unit_rows(present(self.left.words), self.idf)
        return left, left if self.within else unit_rows(present(self.right.words), self.idf)

    @cached_property
    def openings(self) -> np.ndarray:
        """Of each text, as much as edit distance reads."""
        return np.array([text[:EDIT_CHARACTERS] for text in self.texts], object)


@dataclass(frozen=True)
class Vocabulary:
    """The statistics of the records that a model was fitted on, by which any later record's tokens are weighed."""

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
        """Of two sides that are `comparable` already, or of one that is matched with itself."""
        sides = [(left, self.left)] + ([] if right is None else [(right, self.right)])
        cells = [described_cells(own, own, known) for own, known in sides]
        sizes, filled = [len(own) for own, _ in sides], [known.filled for _, known in sides]
        return terms_from(cells, sizes, filled, self.records, partial(self._idf, 0), partial(self._idf, 1))


def terms_of(left: EntitySet, right: EntitySet) -> Terms:
    cells = [described_cells(left, right), described_cells(right, left)]
    return terms_from(cells, [len(left), len(right)], [*map(_filled, cells)], len(left) + len(right))


def terms_within(records: EntitySet) -> Terms:
    """Of records that are matched with each other, and so are both sides."""
    cells = described_cells(records, records)
    return terms_from([cells], [len(records)], [_filled(cells)], len(records))


def terms_from(
    cells: list[pd.DataFrame],
    sizes: list[int],
    filled: list[dict[str, int]],
    records: int,
    known: IdfFunction | None = None,
    known_grams: IdfFunction | None = None,
) -> Terms:
    """Of one side or two. Rarities are counted here, unless they are known from a larger whole."""

    def idf(_: np.ndarray, counts: list[sparse.csr_array]) -> np.ndarray:
        return inverse_frequency(sum(map(column_frequencies, counts)), records)

    own = [coded(side["text"]) for side in cells]
    codes, distinct = numbered_texts(np.concatenate([texts for _, texts in own]))
    text_of = [part[code] for part, (code, _) in zip(np.split(codes, [len(own[0][1])]), own, strict=False)]
    texts = objects(distinct)
    text_words, vocabulary = counted(map(tokens, texts))
    with ThreadPoolExecutor(1) as beside:  # Arrow leaves the interpreter to the work below
        respaced, fuzzy_index = beside.submit(respacings, texts, vocabulary), beside.submit(near_tokens, vocabulary)
        owners, shorts, by_column = zip(
            *map(partial(_holdings, text_words), cells, text_of, sizes, filled), strict=True
        )
        in_short = np.any([*map(column_frequencies, shorts)], axis=0).tolist()
        word_grams, pieces = counted(
            grams(word) if short else () for word, short in zip(vocabulary, in_short, strict=True)
        )
        words = [owner @ text_words for owner in owners]
        gram_counts = [_grams_of(short, word_grams) for short in shorts]
    gram_idf = (known_grams or idf)(pieces, gram_counts)
    sides = [
        SideTerms(
            side.drop(columns="text").assign(code=text_of[at]),
            filled[at],
            words[at].sorted_indices(),
            shorts[at],
            by_column[at],
            present(words[at] + owners[at] @ respaced.result()).astype(np.int8),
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
        pieces,
        gram_idf,
    )


def _holdings(
    text_words: sparse.csr_array, cells: pd.DataFrame, text: np.ndarray, size: int, filled: dict[str, int]
) -> tuple[sparse.csr_array, sparse.csr_array, sparse.csr_array]:
    """Each entity's texts, the tokens of its short columns, and those of each main column."""
    entity, (column, names) = cells["entity"].to_numpy(), coded(cells["column"])

    def owned(rows: np.ndarray | slice) -> sparse.csr_array:
        return incidence(entity[rows], text[rows], (size, text_words.shape[0]))

    by_column = [present(owned((names == name)[column]) @ text_words) for name in filled]
    short = present(owned(cells["short"].to_numpy(bool)) @ text_words).sorted_indices()
    return owned(slice(None)), short, sparse.hstack(by_column or [short[:, :0]], format="csr", dtype=np.int8)


def _grams_of(held: sparse.csr_array, word_grams: sparse.csr_array) -> sparse.csr_array:
    def of(part: slice) -> sparse.csr_array:
        return present(held[part] @ word_grams).astype(np.int8).sorted_indices()

    return sparse.vstack(in_threads(of, parts(held.shape[0])), format="csr")


def inverse_frequency(frequency: np.ndarray | int, records: int) -> np.ndarray:
    # A token of one record is no rarer than a token of one pair, or typos would outweigh agreements.
    return np.log((records + 10) / np.maximum(frequency, 2)).astype(np.float32)


def _filled(cells: pd.DataFrame) -> dict[str, int]:
    column, names = coded(cells["column"])
    firsts = ~cells.duplicated(["entity", "column"]).to_numpy()
    table = pd.DataFrame(
        {"entities": np.bincount(column, firsts), "values": np.bincount(column, cells["frequency"] > 0)}, names
    )
    main = table.sort_index().sort_values("entities", ascending=False, kind="stable")[:MAX_COLUMNS]
    return {name: int(count) for name, count in main["values"].sort_index().items()}
