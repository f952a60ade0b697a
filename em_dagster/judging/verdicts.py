"""Testing a judge on cases with known answers, and applying its verdicts as far as the test says that they help."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from em_dagster.config.settings import Cardinality
from em_dagster.judging.judges import Judge
from em_dagster.judging.requests import FEWEST_TRIED
from em_dagster.scoring.competition import capped, limits

WEIGHTS = np.r_[0, np.geomspace(0.25, 16, 25)]  # the log-odds that a full verdict may be worth
SIGNIFICANT = 2.0  # the gain in log-likelihood that chance gives a useless judge about one time in forty
FLOOR_ACCURACY, FEWEST_FLOOR = 0.85, 12  # guessing between two options passes this one time in three hundred
UNTRIED_WEIGHT = 3.0  # for a judge tested only on floor cases: it overturns odds of 20 to 1, and no more
MIN_PROBABILITY = 1e-4  # no judged option is taken to be less likely, or a verdict could never reach it


@dataclass(frozen=True)
class Verdicts:
    """A judge's verdicts and report. `pairs` has left, right and verdict (log-odds), and is empty if it failed."""

    pairs: pd.DataFrame
    report: dict[str, Any]

    def figures(self) -> dict[str, Any]:
        return self.report


def adjudicate(judge: Judge, name: str, rows: pd.DataFrame, cardinality: Cardinality) -> Verdicts:
    """Put the judge requests in `rows` to the judge. The hard cases are asked only if it passes the test cases."""
    testing, hard = (rows[(rows["purpose"] == "hard") == real].reset_index(drop=True) for real in (False, True))
    weight, trial = weigh(testing.assign(score=judge.scores(testing)), limits(cardinality)[0])
    asked = hard if weight else hard[:0]
    pairs = asked[["left", "right"]].assign(verdict=weight * judge.scores(asked)).dropna()
    report = {"model": name, "applied": bool(weight), "weight": weight, "cases": pairs["left"].nunique(), **trial}
    return Verdicts(pairs, report | {"usage": judge.usage()})


def weigh(rows: pd.DataFrame, exclusive: bool) -> tuple[float, dict[str, Any]]:
    """Return the log-odds that a full verdict is worth, 0 if the judge fails its test, and the test's figures."""
    floor, tried = (rows[(rows["purpose"] == "floor") == is_floor] for is_floor in (True, False))
    score, real = tried["score"].fillna(0).to_numpy(), (tried["purpose"] == "trial").to_numpy()
    label, case = tried["label"].to_numpy(), tried["case"].to_numpy()

    def outcome(weight: float, score: np.ndarray = score) -> tuple[np.ndarray, int]:
        """Return each pair's log-likelihood, and the number of cases with no pair misjudged."""
        probability = shifted(case, tried["probability"].to_numpy(), weight * score, exclusive).clip(
            MIN_PROBABILITY, 1 - MIN_PROBABILITY
        )
        wrong = np.unique(case[np.abs(probability - label) > 0.5])
        return np.nan_to_num(np.log(1 - np.abs(probability - label))), len(np.unique(case)) - len(wrong)

    right_before = outcome(0)[1]
    if len(np.unique(case[real])) >= FEWEST_TRIED:
        weight = float(max(WEIGHTS, key=lambda weight: outcome(weight)[0].sum()))
        after, right_after = outcome(weight)
        # The baseline ignores the records and gives each position its mean score: even that could mend a skewed scorer.
        by_position = pd.Series(score).groupby(tried.groupby("case").cumcount().to_numpy()).transform("mean").to_numpy()
        gain = after[real].sum() - max(outcome(each, by_position)[0][real].sum() for each in WEIGHTS)
        passed, figures = right_after > right_before and gain >= SIGNIFICANT, {}
    else:
        right = _chose_rightly(floor)
        weight, right_after = UNTRIED_WEIGHT, outcome(UNTRIED_WEIGHT)[1]
        passed = len(right) >= FEWEST_FLOOR and right.mean() >= FLOOR_ACCURACY and right_after >= right_before
        figures = {"floor": {"cases": len(right), "right": int(right.sum())}}
    if len(tried):
        figures["trial"] = {"cases": len(np.unique(case)), "right_before": right_before, "right_after": right_after}
    return weight if passed else 0.0, figures


def _chose_rightly(rows: pd.DataFrame) -> pd.Series:
    """Return whether each case's first choice is a partner, or none if it has none. An abstention is wrong."""
    cases = rows.groupby("case")
    best, partnered = cases["score"].transform("max"), cases["label"].transform("max") == 1
    wrong = (rows["score"] == best) & ((best > 0) & (rows["label"] != 1) | (best <= 0) & partnered)
    return ~(wrong | rows["score"].isna()).groupby(rows["case"]).any()


def shifted(case: np.ndarray, probability: np.ndarray, verdict: np.ndarray, exclusive: bool) -> np.ndarray:
    """Return the probabilities with each verdict added to the log-odds. If `exclusive`, a case's options compete."""
    probability = np.where(verdict != 0, probability.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY), probability)
    if not exclusive:
        return expit(logit(probability) + verdict)
    odds = probability * np.exp(verdict)
    alone = np.maximum(1 - np.bincount(case, probability), MIN_PROBABILITY * (np.bincount(case, np.abs(verdict)) > 0))
    return odds / (np.bincount(case, odds) + alone)[case]


def with_verdicts(scored: pd.DataFrame, verdicts: Verdicts, cardinality: Cardinality) -> pd.DataFrame:
    """Apply the verdicts to the scored pairs. A pair that a label or a rule decides, or rules out, stays as it is."""
    verdict = scored[["left", "right"]].merge(verdicts.pairs, how="left")["verdict"].fillna(0).to_numpy()
    probability = scored["probability"].to_numpy()
    verdict = np.where(scored["label"].isna() & scored["rule"].isna() & (probability > 0), verdict, 0)
    if not verdict.any():
        return scored
    probability = shifted(scored["left"].to_numpy(), probability, verdict, limits(cardinality)[0])
    return scored.assign(probability=capped(scored, probability, cardinality), verdict=verdict)
