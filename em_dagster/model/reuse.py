"""Deciding whether a run can reuse a registered model, and carrying its work over to today's records."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.blocking.dense import DenseNeighbours
from em_dagster.blocking.search import pair_indices, pair_keys, union
from em_dagster.config.judges import Segmenting
from em_dagster.core.arrays import positions_in
from em_dagster.core.errors import DamagedError, InputError
from em_dagster.encoders.checkpoints import Checkpoint
from em_dagster.judging.segmenter import Segmenter
from em_dagster.model.contents import Origin
from em_dagster.reading.entities import EntitySet
from em_dagster.scoring.scorer import Training
from em_dagster.storage import formats
from em_dagster.storage.checksums import verify_checksums
from em_dagster.storage.model_settings import FORMAT_VERSION, settings_of

OUTGROWN = 0.4  # the share of a side that may have come or gone before the scorer is trained again
TUNED = "encoder"  # the folder of a tuned encoder within a model's


@dataclass(frozen=True)
class PreviousModel:
    """The model that a run reuses, with its records mapped to today's.

    If there is none, `folder` is empty and `why` says why this run trains. `origin` is this run's. `left` and `right`
    have the position of each of the model's records among today's, or -1. `same_terms` says that the labels and
    settings are unchanged.
    """

    folder: str
    why: str
    origin: Origin
    left: np.ndarray
    right: np.ndarray
    same_terms: bool

    def figures(self) -> dict[str, Any]:
        if not self.folder:
            return {"reused": False, "why": self.why}
        return {"reused": True, "fresh_left": len(self.fresh[0]), "fresh_right": len(self.fresh[1])}

    @cached_property
    def fresh(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of each side's records that are new or changed since the model's run."""
        a, b = (
            np.flatnonzero(np.bincount(at + 1, minlength=len(now) + 1)[1:] == 0)
            for now, at in ((self.origin.left, self.left), (self.origin.right, self.right))
        )
        return a, b

    def stored(self, kind: Any, field: str) -> Any:
        """Load the model's value at the path `field`, as the type `kind`."""
        return formats.load(kind, Path(self.folder, field))

    def carried(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Renumber the model's pairs to today's positions, keeping their index. Drop any whose record is gone."""
        moved = pairs.assign(left=self.left[pairs["left"]], right=self.right[pairs["right"]])
        return moved[(moved["left"] >= 0) & (moved["right"] >= 0)]

    def with_new_records(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Return the pairs that have a new or changed record."""
        a, b = self.fresh
        return pairs[pairs["left"].isin(a) | pairs["right"].isin(b)]

    def dense(self, left: EntitySet, right: EntitySet) -> DenseNeighbours | None:
        """Return the model's vectors for today's records, if there is a model.

        A new record that equals an embedded one has that one's vector, as it does in a lookup.
        """
        if not self.folder:
            return None
        own, tuned, rows = self.stored(DenseNeighbours, "dense"), Path(self.folder, TUNED), []
        for side, today, fresh in zip(("left", "right"), (left, right), self.fresh, strict=True):
            embedded, row = getattr(own.embeddings, side), np.full(len(today) + 1, -1)
            row[getattr(self, side)[embedded]] = np.arange(len(embedded))  # the last place takes those that are gone
            if len(embedded) and len(fresh):
                row[fresh] = first_equal(today.digests[fresh], self.stored(EntitySet, f"run/{side}").digests[embedded])
            rows.append(row[:-1])
        name = str(tuned) if tuned.is_dir() else own.embeddings.model
        return replace(own, embeddings=replace(own.embeddings, model=name)).renumbered(*rows)

    def checkpoint(self) -> Checkpoint | None:
        own = self.stored(Checkpoint, "checkpoint")
        return replace(own, folder=str(Path(self.folder, TUNED))) if own and own.folder else own

    def segmenter(self, spec: Segmenting) -> Segmenter | None:
        """Return the model's segmenter, if there is a model and it had these labels and settings."""
        same = self.same_terms and Segmenting(**self.stored(dict, "run/settings").get("segmenter", {})) == spec
        return self.stored(Segmenter, "serving/segmenter") if same else None

    def extended(self, found: pd.DataFrame, compare: Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]) -> Training:
        """Return the model's training with the `found` pairs added. `compare(pairs, columns)` gives their evidence."""
        own = self.stored(Training, "training")
        kept = self.carried(own.pairs)
        found = union(pair_indices(found))
        new = found[
            pd.Index(pair_keys(*pair_indices(kept))).get_indexer(pair_keys(*pair_indices(found))) < 0
        ].reset_index(drop=True)
        parts = own.evidence.take(kept.index), compare(new, own.columns).reindex(columns=own.evidence.columns)
        return replace(
            own,
            pairs=pd.concat([kept, new], ignore_index=True).astype(np.int32),
            evidence=pd.concat([parts[0], parts[1].astype(np.float32)], ignore_index=True),
            validation=self.carried(own.validation),
            validation_scores=self.carried(own.validation_scores),
        )

    def cut(self) -> float | None:
        """Return the model's threshold, or None if there is no model or the labels or settings have changed."""
        return self.stored(float, "outcome/cut") if self.folder and self.same_terms else None

    def settled(self) -> np.ndarray:
        """Return each record's previous cluster in a dedupe job, or -1 if it is new or its cluster lost a record."""
        cluster = np.full(len(self.origin.left), -1)
        if self.folder and self.same_terms:
            groups = self.stored(np.ndarray, "outcome/groups")
            whole = ~np.isin(groups, groups[self.left < 0])
            cluster[self.left[whole]] = groups[whole]
        return cluster


