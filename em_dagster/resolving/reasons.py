"""One line for each match that says what agrees and what does not."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from em_dagster.blocking.search import pair_indices
from em_dagster.comparing.columns import compared
from em_dagster.comparing.levels import level_of
from em_dagster.core.arrays import distinct_rows
from em_dagster.core.matrices import present, row_of_entry, strongest, weighted
from em_dagster.core.strings import arrow, joined_runs, joined_with
from em_dagster.fields.catalogue import TYPES
from em_dagster.graphs.neighbours import adjacency
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.iris import local_name
from em_dagster.scoring.pairs import confident
from em_dagster.scoring.weights import FieldEvidence
from em_dagster.text.terms import Terms

SIMILAR = 0.6  # edit similarity from which two values are called similar
LISTED = 3  # shared tokens or neighbours that a reason names
MAX_CHARACTERS = 400
SAME, ALIKE, DIFFERENT = 3, 2, 1  # and 0 where there is nothing to compare
BLANK = pa.scalar("", pa.large_string())
Reasons = Callable[[pd.DataFrame], pa.Array]  # from pairs to a line for each


def field_reasons(typed: FieldEvidence, terms: Terms, pairs: pd.DataFrame) -> pa.Array:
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
) -> pa.Array:
    """Return a reason for each pair of graph entities, from their aligned columns and matched neighbours."""
    around = agreeing_neighbours(left, right, pairs, scored) if len(left.edges) and len(right.edges) else None
    return column_reasons(terms, columns, pairs, around)


def column_reasons(
    terms: Terms, columns: pd.DataFrame, pairs: pd.DataFrame, around: Sequence[str] | None = None
) -> pa.Array:
    """Return a reason for each pair from its aligned columns. `around` has a phrase on each pair's neighbours."""
    facing = zip(columns["left"], columns["right"], strict=True)
    likeness = np.array([compared(terms, x, y, *pair_indices(pairs))[0] for x, y in facing]).reshape(
        len(columns), len(pairs)
    )
    verdicts = np.select([likeness == 1, likeness >= SIMILAR, likeness < SIMILAR], [SAME, ALIKE, DIFFERENT])
    return _reason_lines(terms, list(columns["left"]), verdicts.astype(np.int8), pairs, around, "other wording in")


def _reason_lines(
    terms: Terms, columns: list[str], levels: np.ndarray, pairs: pd.DataFrame, around: Sequence[str] | None, unlike: str
) -> pa.Array:
    """Put each pair's `levels`, by column and pair, into words, with the rarest tokens that it shares."""
    names, tokens = [" ".join(local_name(name).split()) for name in columns], _shared_tokens(terms, pairs)

    def worded(levels: list[int]) -> tuple[str, str]:
        same, similar, different = (
            [*dict.fromkeys(name for name, level in zip(names, levels, strict=True) if level == at)]
            for at in (SAME, ALIKE, DIFFERENT)
        )
        agreeing = _listed("same", same), _listed("similar", [name for name in similar if name not in same])
        return "; ".join(filter(None, agreeing)), ", ".join(name for name in different if name not in same + similar)

    pattern, distinct = distinct_rows(levels.T)
    phrases = [*map(worded, distinct.tolist())]
    agreeing, different = (arrow([each[at] for each in phrases]).take(pattern) for at in (0, 1))
    alike = ((distinct == SAME).any(axis=1) & ((distinct == SAME) | (distinct == 0)).all(axis=1))[pattern]
    parts = (
        _after("; ", agreeing),
        _after("; both have ", pc.if_else(alike, BLANK, tokens)),
        _after("; ", arrow(around)) if around else "",
        _after(arrow([f"; {unlike} ", "; different "]).take(pc.equal(tokens, BLANK).cast(pa.int8())), different),
    )
    lines = pc.utf8_slice_codeunits(joined_with("", *parts), len("; "), len("; ") + MAX_CHARACTERS)
    return pc.if_else(pc.equal(lines, BLANK), "closest in spelling and meaning", lines)


def _shared_tokens(terms: Terms, pairs: pd.DataFrame) -> pa.Array:
    """Return the rarest tokens that each pair shares, joined by commas."""
    if not len(terms.idf):
        return pa.repeat(BLANK, len(pairs))
    a, b = pair_indices(pairs)
    theirs = present(terms.left.words[b]) if terms.within else terms.token_variants[-1][b]
    shared = present(terms.left.words[a]).multiply(theirs)
    return _top_names(weighted(shared.tocsr(), terms.idf), terms.vocabulary)


def _after(opening: str | pa.Array, texts: pa.Array) -> pa.Array:
    """Return the texts with an opening before each that is not empty."""
    return pc.if_else(pc.equal(texts, BLANK), texts, joined_with("", opening, texts))


def _listed(verdict: str, columns: Sequence[str]) -> str:
    return f"{verdict} {', '.join(columns)}" if columns else ""


def agreeing_neighbours(left: EntitySet, right: EntitySet, chosen: pd.DataFrame, scored: pd.DataFrame) -> list[str]:
    """Return a phrase for each chosen pair that counts and names the neighbours that are matched with each other."""
    left_anchors, right_anchors = [np.arange(len(left))] * 2 if left is right else pair_indices(confident(scored))
    near_left, near_right = adjacency(left), adjacency(right)
    a, b = pair_indices(chosen)
    agreeing = near_left[:, left_anchors][a].multiply(near_right[:, right_anchors][b]).tocsr()
    specific = 1 / np.maximum(np.diff(near_left.indptr)[left_anchors], 1)
    names = _top_names(
        weighted(agreeing, specific), np.array([" ".join(name.split()) for name in left.names[left_anchors]], object)
    )
    return [
        "" if not count else f"1 neighbour agrees: {named}" if count == 1 else f"{count} neighbours agree: {named}"
        for count, named in zip(np.diff(agreeing.indptr), names.to_pylist(), strict=True)
    ]


def _top_names(weights: sparse.csr_array, names: np.ndarray) -> pa.Array:
    """Return the names of each row's heaviest columns, joined by commas."""
    top = strongest(weights, LISTED)
    rows = row_of_entry(top)
    return joined_runs(", ", arrow(names[top.indices[np.lexsort((-top.data, rows))]]), top.indptr)
