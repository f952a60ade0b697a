"""Learning which records of one set are duplicates.

Records may have any number of duplicates, so rivals say nothing. Clusters do: two unlike records in one cluster show
what a duplicate may look like, and two alike in different clusters show what it may not. So cluster by the built-in
prior, fit the weights to the clusters, and repeat.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from em_dagster.candidates.dense import Meanings
from em_dagster.candidates.search import ends, union
from em_dagster.deduplication.constraints import Constraints
from em_dagster.deduplication.dossier import Dossier
from em_dagster.deduplication.linkage import Probability, agglomerate
from em_dagster.matrices import paired_dot
from em_dagster.progress import progress
from em_dagster.reading.labels import Labels
from em_dagster.scoring.evidence import record_evidence
from em_dagster.scoring.linear import PRIOR, Linear, Regression
from em_dagster.scoring.rounds import text_evidence, told_about
from em_dagster.scoring.scorer import Scorer, Training
from em_dagster.scoring.self_training import SelfTrained
from em_dagster.text.terms import Terms

ROUNDS = 5  # people gain from more, and records with look-alikes drift towards them
LEARNING_CUT = 0.3  # below even odds, or no round would take in anything new; at 0.2 product lines merge
SAMPLE, DRAWS = 5000, 10  # records to learn from, as whole neighbourhoods, and the steps in which they are drawn
MOST_PAIRS = 150_000  # to learn from
# A floor lies a margin below all but the missed share of the sample's pairs that are worth scoring.
WORTH_SCORING, MISSED, MARGIN = 0.1, 0.002, 0.9
HIGHEST_FLOORS = 0.15, 0.7  # a sample with only exact copies says nothing of the rare inexact one


@dataclass(frozen=True)
class Comparer:
    """The evidence for any pairs of one set's records."""

    terms: Terms
    meanings: Meanings

    @property
    def columns(self) -> pd.DataFrame:
        names = pd.Series(list(self.terms.left.filled), dtype=object)
        return pd.DataFrame({"left": names, "right": names, "agreement": 1.0})

    def __call__(self, pairs: pd.DataFrame) -> pd.DataFrame:
        return text_evidence(self.terms, pairs, self.columns, self.meanings)


def unordered(*found: pd.DataFrame) -> pd.DataFrame:
    """Each pair of two different records once, the lower first."""
    a, b = np.concatenate([ends(pairs) for pairs in found], axis=1, dtype=np.int32)
    return union((np.minimum(a, b)[a != b], np.maximum(a, b)[a != b]))


def by_model(model: Linear, dossier: Dossier) -> Probability:
    return lambda left, right: expit(model.log_odds(dossier.evidence(left, right)))


@dataclass(frozen=True)
class Weights:
    """`floors` are the two cosines below which the sample had next to no duplicates, so that comparing is no use.

    The first is for the words, and the second for the words and the characters together.
    """

    linear: Linear
    floors: list[float]


def learn(compare: Comparer, candidates: pd.DataFrame, labels: Labels, constraints: Constraints) -> Weights:
    # Rules keep records apart that may look just like duplicates, so they would teach the model to doubt those.
    constraints = replace(constraints, labels=labels.pairs[~labels.pairs["held_out"]], rules=[], one_per_source=False)
    pairs, start = unordered(candidates, compare.meanings.pairs), constraints.start()
    sampled = len(start) > SAMPLE
    pairs = unordered(_neighbourhoods(compare, pairs, len(start)) if sampled else pairs, constraints.labels)
    model, evidence = Linear(PRIOR), compare(pairs)
    regression, dossier = Regression(evidence), Dossier(compare, pairs, evidence)
    links = pairs.assign(probability=expit(model.log_odds(evidence)))
    for _ in progress(range(ROUNDS if len(pairs) else 0), "  rounds"):
        cluster = agglomerate(start, links, by_model(model, dossier), LEARNING_CUT, constraints.forbidden)
        together = cluster[pairs["left"]] == cluster[pairs["right"]]
        links, model = pairs.assign(probability=expit(regression.fit(together.astype(float)))), regression.model
    likely = evidence[links["probability"] > WORTH_SCORING]
    floors = [MARGIN * each.quantile(MISSED) for each in (likely["words"], likely["words"] + likely["characters"])]
    return Weights(model, np.minimum(floors, HIGHEST_FLOORS).tolist() if sampled and len(likely) else [0, 0])


def _neighbourhoods(compare: Comparer, pairs: pd.DataFrame, size: int) -> pd.DataFrame:
    """The pairs of about SAMPLE records: some at random, with all that the prior links to them in two steps."""
    (left, right), inside = ends(pairs), np.zeros(size, bool)
    for seeds in np.split(np.random.default_rng(0).permutation(size)[:SAMPLE], DRAWS):
        reached = np.bincount(seeds, minlength=size) > 0
        for _ in range(2):
            inside |= reached
            near = _few(pairs[reached[left] | reached[right]])
            linked = near[Linear(PRIOR).log_odds(record_evidence(compare.terms, near)) > 0]
            reached = (np.bincount(linked.to_numpy().ravel(), minlength=size) > 0) & ~inside
        inside |= reached
        if inside.sum() >= SAMPLE:
            break
    return _few(pairs[inside[left] | inside[right]])


def _few(pairs: pd.DataFrame) -> pd.DataFrame:
    """Where very many records are alike, a few of them are everyone's candidates."""
    return pairs[:: len(pairs) // MOST_PAIRS + 1]


def compared_pairs(
    compare: Comparer, candidates: pd.DataFrame, labels: Labels, weights: Weights, shard: slice
) -> pd.DataFrame:
    """left, right and then the evidence, of the pairs that are worth it."""
    found = unordered(candidates, compare.meanings.pairs)
    pairs = (unordered(found, labels.pairs) if len(labels.pairs) else found)[shard]
    wanted = pd.concat([labels.pairs, unordered(compare.meanings.pairs).assign(label=1)]).drop_duplicates(
        ["left", "right"]
    )
    kept, terms = ~np.isnan(told_about(pairs, wanted)), compare.terms
    words = paired_dot(*terms.unit_words, *ends(pairs))
    at = np.flatnonzero(words >= weights.floors[0])
    kept[at] |= words[at] + paired_dot(terms.left.grams, terms.right.grams, *ends(pairs.iloc[at])) >= weights.floors[1]
    pairs = pairs[kept]
    return pd.concat([pairs.reset_index(drop=True), compare(pairs)], axis=1, copy=False)


def trained(
    compare: Comparer, candidates: pd.DataFrame, labels: Labels, model: Linear, compared: pd.DataFrame
) -> Training:
    pairs, evidence = compared[["left", "right"]], compared.iloc[:, 2:]
    held_out = labels.pairs[labels.pairs["held_out"]]
    touching = candidates[candidates["left"].isin(held_out["left"]) | candidates["right"].isin(held_out["left"])]
    asked = pairs["left"].isin(held_out["left"])
    rehearsal = unordered(touching, compare.meanings.pairs).merge(
        pairs[asked].assign(probability=expit(model.log_odds(evidence[asked])))
    )
    validation = held_out.merge(rehearsal, how="left")[["left", "right", "label", "probability"]]
    scorer = Scorer(SelfTrained(model, "many-to-many", [0, 0], 0), None, "many-to-many")
    return Training(scorer, pairs, evidence, compare.columns, pd.DataFrame(), validation, rehearsal)
