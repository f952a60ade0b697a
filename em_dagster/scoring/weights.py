"""The match weight of each field: fitting it on a job's candidates, and applying it to any pair."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from em_dagster.blocking.search import pair_indices, pair_keys
from em_dagster.comparing.levels import Comparer, level_of
from em_dagster.comparing.tokens import evidence_frame
from em_dagster.config.settings import Cardinality
from em_dagster.core.compiled import in_threads, parts
from em_dagster.fields.base import MISSING, Field
from em_dagster.scoring.competition import limits
from em_dagster.scoring.em import Sample, fit_mixture
from em_dagster.scoring.linear import Linear
from em_dagster.scoring.mixture import MATCH, Mixture
from em_dagster.scoring.pairs import NO_PAIRS, labels_of
from em_dagster.scoring.priors import has_verdict, is_name
from em_dagster.scoring.self_training import SelfTrained, overlaps

BASE_RATE = "base rate"
MOST_FITTED = 400_000  # candidates; past that, those of an even sample of the records settle the weights as well
RANDOM_PAIRS = 40_000  # random pairs from which the u probabilities are estimated


@dataclass(frozen=True)
class FieldWeights:
    """The fitted mixture, which fields are `used` as evidence, and each one's `typical` weights: same, different."""

    mixture: Mixture
    used: np.ndarray
    typical: np.ndarray

    def ratios(self, fields: list[Field]) -> np.ndarray:
        """Return the mixture's log likelihood ratios. They are cached, as each lookup has a comparer of its own."""
        if (types := tuple(field.type for field in fields)) not in self._ratios:
            self._ratios[types] = self.mixture.ratios(fields)
        return self._ratios[types]

    @cached_property
    def _ratios(self) -> dict[tuple[str, ...], np.ndarray]:
        return {}


def measure_names(field: Field) -> tuple[str, str]:
    """Return the field's two evidence columns. Its weight is in the second for a conflict, else in the first."""
    return f"{field.name}: weight", f"{field.name}: conflict"


def is_match_weight(measure: str) -> bool:
    """Return whether an evidence column is in log-odds already."""
    return measure == BASE_RATE or measure.endswith((": weight", ": conflict"))


@dataclass(frozen=True)
class FieldEvidence:
    """Gives any pairs of a comparer's records their fields' weights. Graphs have a base rate of their own."""

    comparer: Comparer
    weights: FieldWeights
    with_base_rate: bool = True

    @property
    def used(self) -> list[Field]:
        return [field for field, used in zip(self.comparer.fields, self.weights.used, strict=True) if used]

    def __call__(self, pairs: pd.DataFrame) -> pd.DataFrame:
        return self.of_outcomes(self.comparer(pairs))

    def of_outcomes(self, outcomes: np.ndarray) -> pd.DataFrame:
        """Return the evidence columns for a pair-by-field array of outcomes."""
        weights, measures = self.weights.mixture.weights(self._ratios, outcomes), {}
        for at, field in zip(np.flatnonzero(self.weights.used), self.used, strict=True):
            conflict, (usual, conflicting) = (
                has_verdict(field, "conflicts")[level_of(outcomes[:, at])],
                measure_names(field),
            )
            measures[usual], measures[conflicting] = weights[:, at] * ~conflict, weights[:, at] * conflict
        return evidence_frame(measures | ({BASE_RATE: weights[:, -1]} if self.with_base_rate else {}), len(outcomes))

    def log_odds_of(self, outcomes: np.ndarray) -> np.ndarray:
        """Return each pair's log-odds of a match, from its outcomes."""
        each = partial(self.weights.mixture.log_odds, self._ratios)
        return np.concatenate(in_threads(lambda part: each(outcomes[part]), parts(len(outcomes))))

    @property
    def _ratios(self) -> np.ndarray:
        return self.weights.ratios(self.comparer.fields)

    def conflicting(self, evidence: pd.DataFrame) -> np.ndarray:
        """Return which pairs have a clear conflict in an identity or identifier field."""
        return (
            (evidence[[measure_names(field)[1] for field in self.used if _decides(field)]] < 0).any(axis=1).to_numpy()
        )

    def prior(self, trust: float = 1.0) -> dict[str, float]:
        """Return each evidence column's prior coefficient: `trust`, but at least 1 for a conflict in an identity.

        What `trust` leaves goes to wording, which a variant shares. So where variants are common, a conflict counts
        that much more.
        """
        prior, mixture = {BASE_RATE: trust} if self.with_base_rate else {}, self.weights.mixture
        for at, field in zip(np.flatnonzero(self.weights.used), self.used, strict=True):
            variants = min(float(mixture.shares[mixture.differs == at].sum() / mixture.shares[MATCH]), 1)
            conflict = 1 + (1 - trust) * variants if _decides(field) else trust
            prior |= dict(zip(measure_names(field), (trust, conflict), strict=True))
        return prior


