"""The judge requests: what a judge will be asked, in order and within the job's caps.

They have a row for each option of each case: case, purpose, left, right, probability, and label where it is known. The
purpose is "hard" for a real case. Three others test the judge: "trial" (a held-out hard case), "twin" (the same without
its partner) and "floor" (an easy case whose answer is certain).
"""

from __future__ import annotations

import hashlib

import numpy as np
import pandas as pd

from em_dagster.config.judges import Judging
from em_dagster.judging.hard_cases import BEYOND_DOUBT, Segmentation
from em_dagster.judging.prompts import Question, described, question
from em_dagster.reading.entities import EntitySet
from em_dagster.reading.labels import Labels
from em_dagster.scoring.competition import limits, places
from em_dagster.scoring.pairs import labels_of
from em_dagster.scoring.scorer import Training

MAX_CALLS, MAX_PAIRS = 500, 10_000  # by default, for a language model and for a cross-encoder
FEWEST_TRIED = 10  # held-out hard cases that are enough to test the judge without floor cases
FLOOR_CASES, FLOOR_SHUFFLES = 30, 4  # a tiny job asks about each of its certain pairs several times
CERTAIN = 0.95
TESTING_SHARE = 0.4  # the share of the caps that may go to testing the judge
COLUMNS = ["case", "purpose", "left", "right", "probability", "label"]


def judge_requests(
    left: EntitySet,
    right: EntitySet,
    training: Training,
    scored: pd.DataFrame,
    labels: Labels,
    segmentation: Segmentation,
    hard: pd.DataFrame,
    spec: Judging,
) -> pd.DataFrame:
    """Return the cases that test the judge, then the hard ones. Each question's first row has its calls and tokens."""
    exclusive = limits(training.scorer.cardinality)[0] and left is not right
    trial = trial_cases(training.validation_scores, segmentation.trial, labels.pairs, exclusive, spec.options)
    parts = [trial]
    if spec.prompt != "paper" and (labels.pairs["label"] == 1).all():
        parts.append(_without_partner(trial, exclusive))
    if trial["case"].nunique() < FEWEST_TRIED:
        parts.append(_floor_cases(scored, spec))
    testing = _numbered(pd.concat(parts).sort_values("case", kind="stable"))
    undecided = scored["label"].isna()
    if not (exclusive or spec.pair_by_pair):  # the judge picks one option, so a sure partner would hide the others
        undecided &= scored["probability"].between(BEYOND_DOUBT, CERTAIN)
    asked = _numbered(best_options(scored[undecided], hard["left"].to_numpy(), spec.options))

    caps = np.array([spec.max_calls or (MAX_PAIRS if spec.cross_encoder else MAX_CALLS), spec.max_tokens or np.inf])
    testing = _within_caps(left, right, testing, TESTING_SHARE * caps, spec)
    asked = _within_caps(left, right, asked, caps - testing[["calls", "tokens"]].sum().to_numpy(), spec)
    return _numbered(pd.concat([testing, asked])) if len(asked) else asked


def best_options(ranked: pd.DataFrame, entities: np.ndarray, most: int) -> pd.DataFrame:
    """Return a case for each of the left `entities`, in their order, with its `most` likeliest options, best first."""
    rows = ranked[ranked["left"].isin(entities) & (ranked["probability"] > 0)]
    rows = rows[places(rows["left"].to_numpy(), rows["probability"].to_numpy()) < most]
    rows = rows.assign(case=pd.Index(entities).get_indexer(rows["left"]), purpose="hard", label=np.nan)
    return rows.sort_values(["case", "probability"], ascending=[True, False], ignore_index=True)[COLUMNS]


def trial_cases(
    ranked: pd.DataFrame, entities: np.ndarray, known: pd.DataFrame, exclusive: bool, most: int
) -> pd.DataFrame:
    """Return the entities' cases with their `known` labels. If `exclusive`, a match's competitors are non-matches."""
    rows = best_options(ranked, entities, most)
    label = labels_of(rows, known)
    if exclusive:
        label = np.where(np.isnan(label) & rows["left"].isin(known["left"][known["label"] == 1]), 0, label)
    return rows.assign(purpose="trial", label=label)


