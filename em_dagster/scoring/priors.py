"""The prior of each class of pair, and the bounds that the fields' roles set on the EM fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from em_dagster.fields.base import Field, Verdict
from em_dagster.fields.catalogue import TYPES
from em_dagster.scoring.mixture import LEVELS, MATCH

RELATED = (0.85, 0.5, 0.15)  # the prior share of copied values in three classes of look-alike, close to distant
RENAMED = 0.02  # the prior share of matches whose names have nothing to do with each other
UNLIKE, MOST_UNLIKE = 0.05, 0.02  # a level's prior below which two names differ, and the most duplicates that may
WITHIN_BOUND = 0.2  # look-alikes start at this fraction of their bound on sharing a field
UNKNOWN = 0.5  # the prior share of copied values in a field of which nothing is known


@dataclass(frozen=True)
class Bound:
    """An upper limit on a sum of rates: those that the mask `rates` picks, in the class `kind` and the `field`."""

    kind: int
    field: int
    rates: np.ndarray
    most: float

    def apply(self, rates: np.ndarray, part: float = 1.0) -> None:
        """Scale the bounded rates down in place, if their sum is over `part` of the limit."""
        own, most = rates[self.kind, self.field], self.most * part if self.most < 1 else 1
        if (total := own[self.rates].sum()) > most + 1e-9:
            own *= np.where(self.rates, most / total, (1 - most) / max(1 - total, 1e-9))


def has_verdict(field: Field, *verdicts: Verdict) -> np.ndarray:
    """Return a mask of the field's levels that have one of these verdicts. Its last entry is for a missing value."""
    own = [level.verdict in verdicts for level in TYPES[field.type].levels]
    return np.array(own + [False] * (LEVELS + 1 - len(own)))


def likely(field: Field) -> np.ndarray:
    """Return each level's match probability if the field is the only evidence. The last is for a missing value."""
    own = [level.likely for level in TYPES[field.type].levels]
    return np.array(own + [0] * (LEVELS + 1 - len(own)))


def is_name(field: Field) -> bool:
    """Return whether the field is a text that names the thing, as a title does."""
    return field.role == "identity" and bool(likely(field).any())


def classes(fields: Sequence[Field]) -> np.ndarray:
    """Return the field in which each class's pairs must differ, or -1. The order is matches, related, variants."""
    alone = [at for at, field in enumerate(fields) if field.role == "identity" and TYPES[field.type].varies_alone]
    return np.array([-1] * (1 + len(RELATED)) + alone)


def prior_rates(fields: Sequence[Field]) -> np.ndarray:
    """Return the prior of `Mixture.rates`, by class and field."""
    differs = classes(fields)
    rates = np.zeros((len(differs), len(fields), LEVELS + 1))
    for at, field in enumerate(fields):
        own = TYPES[field.type]
        usual = np.r_[[level.m for level in own.levels], np.zeros(LEVELS + 1 - len(own.levels))]
        changes = min(own.changes, RENAMED) if is_name(field) else own.changes
        for kind, only in enumerate(differs):
            copies, copied = usual, 1 - changes if field.assumed else UNKNOWN
            if only == at:
                copies = usual * has_verdict(field, "conflicts")
                copied = UNKNOWN * copies.any()
            elif only >= 0 and own.of_a_place and TYPES[fields[only].type].of_a_place:
                copied = RELATED[1]
            elif 0 < kind <= len(RELATED) and own.levels_are_distances:  # neighbours are at any distance
                copies, copied = (usual > 0) * 1.0, RELATED[kind - 1]
            elif 0 < kind <= len(RELATED):  # their names share words, but not all
                copies, copied = (usual > 0) * (1 - likely(field)) ** 2 if is_name(field) else usual, RELATED[kind - 1]
            rates[kind, at] = copied * copies / max(copies.sum(), 1e-9)
            rates[kind, at, LEVELS] = 1 - copied
    for bound in bounds(fields):
        if bound.kind != MATCH:
            bound.apply(rates, WITHIN_BOUND)
    return rates


def bounds(fields: Sequence[Field]) -> list[Bound]:
    """Return the bounds on identity fields: matches seldom conflict in them, and look-alikes seldom share them."""
    found = []
    for at, field in enumerate(fields):
        own = TYPES[field.type]
        if field.role not in ("identity", "identifier") or not field.assumed:
            continue
        max_conflict_rate, shared = own.limits(field)
        unrelated = np.arange(LEVELS + 1) == LEVELS
        found.append(Bound(MATCH, at, has_verdict(field, "conflicts") | unrelated, max_conflict_rate))
        if own.max_near_rate < 1:
            found.append(Bound(MATCH, at, has_verdict(field, "near"), own.max_near_rate))
        agreeing = has_verdict(field, "agrees") if is_name(field) else has_verdict(field, "agrees", "near")
        for kind, only in enumerate(classes(fields)):
            # A variant may share all but one field, though not an identifier, nor a model number under another name.
            free = only >= 0 and field.role == "identity" and not (own.decisive and is_name(fields[only]))
            if kind != MATCH and only != at and not free:
                found.append(Bound(kind, at, agreeing, shared))
    return found


def name_bounds(fields: Sequence[Field]) -> list[Bound]:
    """Return the bounds on names, for a dedupe job.

    Duplicates seldom have a word of their name replaced and, unless an identifier shows it, seldom another name. In one
    table nothing competes, so without these the few duplicates of a tidy one would give way to its many look-alikes.
    """
    identified = any(field.assumed and (field.role == "identifier" or TYPES[field.type].decisive) for field in fields)
    found = []
    for at, field in enumerate(fields):
        if not is_name(field):
            continue
        for place, level in enumerate(TYPES[field.type].levels):
            if level.most < 1:
                found.append(Bound(MATCH, at, np.arange(LEVELS + 1) == place, level.most))
        if not identified:
            found.append(Bound(MATCH, at, likely(field) < UNLIKE, MOST_UNLIKE))
    return found
