"""Both sides' text as sparse matrices over one vocabulary. Search and evidence both start here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.entities import EntitySet
from em_dagster.matrices import incidence, unit_rows
from em_dagster.text.cells import described_cells
from em_dagster.text.tokens import AFFIX, EXACT, TYPO, counted, grams, kind_of, near_tokens, respacings, spelled, tokens

MAX_COLUMNS = 20  # on each side that get evidence of their own; the rest count in the whole record
Rarity = Callable[[Sequence[str], list[sparse.csr_array]], np.ndarray]  # from terms, and each side's counts of them


@dataclass(frozen=True)
class Column:
    """One column of one side. Entity e's compared values are those from `starts[e]` to `starts[e + 1]`."""

    tokens: sparse.csr_array  # entity by token
    numbers: np.ndarray  # of each entity; NaN unless the column is a quantity
    starts: np.ndarray
    codes: np.ndarray  # each value's place in `Terms.texts`
    holders: np.ndarray  # of each value in the whole column


@dataclass(frozen=True)
class SideTerms:
    """Each matrix has a row for each entity, but `cell_words`, which has one for each row of `cells`."""

    cells: pd.DataFrame  # as `described_cells` gives them, with the code of each text
    filled: dict[str, int]  # the compared values of each of the main columns
    cell_words: sparse.csr_array
    words: sparse.csr_array  # token counts over all columns
    offers: sparse.csr_array  # EXACT, AFFIX or TYPO for each token that can be found in the entity
    grams: sparse.csr_array  # unit TF-IDF of the character n-grams of the short columns

    def __len__(self) -> int:
        return int(self.words.shape[0])

    @cached_property
    def short_tokens(self) -> sparse.csr_array:
        return self._tokens_in(np.flatnonzero(self._arrays["short"]))

    def column(self, name: str) -> Column:
        if name not in self._columns:
            cells, numbers = self._arrays, np.full(len(self), np.nan)
            rows = np.flatnonzero(cells["column"] == name)
            numbers[cells["entity"][rows[::-1]]] = cells["number"][rows[::-1]]  # the first value is written last
            kept = rows[cells["holders"][rows] > 0]
            starts = np.searchsorted(cells["entity"][kept], np.arange(len(self) + 1))
            self._columns[name] = Column(
                self._tokens_in(rows), numbers, starts, cells["code"][kept], cells["holders"][kept]
            )
        return self._columns[name]

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return {}

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: values.to_numpy() for name, values in self.cells.items()}

    def _tokens_in(self, rows: np.ndarray) -> sparse.csr_array:
        return (incidence(self._arrays["entity"][rows], rows, (len(self), len(self.cells))) @ self.cell_words).sign()


@dataclass(frozen=True)
class Terms:
    left: SideTerms
    other: SideTerms | None  # None if the left records are matched with each other
    records: int  # among which the rarities were counted
    texts: np.ndarray  # the distinct values in normal form
    vocabulary: np.ndarray
    kinds: np.ndarray  # each token's place in KINDS
    rarity: np.ndarray  # each token's inverse document frequency
    grams: np.ndarray
    gram_rarity: np.ndarray

    @property
    def right(self) -> SideTerms:
        return self.left if self.other is None else self.other

    @property
    def within(self) -> bool:
        return self.other is None

    @cached_property
    def unit_words(self) -> list[sparse.csr_array]:
        return [unit_rows(side.words.sign(), self.rarity) for side in (self.left, self.right)]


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
    known: Rarity | None = None,
    known_grams: Rarity | None = None,
) -> Terms:
    """Of one side or two. Rarities are counted here, unless they are known from a larger whole."""

    def rarity(_: Sequence[str], counts: list[sparse.csr_array]) -> np.ndarray:
        return inverse_frequency(sum(np.bincount(m.indices, minlength=m.shape[1]) for m in counts), records)

    codes, texts = pd.factorize(np.concatenate([side["text"].to_numpy(object) for side in cells]))
    vocabulary: dict[str, int] = {}
    text_words = counted(map(tokens, texts), vocabulary)
    text_offers = text_words + counted((respacings(text) & vocabulary.keys() for text in texts), vocabulary)
    typos, affixes = near_tokens(vocabulary)

    text_of = np.split(codes, [len(cells[0])])[: len(cells)]
    owners, short_owners = [], []
    for side, text, size in zip(cells, text_of, sizes, strict=True):
        entity, short = side["entity"].to_numpy(), side["short"].to_numpy()
        owners.append(incidence(entity, text, (size, len(texts))))
        short_owners.append(incidence(entity[short], text[short], (size, len(texts))))
    in_short = np.bincount(np.concatenate([owner.indices for owner in short_owners]), minlength=len(texts)) > 0
    spellings: dict[str, int] = {}
    pieces: dict[str, int] = {}
    text_grams = counted((spelled(t) if short else () for t, short in zip(texts, in_short, strict=True)), spellings)
    text_grams = (text_grams @ counted(map(grams, spellings), pieces)).sorted_indices()

    words = [owner @ text_words for owner in owners]
    gram_counts = [(owner @ text_grams).sign() for owner in short_owners]
    gram_rarity = (known_grams or rarity)(list(pieces), gram_counts)
    sides = []
    for at, side in enumerate(cells):
        exact, own = (owners[at] @ text_offers).sign(), words[at].sign()
        offers = (exact * EXACT).maximum((own @ affixes).sign() * AFFIX).maximum((own @ typos).sign() * TYPO)
        offers.sum_duplicates()
        matrices = text_words[text_of[at]], words[at], offers.astype(np.int8), unit_rows(gram_counts[at], gram_rarity)
        sides.append(SideTerms(side.assign(code=text_of[at]), filled[at], *matrices))
    return Terms(
        sides[0],
        sides[1] if len(sides) > 1 else None,
        records,
        texts,
        np.array(list(vocabulary), object),
        np.array([kind_of(token) for token in vocabulary], np.int8),
        (known or rarity)(list(vocabulary), words),
        np.array(list(pieces), object),
        gram_rarity,
    )


def inverse_frequency(holders: np.ndarray | int, records: int) -> np.ndarray:
    # A token of one record is no rarer than a token of one pair, or typos would outweigh agreements.
    return np.log((records + 10) / np.maximum(holders, 2)).astype(np.float32)


def _filled(cells: pd.DataFrame) -> dict[str, int]:
    main = cells.groupby("column")["entity"].nunique().sort_values(ascending=False, kind="stable").index[:MAX_COLUMNS]
    counts = (cells["holders"] > 0).groupby(cells["column"]).sum()
    return {name: int(counts[name]) for name in sorted(main)}
