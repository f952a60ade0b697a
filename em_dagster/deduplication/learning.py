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
from em_dagster.progress import progress
from em_dagster.reading.labels import Labels
from em_dagster.scoring.linear import PRIOR, Linear, Regression
from em_dagster.scoring.rounds import text_evidence, told_about
from em_dagster.scoring.scorer import Scorer, Training
from em_dagster.scoring.self_training import SelfTrained
from em_dagster.text.terms import Terms

ROUNDS = 5  # people gain from more, and records with look-alikes drift towards them
LEARNING_CUT = 0.3  # below even odds, or no round would take in anything new; at 0.2 product lines merge
SAMPLE = 5000  # records to learn from, as whole neighbourhoods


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
    a, b = np.sort(np.concatenate([ends(pairs) for pairs in found], axis=1), axis=0)
    return union((a[a != b], b[a != b]))


def by_model(model: Linear, dossier: Dossier) -> Probability:
    return lambda left, right: expit(model.log_odds(dossier.evidence(left, right)))


def learn(compare: Comparer, candidates: pd.DataFrame, labels: Labels, constraints: Constraints) -> Training:
    found = unordered(candidates, compare.meanings.pairs)
    pairs = unordered(found, labels.pairs)
    evidence, held_out = compare(pairs), labels.pairs[labels.pairs["held_out"]]
    # Rules keep records apart that may look just like duplicates, so they would teach the model to doubt those.
    constraints = replace(constraints, labels=labels.pairs[~labels.pairs["held_out"]], rules=[], one_per_source=False)
    model = _fitted(pairs, evidence, Dossier(compare, pairs, evidence), constraints)

    scored = found.merge(pairs.assign(probability=expit(model.log_odds(evidence))))
    validation = held_out.merge(scored, how="left")[["left", "right", "label", "probability"]]
    rehearsal = scored[scored["left"].isin(held_out["left"])].reset_index(drop=True)
    scorer = Scorer(SelfTrained(model, "many-to-many", [0, 0], 0), None, "many-to-many")
    return Training(scorer, pairs, evidence, compare.columns, pd.DataFrame(), validation, rehearsal)


def _fitted(pairs: pd.DataFrame, evidence: pd.DataFrame, dossier: Dossier, constraints: Constraints) -> Linear:
    model, start, told = Linear(PRIOR), constraints.start(), told_about(pairs, constraints.labels)
    if len(start) > SAMPLE:
        links = pairs.assign(probability=expit(model.log_odds(evidence)))
        rough = agglomerate(start, links, lambda left, _: np.ones(len(left)), LEARNING_CUT)
        inside = pd.util.hash_array(rough) % len(start) < SAMPLE
        kept = inside[pairs["left"]] | inside[pairs["right"]] | ~np.isnan(told)
        pairs, evidence, told = pairs[kept], evidence[kept], told[kept]
    regression = Regression(evidence)
    for _ in progress(range(ROUNDS if len(pairs) else 0), "  rounds"):
        links = pairs.assign(probability=expit(model.log_odds(evidence)))
        cluster = agglomerate(start, links, by_model(model, dossier), LEARNING_CUT, constraints.forbidden)
        regression.fit((cluster[pairs["left"]] == cluster[pairs["right"]]).astype(float))
        model = regression.model
    return model
