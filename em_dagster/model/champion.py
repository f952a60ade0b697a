"""Comparing a newly trained model with the job's champion, the registered model that runs reuse."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from em_dagster.model.contents import Model, Origin, Outcome
from em_dagster.model.reuse import mapped_to_run, too_much_changed, unusable
from em_dagster.scoring.pairs import CONFIDENT
from em_dagster.storage import formats


def is_worse(model: Model, champion: str) -> bool:
    """Return whether the model makes more held-out errors than the champion or, unlabelled, loses half its matches.

    Both are taken at even odds and without rules, on the records that both have seen. A champion that could not score
    today's records under today's settings is never better.
    """
    if unusable(champion) or len(model.run.left.edges) or (model.run.right and len(model.run.right.edges)):
        return False
    before: Origin = formats.load(Origin, Path(champion, "origin"))
    previous = mapped_to_run(champion, before, model.origin)
    if before.settings != model.origin.settings or too_much_changed(previous, model.run.left):
        return False
    scores = model.outcome.blind, previous.carried(formats.load(Outcome, Path(champion, "outcome")).blind)
    ours, theirs = (pairs.loc[pairs["probability"] > CONFIDENT, ["left", "right"]] for pairs in scores)
    if not len(model.run.labels):
        return 2 * len(theirs.merge(ours)) < len(theirs)
    held_out = model.outcome.held_out.drop(previous.with_new_records(model.outcome.held_out).index)

    def errors(likely: pd.DataFrame) -> int:
        return int((held_out["label"] == 1).sum() + (1 - 2 * held_out.merge(likely)["label"]).sum())

    return errors(ours) > errors(theirs)
