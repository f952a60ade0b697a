"""Putting many questions to a language model, and keeping each answer as it arrives."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Protocol

from em_dagster.core.progress import working
from em_dagster.judging.prompts import Question
from em_dagster.storage.caches import Cache

GIVE_UP = 10  # failures in a row after which the rest is left for the next run
# Replies with these faults are not cached, and so are asked again next time.
FAILURES = ("rate_limits", "timeouts", "server_errors", "rejections", "empty_replies", "cut_short")
UNASKED = "unasked"


@dataclass(frozen=True)
class Reply:
    """A model's reply to one question. `fault` is empty, one of FAILURES, "refusals" or UNASKED.

    `log_probabilities` has one for each allowed answer, if the model gives them.
    """

    text: str = ""
    fault: str = ""
    tokens: int = 0
    seconds: float = 0.0
    retries: int = 0
    cached: bool = False
    log_probabilities: list[float] = field(default_factory=list)


class Chat(Protocol):
    """A language model that answers one question at a time."""

    identity: str  # changes whenever the answers would
    concurrency: int

    def ask(self, question: Question) -> Reply:
        """Return the model's reply. Raises InputError if no question can succeed."""


def ask_all(chat: Chat, questions: Sequence[Question], cache: Path, most_tokens: float = float("inf")) -> list[Reply]:
    """Return a reply for each question, from the cache or else by asking each distinct one once, in order.

    Asking stops when the tokens that the replies report reach `most_tokens`.
    """
    keys = [hashlib.sha256(json.dumps([chat.identity, asdict(q)]).encode()).digest() for q in questions]
    with closing(Cache(cache, "replies", "reply")) as store:
        kept = {key: replace(Reply(**json.loads(reply)), cached=True) for key, reply in store.get(keys).items()}
        replies = {key: reply for key, reply in kept.items() if reply.fault not in FAILURES}
        waiting = [item for item in dict(zip(keys, questions, strict=True)).items() if item[0] not in replies][::-1]
        running: dict[Future[Reply], bytes] = {}
        spent, failures, width, error = sum(reply.tokens for reply in replies.values()), 0, 1, None
        with ThreadPoolExecutor(chat.concurrency) as pool, working("  questions", len(waiting)) as advance:
            while True:
                # The first goes alone, so that a bad key costs one call.
                while waiting and len(running) < width and failures < GIVE_UP and spent < most_tokens and not error:
                    key, question = waiting.pop()
                    running[pool.submit(chat.ask, question)] = key
                if not running:
                    break
                for done in wait(running, return_when=FIRST_COMPLETED).done:
                    key = running.pop(done)
                    if done.exception():  # raised once the others, which are paid for, have been kept
                        error = done.exception()
                        continue
                    reply = replies[key] = done.result()
                    if reply.fault not in FAILURES:
                        store.put({key: json.dumps(asdict(reply))})
                    failures = failures + 1 if reply.fault in FAILURES else 0
                    spent, width = spent + reply.tokens, chat.concurrency
                    advance()
    if error:
        raise error
    first = {key: at for at, key in reversed(list(enumerate(keys)))}
    found = [replies.get(key, Reply(fault=UNASKED)) for key in keys]
    return [reply if first[keys[at]] == at else replace(reply, cached=True) for at, reply in enumerate(found)]
