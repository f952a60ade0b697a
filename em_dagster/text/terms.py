"""Both sides' text as sparse matrices over one vocabulary. Search and evidence both start here."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.entities import NAME, EntitySet
from em_dagster.matrices import incidence, unit_rows
from em_dagster.text.normal_forms import normal_cells
from em_dagster.text.tokens import AFFIX, EXACT, TYPO, counted, grams, kind_of, near_tokens, respacings, tokens

PROSE_TOKENS = 16  # a column whose cells average more is a description, which two sources rarely share
MAX_VALUES = 50  # of one entity in one column, so that a hub costs no more than that


@dataclass(frozen=True)
class SideTerms:
    """Each matrix has a row for each entity, but `cell_words`, which has one for each row of `cells`."""

    cells: pd.DataFrame  # entity, column, value, text, short
    cell_words: sparse.csr_array
    words: sparse.csr_array  # token counts over all columns
    offers: sparse.csr_array  # EXACT, AFFIX or TYPO for each token that can be found in the entity
    grams: sparse.csr_array  # unit TF-IDF of the character n-grams of the short columns

    def __len__(self) -> int:
        return int(self.words.shape[0])

    def tokens_where(self, chosen: pd.Series) -> sparse.csr_array:
        """Which tokens each entity has in the chosen cells."""
        rows = np.flatnonzero(chosen)
        owner = incidence(self.cells["entity"].to_numpy()[rows], rows, (len(self), len(self.cells)))
        return (owner @ self.cell_words).sign()


@dataclass(frozen=True)
class Terms:
    left: SideTerms
    right: SideTerms
    vocabulary: np.ndarray
    kinds: np.ndarray  # each token's place in KINDS
    rarity: np.ndarray  # each token's inverse document frequency


def terms_of(left: EntitySet, right: EntitySet) -> Terms:
    cells = [_cells(left, right), _cells(right, left)]
    codes, texts = pd.factorize(np.concatenate([side["text"].to_numpy(object) for side in cells]))
    vocabulary: dict[str, int] = {}
    text_words = counted(map(tokens, texts), vocabulary)
    text_offers = text_words + counted((respacings(text) & vocabulary.keys() for text in texts), vocabulary)
    typos, affixes = near_tokens(vocabulary)

    text_of = np.split(codes, [len(cells[0])])
    lengths = text_words.sum(axis=1)
    sizes = len(left), len(right)
    owners, short_owners = [], []
    for side, text, size in zip(cells, text_of, sizes, strict=True):
        side["short"] = _short(side["column"], lengths[text], left.is_graph and right.is_graph)
        entity, short = side["entity"].to_numpy(), side["short"].to_numpy()
        owners.append(incidence(entity, text, (size, len(texts))))
        short_owners.append(incidence(entity[short], text[short], (size, len(texts))))
    in_short = sparse.vstack(short_owners).sum(axis=0) > 0
    text_grams = counted((grams(text) if short else () for text, short in zip(texts, in_short, strict=True)), {})

    words = [owner @ text_words for owner in owners]
    gram_counts = [(owner @ text_grams).sign() for owner in short_owners]
    gram_rarity = _rarity(gram_counts)
    sides = []
    for at in (0, 1):
        exact = (owners[at] @ text_offers).sign()
        own = words[at].sign()
        offers = (exact * EXACT).maximum((own @ affixes).sign() * AFFIX).maximum((own @ typos).sign() * TYPO)
        offers.sum_duplicates()
        weighted = unit_rows(gram_counts[at], gram_rarity)
        sides.append(SideTerms(cells[at], text_words[text_of[at]], words[at], offers.astype(np.int8), weighted))
    kinds = np.array([kind_of(token) for token in vocabulary], np.int8)
    return Terms(sides[0], sides[1], np.array(list(vocabulary), object), kinds, _rarity(words))


def _cells(entities: EntitySet, other: EntitySet) -> pd.DataFrame:
    attributes = entities.attributes
    if len(entities.edges) and not len(other.edges) and other.attributes["column"].nunique() > 1:
        # What a graph says with an edge, a table says with the neighbour's name in a column.
        edges = entities.edges
        named = {
            "entity": edges["head"],
            "column": edges["relation"].astype(object),
            "value": entities.names[edges["tail"]],
        }
        attributes = pd.concat([attributes, pd.DataFrame(named).assign(language="")], ignore_index=True)
    # Of a value in several languages, keep those that the other side speaks, if there are any.
    spoken = attributes["language"].isin({"", *other.attributes["language"].unique()})
    attributes = attributes[spoken | ~spoken.groupby([attributes["entity"], attributes["column"]]).transform("any")]
    return normal_cells(attributes.groupby(["entity", "column"]).head(MAX_VALUES)[["entity", "column", "value"]])


def _short(columns: pd.Series, lengths: np.ndarray, by_name: bool) -> np.ndarray:
    """Which cells identify their entity: the name in a graph, and in a table all but its descriptions."""
    if by_name and (columns == NAME).any():
        return (columns == NAME).to_numpy()
    usual = pd.Series(lengths).groupby(columns.to_numpy()).transform("mean").to_numpy()
    short = usual <= PROSE_TOKENS
    # Where the short columns hold only a brand or a price, the briefest of the long ones is the title.
    if not short.all() and not (usual[short] >= 2).any():
        short |= usual == usual[~short].min()
    return short


def _rarity(counts: list[sparse.csr_array]) -> np.ndarray:
    holders = sum(np.bincount(matrix.indices, minlength=matrix.shape[1]) for matrix in counts)
    total = sum(matrix.shape[0] for matrix in counts)
    # A token of one record is no rarer than a token of one pair, or typos would outweigh agreements.
    return np.log((total + 10) / np.maximum(holders, 2)).astype(np.float32)
