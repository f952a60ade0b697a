"""What a run puts up for review: its questions, a sample of its matches, and what became of its labels."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logit

from em_dagster.blocking.search import pair_indices
from em_dagster.comparing.levels import Comparer
from em_dagster.graphs.neighbours import NO_NEIGHBOURS
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.reporting.cards import Card, facing_columns, side_by_side
from em_dagster.resolving.matches import Resolution, is_matched, labels_by_id
from em_dagster.resolving.questions import Doubts
from em_dagster.scoring.explanation import cause_of_rest, findings, grouped_weights, remark_on
from em_dagster.scoring.scorer import Training

ASKED, SAMPLED = 200, 12  # questions, and sure matches, that are shown
BINS = 20


@dataclass(frozen=True)
class Review:
    """`known` has the labels that were given as a file, so a saved review can replace that file.

    `honoured` counts the labels by their value: those that the result keeps to, and all. `histogram` is from
    `best_probabilities`.
    """

    questions: list[Card]
    sample: list[Card]
    known: pd.DataFrame
    honoured: dict[int, tuple[int, int]]
    histogram: list[int]


def review(
    left: EntitySet,
    right: EntitySet,
    comparer: Comparer,
    labels: Labels,
    training: Training,
    scored: pd.DataFrame,
    resolution: Resolution,
) -> Review:
    within, scorer = left is right, training.scorer
    matched = is_matched(scored, resolution.pairs, resolution.groups, within)

    def cards(pairs: pd.DataFrame) -> list[Card]:
        weights = grouped_weights(
            scorer.base.linear, comparer.fields, training.evidence.loc[pairs.index], NO_NEIGHBOURS
        )
        shown, made = side_by_side(left, right, pairs, facing_columns(training.columns, training.relations)), []
        for pair, row, own, outcomes in zip(
            shown, pairs.itertuples(), weights.to_numpy(), comparer(pairs), strict=True
        ):
            words, rest = findings(comparer.fields, outcomes), logit(row.probability) - own.sum()
            listed = [(name, words[name], weight) for name, weight in zip(weights, own, strict=True) if weight]
            cause = cause_of_rest(row.probability, rest, row.label, row.rule, row.verdict, bool(scorer.boosted), within)
            remark = remark_on(matched[row.Index], row.probability > resolution.cut, True, within)
            listed += [(*cause, rest)] if cause else []
            made.append(Card(pair, row.probability, bool(matched[row.Index]), resolution.cut, remark, listed))
        return made

    asked = Doubts.of(training, scored, left.wanted, resolution.groups if within else None).questions(
        labels.pairs, ASKED
    )
    sample = scored.iloc[np.flatnonzero(matched)[:: matched.sum() // SAMPLED + 1]]
    kept = is_matched(labels.pairs, resolution.pairs, resolution.groups, within) == labels.pairs["label"]
    honoured = {label: (int(own.sum()), len(own)) for label, own in kept.groupby(labels.pairs["label"])}
    given = replace(labels, pairs=labels.pairs.query("not stored"), unknown=labels.unknown.query("not stored"))
    known, histogram = labels_by_id(left, right, given), best_probabilities(scored, left.wanted, within)
    return Review(cards(scored.loc[asked.index]), cards(sample), known, honoured, histogram)


def best_probabilities(scored: pd.DataFrame, wanted: np.ndarray, within: bool) -> list[int]:
    """Return a histogram that has each `wanted` left record once, at the probability of its likeliest candidate."""
    best = np.zeros(len(wanted))
    for records in pair_indices(scored)[: 1 + within]:
        np.maximum.at(best, records, scored["probability"].to_numpy())
    return np.histogram(best[wanted], BINS, (0, 1))[0].tolist()
