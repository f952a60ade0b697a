"""One line for each match that says what agrees and what does not."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.candidates.search import ends
from em_dagster.entities import EntitySet
from em_dagster.matrices import row_of_entry, strongest, weighted
from em_dagster.reading.graphs import local_name
from em_dagster.scoring.columns import compared
from em_dagster.scoring.neighbours import adjacency
from em_dagster.scoring.rounds import confident
from em_dagster.serialization.values import joined
from em_dagster.text.terms import Terms
from em_dagster.text.tokens import EXACT

SIMILAR = 0.6  # edit similarity from which two values are called similar
LISTED = 3  # shared tokens or neighbours that a reason names
MAX_CHARACTERS = 400


def reasons(
    left: EntitySet, right: EntitySet, terms: Terms, columns: pd.DataFrame, chosen: pd.DataFrame, scored: pd.DataFrame
) -> np.ndarray:
    a, b = ends(chosen)
    names = np.array([local_name(name) for name in columns["left"]], object)
    spelling = np.array(
        [compared(terms, x, y, a, b)[0] for x, y in zip(columns["left"], columns["right"], strict=True)]
    )
    spelling = spelling.reshape(len(columns), len(chosen)).T
    shared = terms.left.words[a].sign().multiply(terms.right.offers[b] == EXACT)
    tokens = _named(weighted(shared.tocsr(), terms.rarity), terms.vocabulary)
    neighbours = (
        _agreeing_neighbours(left, right, chosen, scored) if len(left.edges) and len(right.edges) else [""] * len(a)
    )

    lines = []
    for labelled, likeness, words, around in zip(chosen["told"] == 1, spelling, tokens, neighbours, strict=True):
        same, similar = (
            dict.fromkeys(names[likeness == 1]),
            dict.fromkeys(names[(likeness >= SIMILAR) & (likeness < 1)]),
        )
        different = [name for name in dict.fromkeys(names[likeness < SIMILAR]) if name not in same | similar]
        parts = [
            "labelled a match" if labelled else "",
            _listed("same", list(same)),
            _listed("similar", [name for name in similar if name not in same]),
            f"both have {words}" if words and not (same and len(same) == len(names)) else "",
            around,
            _listed("other wording in" if words else "different", different),
        ]
        line = "; ".join(filter(None, parts)) or "closest in spelling and meaning"
        lines.append(" ".join(line.split())[:MAX_CHARACTERS])
    return np.array(lines, object)


def _listed(verdict: str, columns: Sequence[str]) -> str:
    return f"{verdict} {', '.join(columns)}" if columns else ""


def _agreeing_neighbours(left: EntitySet, right: EntitySet, chosen: pd.DataFrame, scored: pd.DataFrame) -> list[str]:
    mine, theirs = ends(confident(scored))
    near_left, near_right = adjacency(left), adjacency(right)
    a, b = ends(chosen)
    agreeing = near_left[:, mine][a].multiply(near_right[:, theirs][b]).tocsr()
    specific = 1 / np.maximum(np.diff(near_left.indptr)[mine], 1)
    names = _named(weighted(agreeing, specific), left.names[mine])
    return [
        "" if not count else f"1 neighbour agrees: {named}" if count == 1 else f"{count} neighbours agree: {named}"
        for count, named in zip(np.diff(agreeing.indptr), names, strict=True)
    ]


def _named(weights: sparse.csr_array, names: np.ndarray) -> np.ndarray:
    """The names of each row's heaviest columns."""
    top = strongest(weights, LISTED)
    rows = row_of_entry(top)
    return joined(rows, names[top.indices[np.lexsort((-top.data, rows))]], top.shape[0], ", ")
