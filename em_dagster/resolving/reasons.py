"""One line for each match that says what agrees and what does not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from em_dagster.blocking.search import pair_indices
from em_dagster.comparing.columns import compared
from em_dagster.comparing.levels import level_of
from em_dagster.core.matrices import present, row_of_entry, strongest, weighted
from em_dagster.fields.catalogue import TYPES
from em_dagster.graphs.neighbours import adjacency
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.graphs import local_name
from em_dagster.scoring.pairs import confident
from em_dagster.scoring.weights import FieldEvidence
from em_dagster.serialization.values import joined
from em_dagster.text.terms import Terms

SIMILAR = 0.6  # edit similarity from which two values are called similar
LISTED = 3  # shared tokens or neighbours that a reason names
MAX_CHARACTERS = 400
SAME, ALIKE, DIFFERENT = 3, 2, 1  # and 0 where there is nothing to compare
Reasons = Callable[[pd.DataFrame], np.ndarray]  # from pairs to a line for each


def field_reasons(typed: FieldEvidence, terms: Terms, pairs: pd.DataFrame) -> np.ndarray:
    """Return a reason for each pair of table records, from the fields that are evidence."""
    used = np.flatnonzero(typed.weights.used)
    fields, outcomes = [typed.comparer.fields[at] for at in used], typed.comparer(pairs)[:, used]
    verdicts = np.zeros((len(fields), len(pairs)), np.int8)
    for at, field in enumerate(fields):
        # Two texts that share some of their words are not plainly different.
        own = [
            SAME,
            *(
                DIFFERENT if each.verdict == "conflicts" and each.likely < 0.2 else ALIKE
                for each in TYPES[field.type].levels[1:]
            ),
            0,
        ]
        verdicts[at] = np.array(own)[level_of(outcomes[:, at])]
    return _reason_lines(terms, [field.name for field in fields], verdicts, pairs, None, "different")


def graph_reasons(
    left: EntitySet, right: EntitySet, terms: Terms, columns: pd.DataFrame, scored: pd.DataFrame, pairs: pd.DataFrame
) -> np.ndarray:
    """Return a reason for each pair of graph entities, from their aligned columns and matched neighbours."""
    around = agreeing_neighbours(left, right, pairs, scored) if len(left.edges) and len(right.edges) else None
    return column_reasons(terms, columns, pairs, around)


def column_reasons(
    terms: Terms, columns: pd.DataFrame, pairs: pd.DataFrame, around: Sequence[str] | None = None
) -> np.ndarray:
    """Return a reason for each pair from its aligned columns. `around` has a phrase on each pair's neighbours."""
    facing = zip(columns["left"], columns["right"], strict=True)
    likeness = np.array([compared(terms, x, y, *pair_indices(pairs))[0] for x, y in facing]).reshape(
        len(columns), len(pairs)
    )
    verdicts = np.select([likeness == 1, likeness >= SIMILAR, likeness < SIMILAR], [SAME, ALIKE, DIFFERENT])
    return _reason_lines(terms, list(columns["left"]), verdicts.astype(np.int8), pairs, around, "other wording in")


def _reason_lines(
    terms: Terms, columns: list[str], levels: np.ndarray, pairs: pd.DataFrame, around: Sequence[str] | None, unlike: str
) -> np.ndarray:
    """Put each pair's `levels`, by column and pair, into words, with the rarest tokens that it shares."""
    (a, b), names = pair_indices(pairs), np.array([local_name(name) for name in columns], object)
    shared = present(terms.left.words[a]).multiply(terms.right.token_variants[b])
    tokens = _top_names(weighted(shared.tocsr(), terms.idf), terms.vocabulary)

    @cache
    def verdicts(pattern: bytes) -> tuple[str, list[str], bool]:
        level = np.frombuffer(pattern, np.int8)
        same, similar, different = (
            [*dict.fromkeys(" ".join(n.split()) for n in names[level == at])] for at in (SAME, ALIKE, DIFFERENT)
        )
        agreeing = _listed("same", same), _listed("similar", [name for name in similar if name not in same])
        return (
            "; ".join(filter(None, agreeing)),
            [n for n in different if n not in same + similar],
            0 < len(same) == np.count_nonzero(level),
        )

    lines = []
    for pattern, words, neighbours in zip(
        np.ascontiguousarray(levels.T), tokens, around or [""] * len(pairs), strict=True
    ):
        agreeing, different, alike = verdicts(pattern.tobytes())
        shared_words = f"both have {words}" if words and not alike else ""
        parts = agreeing, shared_words, neighbours, _listed(unlike if words else "different", different)
        lines.append("; ".join(filter(None, parts))[:MAX_CHARACTERS] or "closest in spelling and meaning")
    return np.array(lines, object)


def _listed(verdict: str, columns: Sequence[str]) -> str:
    return f"{verdict} {', '.join(columns)}" if columns else ""


def agreeing_neighbours(left: EntitySet, right: EntitySet, chosen: pd.DataFrame, scored: pd.DataFrame) -> list[str]:
    """Return a phrase for each chosen pair that counts and names the neighbours that are matched with each other."""
    left_anchors, right_anchors = pair_indices(confident(scored))
    near_left, near_right = adjacency(left), adjacency(right)
    a, b = pair_indices(chosen)
    agreeing = near_left[:, left_anchors][a].multiply(near_right[:, right_anchors][b]).tocsr()
    specific = 1 / np.maximum(np.diff(near_left.indptr)[left_anchors], 1)
    names = _top_names(
        weighted(agreeing, specific), np.array([" ".join(name.split()) for name in left.names[left_anchors]], object)
    )
    return [
        "" if not count else f"1 neighbour agrees: {named}" if count == 1 else f"{count} neighbours agree: {named}"
        for count, named in zip(np.diff(agreeing.indptr), names, strict=True)
    ]


def _top_names(weights: sparse.csr_array, names: np.ndarray) -> np.ndarray:
    """Return the names of each row's heaviest columns, joined by commas."""
    top = strongest(weights, LISTED)
    rows = row_of_entry(top)
    return joined(rows, names[top.indices[np.lexsort((-top.data, rows))]], top.shape[0], ", ")