def _without_partner(trial: pd.DataFrame, exclusive: bool) -> pd.DataFrame:
    """Return every other trial case less its partner, or all-match labels would reward a judge that never says none."""
    partner = trial[trial["label"] == 1].groupby("case")["probability"].sum()
    rows = trial[trial["case"].isin(partner.index) & (trial["label"] != 1) & (trial["case"] % 2 == 0)]
    rest = np.maximum(1 - rows["case"].map(partner), 1e-6) if exclusive else 1
    return rows.assign(purpose="twin", label=0.0, probability=np.minimum(rows["probability"] / rest, 1))


def _floor_cases(scored: pd.DataFrame, spec: Judging) -> pd.DataFrame:
    """Return certain pairs among their competitors, shuffled. If the judge can say none, a third lack the partner."""
    certain = scored["left"][scored["probability"] > CERTAIN].unique()
    rows = best_options(scored.assign(probability=scored["probability"] + 1e-12), certain, spec.options)
    rows = rows[(rows["probability"] > CERTAIN) | (rows["probability"] < 1 - CERTAIN)]
    rows = rows.assign(purpose="floor", label=(rows["probability"] > CERTAIN).astype(float))
    rows = rows[rows.groupby("case")["label"].transform("min") == 0]
    rows = rows.groupby("case").head(2) if spec.pair_by_pair else rows
    rows = pd.concat(rows.assign(case=rows["case"] + turn * len(certain)) for turn in range(FLOOR_SHUFFLES))
    rows = rows.assign(case=pd.factorize(rows["case"], sort=True)[0])
    rows = rows[
        (rows["case"] < FLOOR_CASES) & ~((rows["case"] % 3 == 2) & (rows["label"] == 1) & (spec.prompt != "paper"))
    ]
    return rows.sample(frac=1, random_state=0).sort_values("case", kind="stable")


def _numbered(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(case=rows.groupby(["case", "purpose"], sort=False).ngroup()).reset_index(drop=True)


def _within_caps(
    left: EntitySet, right: EntitySet, rows: pd.DataFrame, caps: np.ndarray, spec: Judging
) -> pd.DataFrame:
    """Return the first whole cases that fit within the caps on calls and tokens."""
    rows = rows[rows["case"] < caps[0]].reset_index(drop=True).assign(calls=0, tokens=0)
    if spec.cross_encoder:
        rows["calls"] = 1
    else:
        asked = questions(left, right, rows, spec)
        firsts = [places[0] for places, _ in asked]
        rows.loc[firsts, "calls"] = 1
        rows.loc[firsts, "tokens"] = np.array([each.tokens + spec.reply_tokens for _, each in asked], int)
    spent = rows.groupby("case")[["calls", "tokens"]].sum().cumsum()
    return rows[rows["case"].isin(spent.index[(spent <= caps).all(axis=1)])]


def questions(
    left: EntitySet, right: EntitySet, rows: pd.DataFrame, spec: Judging
) -> list[tuple[np.ndarray, Question]]:
    """Return each question for a language model, with the positions of the rows that it is about, as shown.

    The default prompt shuffles its options, so that a model's liking for a letter can be told from their rank.
    """
    a, b = described(left, rows["left"].unique(), spec.prompt), described(right, rows["right"].unique(), spec.prompt)
    lefts, rights = rows["left"].to_numpy(), rows["right"].to_numpy()
    groups = np.arange(len(rows))[:, None] if spec.pair_by_pair else rows.groupby("case").indices.values()
    if spec.prompt == "default":
        groups = [np.array(sorted(at, key=lambda row: _lot(a[lefts[row]], b[rights[row]]))) for at in groups]
    return [(at, question(spec.prompt, a[lefts[at[0]]], [b[option] for option in rights[at]])) for at in groups]


def _lot(subject: str, option: str) -> bytes:
    return hashlib.sha256(f"{subject}\0{option}".encode(errors="replace")).digest()