def _decides(field: Field) -> bool:
    """Return whether a conflict in the field nearly rules a match out. Names are reworded too often for that."""
    return field.role in ("identity", "identifier") and field.assumed and not is_name(field)


def with_outcomes(comparer: Comparer, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return sorted pairs as left and right, followed by a column of outcomes for each field, named by its number."""
    comparer.remember(pairs, outcomes := comparer(pairs))
    columns = pd.DataFrame(outcomes, columns=[*map(str, range(len(comparer.fields)))])
    return pd.concat([pairs[["left", "right"]].reset_index(drop=True), columns], axis=1, copy=False)


def outcomes_in(compared: pd.DataFrame) -> np.ndarray:
    """Return the pair-by-field array of outcomes in a frame from `with_outcomes`."""
    return compared.iloc[:, 2:].to_numpy(np.int16)


def fit_weights(
    comparer: Comparer, compared: pd.DataFrame, labels: pd.DataFrame, cardinality: Cardinality
) -> FieldWeights:
    """Fit the fields' weights by EM on a frame from `with_outcomes`. Unless many-to-many, its candidates compete."""
    sizes, within = comparer.sizes, len(comparer.sizes) == 1
    all_pairs = sizes[0] * (sizes[0] - 1) / 2 if within else sizes[0] * sizes[1]
    step = len(compared) // MOST_FITTED + 1
    sampled = compared[compared["left"] % step == 0]
    a, b = _random_pairs(sizes[0], sizes[-1], within)
    unsearched = ~np.isin(pair_keys(a, b), pair_keys(*pair_indices(compared[compared["left"].isin(a)])))
    known, random = labels_of(sampled, labels), comparer.between(a, b + comparer.right_start)
    sample = Sample(outcomes_in(sampled), known, random, unsearched, all_pairs / step, min(sizes) / step, within)

    def compete(log_odds: np.ndarray, share: float) -> np.ndarray:
        model = SelfTrained(Linear({}), cardinality, overlaps(share * all_pairs, sizes), 0)
        return model.probability(sampled, log_odds, known, cardinality)

    mixture, used = fit_mixture(comparer.fields, sample, compete if any(limits(cardinality)) else None)
    return FieldWeights(mixture, used, _typical(comparer.fields, mixture, sample.candidates))


def prior_weights(comparer: Comparer) -> FieldWeights:
    """Return the prior weights of matches against strangers, with only the u probabilities learned from the data."""
    fitted = fit_weights(comparer, with_outcomes(comparer, NO_PAIRS), NO_PAIRS, "many-to-many")
    only_matches = {name: getattr(fitted.mixture, name)[:1] for name in ("shares", "rates", "differs")}
    return replace(fitted, mixture=replace(fitted.mixture, **only_matches))


def _random_pairs(left: int, right: int, within: bool) -> tuple[np.ndarray, np.ndarray]:
    if left * right <= RANDOM_PAIRS:
        a, b = np.indices((left, right)).reshape(2, -1)
        return (a[a < b], b[a < b]) if within else (a, b)
    a, b = np.random.default_rng(0).integers([[left], [right]], size=(2, RANDOM_PAIRS))
    return (np.minimum(a, b)[a != b], np.maximum(a, b)[a != b]) if within else (a, b)


def _typical(fields: list[Field], mixture: Mixture, outcomes: np.ndarray) -> np.ndarray:
    """Return each field's weights against strangers: the mean on agreeing candidates, and that of unrelated values."""
    typical = np.full((len(fields), 2), np.nan)
    for at, (field, ratios) in enumerate(zip(fields, mixture.ratios(fields)[:, :, MATCH], strict=True)):
        own = outcomes[outcomes[:, at] != MISSING, at]
        agreeing = own[has_verdict(field, "agrees")[level_of(own)]]
        typical[at] = ratios[agreeing].mean() if len(agreeing) else np.nan, np.log(mixture.rates[MATCH, at, -1] + 1e-9)
    return typical
