"""A judge's answers on a sample of a segmented ranking, and the figures of Seg-Align's tables that follow from them."""

from __future__ import annotations

from functools import cache

import numpy as np
import pandas as pd

from em_dagster.config.judges import Judging
from em_dagster.evaluation.ranking import ranking_metrics
from em_dagster.judging.chat import Chat
from em_dagster.judging.judges import LanguageJudge, open_chat
from em_dagster.judging.requests import trial_cases
from em_dagster.judging.segmenter import separation
from em_dagster.judging.verdicts import shifted, weigh
from em_dagster.storage.home import Home
from em_dagster.studies.catalogue import Dataset
from em_dagster.studies.cells import figures
from em_dagster.studies.small_models import POOL, WHOLE, Rankings

KINDS = {"trial": ("valid", True), "hard": ("test", True), "simple": ("test", False)}  # their split, and if hard


@cache
def _chat(spec: Judging) -> Chat:
    return open_chat(spec)


def answers(
    home: Home,
    spec: Judging,
    kinds: list[str],
    most: int | None,
    data: Dataset,
    rankings: Rankings,
    cases: pd.DataFrame,
) -> pd.DataFrame:
    """A docket with the kind as its purpose, the judge's score, and the mean seconds and tokens of a case."""
    found, chat = [], _chat(spec.but(prompt="paper", options=10))
    for kind in kinds:
        split, hard = KINDS[kind]
        entities = cases["left"][(cases["split"] == split) & (cases["hard"] == hard)].to_numpy()[:most]
        rows = trial_cases(rankings.ranked, entities, data.matches(split), True, spec.options)
        judge = LanguageJudge(data.left, data.right, spec, chat, home.replies)
        rows = rows.assign(purpose=kind, score=judge.scores(rows))
        spent = {cost: sum(getattr(reply, cost) for reply in judge.replies) for cost in ("seconds", "tokens")}
        found.append(rows.assign(**{cost: total / max(len(entities), 1) for cost, total in spent.items()}))
    return pd.concat(found, ignore_index=True)


def small_model_cell(data: Dataset, rankings: Rankings, cases: pd.DataFrame) -> pd.DataFrame:
    test, own = data.matches("test"), cases[cases["split"] == "test"]
    pools = {rankings.pool: rankings.ranked, POOL if rankings.pool == WHOLE else WHOLE: rankings.other}
    rows = [(pool, "Hits@1", ranking_metrics(pools[pool], test)["hits_at_1"], len(test)) for pool in (POOL, WHOLE)]
    ceiling = np.where(own["hard"], own["reachable"], own["right"]).mean()
    return figures([*rows, (f"{rankings.pool}, ceiling with a perfect judge", "Hits@1", ceiling, len(own))])


def judged_cell(pool: str, cases: pd.DataFrame, said: pd.DataFrame) -> pd.DataFrame:
    """As in a job: the verdicts on the sampled hard cases count as far as the trial says that they help."""
    own, hard = cases[cases["split"] == "test"], said[said["purpose"] == "hard"]
    weight = weigh(said[said["purpose"] == "trial"], exclusive=True)[0]
    verdict = weight * hard["score"].fillna(0).to_numpy()
    after = hard.assign(probability=shifted(hard["case"].to_numpy(), hard["probability"].to_numpy(), verdict, True))
    gained = _right(after, "probability").sum() - _right(hard, "probability").sum()
    hits = (own["right"].sum() + gained) / len(own)
    return figures(
        [(f"{pool}, judged", "Hits@1", hits, len(own)), (pool, "judge applied", float(weight > 0), len(own))]
    )


def ablation_cell(cases: pd.DataFrame, said: pd.DataFrame) -> pd.DataFrame:
    """With every verdict taken, as in the paper. The judge's part is estimated from the samples."""
    own = cases[cases["split"] == "test"]
    share, judge = own["hard"].mean(), {kind: _accuracy(said, kind, "score") for kind in ("hard", "simple")}
    on_hard, asked = share * judge["hard"], said[said["purpose"] != "trial"]["left"].nunique()
    return figures(
        [
            ("no judge", "Hits@1", own["right"].mean(), len(own)),
            ("judge on hard cases", "Hits@1", on_hard + (own["right"] & ~own["hard"]).mean(), asked),
            ("judge on all", "Hits@1", on_hard + (1 - share) * judge["simple"], asked),
        ]
    )


def segmenter_cell(k: int, cases: pd.DataFrame) -> pd.DataFrame:
    own = cases[cases["split"] == "test"]
    found = separation(own["hard"].to_numpy(), own["right"].to_numpy())
    shares = {name.replace("_", " "): value for name, value in found.items() if name != "cases" and value is not None}
    return figures([(f"k = {k}", name, value, len(own)) for name, value in shares.items()])


def accuracy_cell(prefix: str, said: pd.DataFrame) -> pd.DataFrame:
    """The small model and the judge on the same samples."""
    return figures(
        [
            (f"{prefix}{kind}, {who}", "accuracy", _accuracy(said, kind, column), rows["case"].nunique())
            for kind, rows in said[said["purpose"] != "trial"].groupby("purpose")
            for who, column in (("small model", "probability"), ("judge", "score"))
        ]
    )


def yes_no_cell(row: str, said: pd.DataFrame) -> pd.DataFrame:
    yes, true, asked = said["score"] > 0, said["label"] == 1, said["case"].nunique()
    found = {
        "precision": true[yes].mean(),
        "recall": (yes & true).sum() / max(asked, 1),
        "seconds": said["seconds"].mean(),
    }
    return figures([(row, metric, value, asked) for metric, value in found.items() if pd.notna(value)])


def cost_cell(k: int, said: pd.DataFrame) -> pd.DataFrame:
    cases = said[said["purpose"] != "trial"].drop_duplicates(["purpose", "case"])
    rows = [
        (f"{k} options, {kind}", "seconds", own["seconds"].mean(), len(own)) for kind, own in cases.groupby("purpose")
    ]
    return figures([*rows, (f"{k} options", "tokens", cases["tokens"].mean(), len(cases))])


def _right(rows: pd.DataFrame, column: str) -> pd.Series:
    """Whether each case's best option by the column is its partner. An abstention keeps the first."""
    return rows["label"][rows[column].fillna(0).groupby(rows["case"]).idxmax()] == 1


def _accuracy(said: pd.DataFrame, kind: str, column: str) -> float:
    right = _right(said[said["purpose"] == kind], column)
    return float(right.mean()) if len(right) else 0.0
