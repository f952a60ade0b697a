"""The figures of Seg-Align's tables, from rankings, their segments and a judge's answers."""

from __future__ import annotations

import numpy as np
import pandas as pd

from em_dagster.evaluation.ranking import partner_ranks
from em_dagster.judging.segmenter import separation
from em_dagster.judging.verdicts import shifted, weigh
from em_dagster.studies.catalogue import Dataset
from em_dagster.studies.figures import figures, mean_of
from em_dagster.studies.rankings import POOL, WHOLE, Rankings


def small_model_cell(data: Dataset, rankings: Rankings, segments: pd.DataFrame) -> pd.DataFrame:
    """Return Hits@1 with no judge in both pools, and its ceiling with a perfect judge."""
    test, own = data.matches("test"), segments[segments["split"] == "test"]
    pools = {rankings.pool: rankings.ranked, POOL if rankings.pool == WHOLE else WHOLE: rankings.other}
    rows = [mean_of(pool, "Hits@1", _hits(pools[pool], test), pool) for pool in (POOL, WHOLE)]
    ceiling, row = np.where(own["hard"], own["reachable"], own["right"]), "ceiling with a perfect judge"
    return pd.concat([*rows, figures([(f"{rankings.pool}, {row}", "Hits@1", ceiling.mean(), len(own))])])


def stage_cell(row: str, data: Dataset, rankings: Rankings) -> pd.DataFrame:
    """Return Hits@1 against the test targets."""
    return mean_of(row, "Hits@1", _hits(rankings.ranked, data.matches("test")))


def _hits(ranked: pd.DataFrame, matches: pd.DataFrame) -> np.ndarray:
    """Return whether each of the matches is ranked first, with no tie."""
    return partner_ranks(ranked, matches) <= 1


def judged_cell(pool: str, segments: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """Return Hits@1 with the judge. As in a job, its verdicts are weighted by how far they help on validation."""
    own, hard = segments[segments["split"] == "test"], answers[answers["purpose"] == "hard"]
    weight = _weight(answers)
    after = _with_verdicts(hard, weight * hard["score"])
    gained = _right(after, "probability").sum() - _right(hard, "probability").sum()
    hits = (own["right"].sum() + gained) / len(own)
    return figures(
        [(f"{pool}, judged", "Hits@1", hits, len(own)), (pool, "judge applied", float(weight > 0), len(own))]
    )


def gain_cell(answers: pd.DataFrame) -> pd.DataFrame:
    """Return the figures of the hard cases: by the engine, by the judge, and by both as a job would weigh them.

    Accuracy is of the first answer. A case is decided rightly if each of its pairs is on the right side of even odds.
    Every case has a partner, so mere confidence gains there. The control has that, and knows nothing of the records.
    """
    hard = answers[answers["purpose"] == "hard"]
    weights = {column: _weight(answers.assign(score=answers[column])) for column in ("choice", "score")}
    by_rank = hard["score"].groupby(hard.groupby("case").cumcount()).transform("mean")
    verdicts = {
        "engine": 0 * by_rank,
        "control": weights["score"] * by_rank,
        "with the first choice": weights["choice"] * hard["choice"],
        "with log-probabilities": weights["score"] * hard["score"],
    }
    found = []
    for row, verdict in verdicts.items():
        own = _with_verdicts(hard, verdict)
        decided = ((own["probability"] > 0.5) == (own["label"] == 1)).groupby(own["case"]).all()
        found += [mean_of(row, "accuracy", _right(own, "probability")), mean_of(row, "decided rightly", decided)]
    tried = answers["case"][answers["purpose"] == "trial"].nunique()
    rows = [(row, "weight", weight, tried) for row, weight in zip([*verdicts][2:], weights.values(), strict=True)]
    return pd.concat([*found, mean_of("judge alone", "accuracy", _right(hard, "score")), figures(rows)])


def _weight(answers: pd.DataFrame) -> float:
    return weigh(answers[answers["purpose"] == "trial"], exclusive=True)[0]


def _with_verdicts(rows: pd.DataFrame, verdict: pd.Series) -> pd.DataFrame:
    case, probability = rows["case"].to_numpy(), rows["probability"].to_numpy()
    return rows.assign(probability=shifted(case, probability, verdict.fillna(0).to_numpy(), exclusive=True))


def ablation_cell(segments: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """Return Hits@1 with every verdict taken, as in the paper. The judge's accuracy is estimated from the samples."""
    own = segments[segments["split"] == "test"]
    share, judge = own["hard"].mean(), {kind: _accuracy(answers, kind, "score") for kind in ("hard", "simple")}
    on_hard, asked = share * judge["hard"], answers[answers["purpose"] != "trial"]["left"].nunique()
    return figures(
        [
            ("no judge", "Hits@1", own["right"].mean(), len(own)),
            ("judge on hard cases", "Hits@1", on_hard + (own["right"] & ~own["hard"]).mean(), asked),
            ("judge on all", "Hits@1", on_hard + (1 - share) * judge["simple"], asked),
        ]
    )


def segmenter_cell(k: int, segments: pd.DataFrame) -> pd.DataFrame:
    """Return how well the hard cases single out the wrong first answers."""
    own = segments[segments["split"] == "test"]
    found = separation(own["hard"].to_numpy(), own["right"].to_numpy())
    shares = {name.replace("_", " "): value for name, value in found.items() if name != "cases" and value is not None}
    return figures([(f"k = {k}", name, value, len(own)) for name, value in shares.items()])


def accuracy_cell(prefix: str, answers: pd.DataFrame) -> pd.DataFrame:
    """Return the accuracy of the small model and of the judge, on the same hard cases and simple ones."""
    return figures(
        [
            (f"{prefix}{kind}, {who}", "accuracy", _accuracy(answers, kind, column), rows["case"].nunique())
            for kind, rows in answers[answers["purpose"] != "trial"].groupby("purpose")
            for who, column in (("small model", "probability"), ("judge", "score"))
        ]
    )


def yes_no_cell(row: str, answers: pd.DataFrame) -> pd.DataFrame:
    """Return the precision, recall and time of yes-no questions."""
    yes, true, asked = answers["score"] > 0, answers["label"] == 1, answers["case"].nunique()
    found = {
        "precision": true[yes].mean(),
        "recall": (yes & true).sum() / max(asked, 1),
        "seconds": answers["seconds"].mean(),
    }
    return figures([(row, metric, value, asked) for metric, value in found.items() if pd.notna(value)])


def cost_cell(k: int, answers: pd.DataFrame) -> pd.DataFrame:
    """Return the judge's mean seconds and tokens for a case."""
    cases = answers[answers["purpose"] != "trial"].drop_duplicates(["purpose", "case"])
    rows = [
        (f"{k} options, {kind}", "seconds", own["seconds"].mean(), len(own)) for kind, own in cases.groupby("purpose")
    ]
    return figures([*rows, (f"{k} options", "tokens", cases["tokens"].mean(), len(cases))])


def _right(rows: pd.DataFrame, column: str) -> pd.Series:
    """Return whether each case's best option by the column is its match. An abstention keeps the first."""
    return rows["label"][rows[column].fillna(0).groupby(rows["case"]).idxmax()] == 1


def _accuracy(answers: pd.DataFrame, kind: str, column: str) -> float:
    right = _right(answers[answers["purpose"] == kind], column)
    return float(right.mean()) if len(right) else 0.0
