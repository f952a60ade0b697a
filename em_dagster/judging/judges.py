"""The judges, which give each requested pair a score from -1 (surely no match) to 1. An abstention is NaN."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from em_dagster.config.judges import Judging
from em_dagster.encoders.cross import CrossEncoder
from em_dagster.encoders.examples import with_texts
from em_dagster.judging.chat import UNASKED, Chat, Reply, ask_all
from em_dagster.judging.endpoint import Endpoint
from em_dagster.judging.local import LocalModel
from em_dagster.judging.replies import chosen
from em_dagster.judging.requests import questions
from em_dagster.reading.entities import EntitySet

SURE_LOG_ODDS = 5.0  # a judge's own log-odds that count as a full verdict
UNBIASED_CASES = 5  # cases with no liking for any letter that are assumed, so that the first few prove little


class Judge(Protocol):
    """A model that reranks the hard cases. `scores` takes rows of the judge requests."""

    def scores(self, rows: pd.DataFrame) -> np.ndarray: ...

    def usage(self) -> dict[str, int]:
        """Return what all its questions so far have cost, and how many failed in each way."""


def open_chat(spec: Judging) -> Chat:
    return LocalModel(spec.local) if spec.local else Endpoint(spec)


def letter_bias(replies: list[Reply]) -> np.ndarray:
    """Return each letter's mean lead over its fellows. The options were shuffled, so any lead is bias."""
    total, count = np.zeros(len(ascii_uppercase)), np.full(len(ascii_uppercase), UNBIASED_CASES)
    for options in (np.maximum(reply.log_probabilities[:-1], -SURE_LOG_ODDS) for reply in replies):
        if len(options) > 1:
            total[: len(options)] += options - options.mean()
            count[: len(options)] += 1
    return total / count


@dataclass
class LanguageJudge:
    """A judge that puts each case, or each pair, to a language model.

    An option's score is its log-odds against "none of these". A model that gives no log-probabilities is taken to be
    sure of its answer, and so is any with `first_choice`.
    """

    left: EntitySet
    right: EntitySet
    spec: Judging
    chat: Chat
    cache: Path
    first_choice: bool = False
    replies: list[Reply] = field(default_factory=list)
    unreadable: int = 0

    def scores(self, rows: pd.DataFrame) -> np.ndarray:
        asked, scores = questions(self.left, self.right, rows, self.spec), np.full(len(rows), np.nan)
        allowance = (self.spec.max_tokens or np.inf) - sum(reply.tokens for reply in self.replies)
        replies = ask_all(self.chat, [question for _, question in asked], self.cache, allowance)
        self.replies += replies
        bias = letter_bias(self.replies if self.spec.prompt == "default" else [])
        for (places, question), reply in zip(asked, replies, strict=True):
            if (answer := None if reply.fault else chosen(reply.text, question)) is None:
                self.unreadable += not reply.fault
                continue
            own = np.where(np.arange(len(question.answers)) == answer, 0, -np.inf)
            if reply.log_probabilities and not self.first_choice:
                own = log_softmax(reply.log_probabilities - np.r_[bias[: len(own) - 1], 0])
            own = np.maximum(own / SURE_LOG_ODDS, -1)
            # The paper's prompt forces a choice, so it says less of whether there is a partner at all.
            scores[places] = own + 0.5 if self.spec.prompt == "paper" else own[:-1] - own[-1]
        return scores

    def usage(self) -> dict[str, int]:
        paid = [reply for reply in self.replies if not reply.cached and reply.fault != UNASKED]
        counts = Counter(reply.fault for reply in self.replies if reply.fault)
        counts.update(retries=sum(reply.retries for reply in paid), unreadable=self.unreadable)
        cached = sum(reply.cached for reply in self.replies)
        return {"calls": len(paid), "tokens": sum(reply.tokens for reply in paid), "cached": cached, **+counts}


@dataclass
class PairJudge:
    """A judge that scores each pair with a cross-encoder."""

    encoder: CrossEncoder
    left_corpus: pd.DataFrame
    right_corpus: pd.DataFrame
    calls: int = 0

    def scores(self, rows: pd.DataFrame) -> np.ndarray:
        self.calls += len(rows)
        log_odds = self.encoder.scores(with_texts(rows, self.left_corpus, self.right_corpus))
        return np.clip(log_odds / SURE_LOG_ODDS, -1, 1)

    def usage(self) -> dict[str, int]:
        return {"calls": self.calls}
