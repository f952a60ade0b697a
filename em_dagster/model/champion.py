"""Whether a newly trained scorer is worse than the champion's."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from em_dagster.model.contents import Model, Origin, Outcome
from em_dagster.model.reuse import lined_up, outgrown, unusable
from em_dagster.scoring.pairs import CONFIDENT
from em_dagster.storage import formats


def is_worse(model: Model, champion: str) -> bool:
    """By its errors on the held-out labels or, with no labels, by losing half of the champion's likely pairs.

    Both are taken at even odds and without rules, on the records that both have seen. A champion that could not score
    today's records under today's settings is never better.
    """
    if unusable(champion) or len(model.run.left.edges) or (model.run.right and len(model.run.right.edges)):
        return False
    before: Origin = formats.load(Origin, Path(champion, "origin"))
    shared = lined_up(champion, before, model.origin)
    if before.settings != model.origin.settings or outgrown(shared, model.run.left):
        return False
    blind = model.outcome.blind, shared.carried(formats.load(Outcome, Path(champion, "outcome")).blind)
    ours, theirs = (pairs.loc[pairs["probability"] > CONFIDENT, ["left", "right"]] for pairs in blind)
    if not len(model.run.labels):
        return 2 * len(theirs.merge(ours)) < len(theirs)
    asked = model.outcome.held_out.drop(shared.touching_fresh(model.outcome.held_out).index)

    def errors(likely: pd.DataFrame) -> int:
        return int((asked["label"] == 1).sum() + (1 - 2 * asked.merge(likely)["label"]).sum())

    return errors(ours) > errors(theirs)