def first_equal(hashes: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Return the index of each hash's first occurrence in `among`, or -1."""
    distinct, first = np.unique(among, return_index=True)
    return np.append(first, -1)[positions_in(distinct, hashes)]


def load_previous_model(
    folder: str, pinned: bool, obstacle: str, origin: Origin, left: EntitySet, right: EntitySet
) -> PreviousModel:
    """Decide whether the run can reuse the model in `folder`: the one that the job has `pinned`, or its champion.

    `obstacle` is any reason already known not to reuse it.
    """
    if pinned and obstacle:
        raise InputError(f"The job names a model, but cannot reuse one: {obstacle}. Leave model out.")
    empty = np.zeros(0, np.int64)
    if why := obstacle or unusable(folder, pinned):
        return PreviousModel("", why, origin, empty, empty, False)

    before: Origin = formats.load(Origin, Path(folder, "origin"))
    previous = mapped_to_run(folder, before, origin)
    reasons = {
        "its labels changed": before.labels != origin.labels,
        "its settings or its columns changed": before.settings != origin.settings,
        "the release changed": before.release != origin.release,
        "much of a source has changed since it was trained": too_much_changed(previous, left),
    }
    if not pinned and (why := next((reason for reason, holds in reasons.items() if holds), "")):
        return PreviousModel("", why, origin, empty, empty, False)
    return previous


def unusable(folder: str, pinned: bool = False) -> str:
    """Return why no run can reuse the model, or "" if one can. A damaged `pinned` model is an error."""
    if not folder:
        return "it has no model yet"
    try:
        if settings_of(Path(folder))["format"] < FORMAT_VERSION:
            return "its model has an earlier format, and is fitted anew"
        verify_checksums(Path(folder))
    except DamagedError as error:
        if pinned:
            raise InputError(f"{error} The job names this model, so leave model out first.") from None
        return "its model is damaged"
    return ""


def mapped_to_run(folder: str, before: Origin, origin: Origin) -> PreviousModel:
    """Map the records of the model in `folder`, whose origin is `before`, to those of this run's `origin`."""
    places, changed = [], []
    for was, now, count in zip((before.left, before.right), (origin.left, origin.right), before.changed, strict=True):
        places.append(pd.Index(now).get_indexer(was))
        changed.append(count + max(len(was), len(now)) - int((places[-1] >= 0).sum()))
    # With nothing changed, this run is the very one that made the model, and so finds all its values stored.
    unchanged = replace(origin, basis=before.basis).key == before.key
    origin = replace(origin, basis=before.basis if unchanged else before.key, trained=before.trained, changed=changed)
    return PreviousModel(folder, "", origin, places[0], places[1], before.given == origin.given)


def too_much_changed(previous: PreviousModel, left: EntitySet) -> bool:
    """Return whether too many records have changed: of a side since training, or of one dedupe source in this run."""
    if any(n > OUTGROWN * size for n, size in zip(previous.origin.changed, previous.origin.trained, strict=True)):
        return True
    fresh = pd.Series(np.bincount(previous.fresh[0], minlength=len(left)))
    return left.has_several_sources and bool((fresh.groupby(left.records["source"]).mean() > OUTGROWN).any())
