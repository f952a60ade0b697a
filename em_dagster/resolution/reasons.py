"""One line for each match that says what agrees and what does not."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.candidates.search import ends
from em_dagster.entities import EntitySet
from em_dagster.matrices import present, row_of_entry, strongest, weighted
from em_dagster.reading.graphs import local_name
from em_dagster.scoring.columns import compared
from em_dagster.scoring.neighbours import adjacency
from em_dagster.scoring.rounds import confident
from em_dagster.serialization.values import joined
from em_dagster.text.terms import Terms

SIMILAR = 0.6  # edit similarity from which two values are called similar
LISTED = 3  # shared tokens or neighbours that a reason names
MAX_CHARACTERS = 400


def reasons(
    terms: Terms, columns: pd.DataFrame, pairs: pd.DataFrame, around: Sequence[str] | None = None
) -> np.ndarray:
    """`around` has what each pair's neighbours say."""
    a, b = ends(pairs)
    names = np.array([local_name(name) for name in columns["left"]], object)
    likeness = np.array(
        [compared(terms, x, y, a, b)[0] for x, y in zip(columns["left"], columns["right"], strict=True)]
    )
    levels = np.select([likeness == 1, likeness >= SIMILAR, likeness < SIMILAR], [3, 2, 1]).astype(np.int8)
    shared = present(terms.left.words[a]).multiply(terms.right.offers[b])
    tokens = _named(weighted(shared.tocsr(), terms.rarity), terms.vocabulary)

    @cache
    def verdicts(pattern: bytes) -> tuple[str, list[str], bool]:
        level = np.frombuffer(pattern, np.int8)
        same, similar, different = (
            [*dict.fromkeys(" ".join(n.split()) for n in names[level == at])] for at in (3, 2, 1)
        )
        agreeing = _listed("same", same), _listed("similar", [name for name in similar if name not in same])
        return (
            "; ".join(filter(None, agreeing)),
            [n for n in different if n not in same + similar],
            0 < len(same) == len(names),
        )

    lines = []
    for pattern, words, neighbours in zip(
        levels.reshape(len(columns), len(pairs)).T, tokens, around or [""] * len(pairs), strict=True
    ):
        agreeing, different, alike = verdicts(pattern.tobytes())
        shared_words = f"both have {words}" if words and not alike else ""
        parts = agreeing, shared_words, neighbours, _listed("other wording in" if words else "different", different)
        lines.append("; ".join(filter(None, parts))[:MAX_CHARACTERS] or "closest in spelling and meaning")
    return np.array(lines, object)


def _listed(verdict: str, columns: Sequence[str]) -> str:
    return f"{verdict} {', '.join(columns)}" if columns else ""


def agreeing_neighbours(left: EntitySet, right: EntitySet, chosen: pd.DataFrame, scored: pd.DataFrame) -> list[str]:
    mine, theirs = ends(confident(scored))
    near_left, near_right = adjacency(left), adjacency(right)
    a, b = ends(chosen)
    agreeing = near_left[:, mine][a].multiply(near_right[:, theirs][b]).tocsr()
    specific = 1 / np.maximum(np.diff(near_left.indptr)[mine], 1)
    names = _named(
        weighted(agreeing, specific), np.array([" ".join(name.split()) for name in left.names[mine]], object)
    )
    return [
        "" if not count else f"1 neighbour agrees: {named}" if count == 1 else f"{count} neighbours agree: {named}"
        for count, named in zip(np.diff(agreeing.indptr), names, strict=True)
    ]


def _named(weights: sparse.csr_array, names: np.ndarray) -> np.ndarray:
    """The names of each row's heaviest columns."""
    top = strongest(weights, LISTED)
    rows = row_of_entry(top)
    return joined(rows, names[top.indices[np.lexsort((-top.data, rows))]], top.shape[0], ", ")
