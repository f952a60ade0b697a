"""Reading a reply strictly: it names one option, or it is an abstention."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.special import log_softmax

from em_dagster.judging.prompts import Question

OPENING = re.compile(r"(?:the (?:option|answer) is\s*:?|answer:)\s*", re.IGNORECASE)
LETTER = re.compile(r"\(?([A-U])(?:\Z|[.:)\n]|(_))(.*)", re.DOTALL)
AROUND = ' "\n:}.'  # what may share a token with an answer
UNLISTED = 1e-30
YES_NO = re.compile(r"(yes|no)(?:\Z|[.,!\n])", re.IGNORECASE)


def chosen(reply: str, question: Question) -> int | None:
    """Return the index of the answer that the reply names, or None if it names none or is ambiguous."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return question.answers.index(json.loads(reply)["answer"])
    text = reply.replace("*", "").strip()
    if question.answers == ["Yes", "No"]:
        return question.answers.index(found[1].title()) if (found := YES_NO.match(text)) else None
    text = text[opening.end() :] if (opening := OPENING.match(text)) else text
    names = [_bare(option) for option in question.options]
    readings = {at for at, name in enumerate(names) if name and name == _bare(text)}
    found = LETTER.fullmatch(text)
    if found and found[1] in question.answers and not (readings and _bare(found[3])):
        own, rest = question.answers.index(found[1]), _bare(found[3])
        # "D_Never" is a letter only if option D goes on so, and "A. J. Cronin, surely" may be a name.
        others = any(name and said.startswith(name) for name in names for said in (rest, _bare(text)))
        if rest == names[own] or not rest or not (found[2] or (others and not rest.startswith(names[own]))):
            readings.add(own)
    return readings.pop() if len(readings) == 1 else None


def log_probabilities(given: Any, reply: str, question: Question) -> list[float]:
    """Return each answer's log-probability at the token where the reply names one, from an endpoint's `logprobs`.

    It is empty if the server gives none that bear out the reply. An answer that is not listed is all but impossible.
    """
    with suppress(LookupError, TypeError, AttributeError, ValueError):
        answer = question.answers[chosen(reply, question)]  # type: ignore[index]  # an abstention is a TypeError
        token = [each for each in given["content"] if each["token"].strip(AROUND) == answer][-1]
        totals = dict.fromkeys(question.answers, UNLISTED)
        for each in token["top_logprobs"]:
            if (word := each["token"].strip(AROUND)) in totals:
                totals[word] += np.exp(float(each["logprob"]))
        found = np.log([*totals.values()])
        if totals[answer] == max(totals.values()) > UNLISTED and np.isfinite(found).all():
            return [*map(float, log_softmax(found))]
    return []


def _bare(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))
