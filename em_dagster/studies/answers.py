"""A judge's answers on samples of the hard cases and the simple ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from em_dagster.config.judges import Judging
from em_dagster.judging.chat import Chat
from em_dagster.judging.hard_cases import doubt_of
from em_dagster.judging.judges import LanguageJudge, open_chat
from em_dagster.judging.requests import trial_cases
from em_dagster.storage.home import Home
from em_dagster.studies.catalogue import Dataset
from em_dagster.studies.rankings import Rankings

KINDS = {"trial": ("valid", True), "hard": ("test", True), "simple": ("test", False)}  # their split, and if hard


@cache
def _chat(spec: Judging) -> Chat:
    return open_chat(spec)


def ask_judge(
    home: Home,
    spec: Judging,
    kinds: Sequence[str],
    most: int | None,
    trials: int | None,
    data: Dataset,
    rankings: Rankings,
    segments: pd.DataFrame,
) -> pd.DataFrame:
    """Return each case's options, with its kind as `purpose`, and the mean seconds and tokens.

    `score` is the judge's, and `choice` that of its first choice alone. The default prompt is put as in a job, to the
    most doubtful cases. The paper's prompts are put to a random sample.
    """
    found, chat = [], _chat(spec.but(prompt="paper", options=10))
    for kind in kinds:
        split, hard = KINDS[kind]
        entities = segments["left"][(segments["split"] == split) & (segments["hard"] == hard)].to_numpy()
        if spec.prompt == "default":
            entities = entities[np.argsort(-doubt_of(rankings.ranked, entities), kind="stable")]
        entities = entities[: trials if kind == "trial" else most]
        rows = trial_cases(rankings.ranked, entities, data.matches(split), True, spec.options)
        judge = LanguageJudge(data.left, data.right, spec, chat, home.replies)
        rows = rows.assign(purpose=kind, score=judge.scores(rows))
        spent = {cost: sum(getattr(reply, cost) for reply in judge.replies) for cost in ("seconds", "tokens")}
        rows["choice"] = replace(judge, first_choice=True, replies=[]).scores(rows)
        found.append(rows.assign(**{cost: total / max(len(entities), 1) for cost, total in spent.items()}))
    return pd.concat(found, ignore_index=True)
