"""A model behind any OpenAI-compatible endpoint."""

from __future__ import annotations

import json
import os
import re
import time
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from em_dagster.config.judges import Judging
from em_dagster.core.errors import InputError
from em_dagster.judging.chat import Reply
from em_dagster.judging.prompts import Question
from em_dagster.judging.replies import chosen, log_probabilities

CONNECT_SECONDS = 5
MOST_LOGPROBS = 20  # that OpenAI gives for a token
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Servers disagree on the status codes of these errors, so they are recognised by their text.
BAD_KEY = re.compile(
    r"api[ _-]?key[^.]{0,20}(not valid|invalid|expired)|(invalid|incorrect)[^.]{0,12}api[ _-]?key", re.I
)
NO_QUOTA = re.compile(r"insufficient[ _](quota|credit|balance|funds)|credit balance|billing_hard_limit|PerDay", re.I)
FLAGGED = re.compile(r"flagged|moderation|content[ _](filter|policy|management)", re.I)
UNSUPPORTED = re.compile(r"unsupported|not supported|unrecognized|unknown|not permitted|instead", re.I)


class Endpoint:
    """A `Chat` that sends each question to an OpenAI-compatible server."""

    def __init__(self, spec: Judging) -> None:
        self._spec, self.concurrency = spec, spec.concurrency
        self.identity = repr([spec.endpoint, spec.model, spec.reply_tokens])
        self._refused: frozenset[str] = frozenset()  # the parameters that this server does not take

    @cached_property
    def _key(self) -> str:
        variable = self._spec.key_variable
        key = os.environ.get(variable, "").strip() if variable else "no-key"
        if not key or not (key.isascii() and key.isprintable()):
            raise InputError(f"The judge's key_variable is {variable}, which holds no usable key. Set it.")
        return key

    @cached_property
    def _client(self) -> Any:
        import openai

        spec = self._spec
        # Records go to the named endpoint alone: no redirect is followed, and a local server gets no proxy.
        http = openai.DefaultHttpxClient(
            follow_redirects=False, trust_env=urlsplit(spec.endpoint).hostname not in LOOPBACK
        )
        # The client would otherwise take these from OPENAI_* variables, which are meant for another host.
        ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
        headers: dict[str, Any] = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *ambient], openai.omit)
        return openai.OpenAI(
            base_url=spec.endpoint,
            api_key=self._key,
            timeout=openai.Timeout(spec.timeout, connect=CONNECT_SECONDS),
            max_retries=spec.retries,
            http_client=http,
            default_headers=headers | {"Authorization": f"Bearer {self._key}"},
        )

    def _parameters(self, question: Question) -> dict[str, Any]:
        schema = {
            "type": "object",
            "properties": {"answer": {"type": "string", "enum": question.answers}},
            "required": ["answer"],
            "additionalProperties": False,
        }
        wanted = {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "verdict", "strict": True, "schema": schema},
            },
            "temperature": 0,
            "logprobs": True,
            "top_logprobs": MOST_LOGPROBS,
            # Some servers silently ignore the newer name, and those that need it say so.
            "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens": self._spec.reply_tokens,
        }
        return {name: value for name, value in wanted.items() if name not in self._refused}

    def ask(self, question: Question) -> Reply:
        import openai

        spec, parameters, started = self._spec, self._parameters(question), time.monotonic()
        try:
            raw = self._client.chat.completions.with_raw_response.create(
                model=spec.model, messages=question.messages, **parameters
            )
            completion = raw.parse()
        except openai.APIConnectionError as error:
            if isinstance(error, openai.APITimeoutError) and "Connect" not in type(error.__cause__).__name__:
                return Reply(fault="timeouts", retries=spec.retries)
            raise InputError(
                f"The judge at {spec.endpoint} cannot be reached. Start it, or check the endpoint. "
                "The answers so far are kept."
            ) from None
        except openai.APIStatusError as error:
            return self._handle_error(error.status_code, error.response.text, question, parameters)
        except ValueError:  # a body that is not JSON
            return Reply(fault="server_errors")
        if not hasattr(completion, "choices"):
            raise InputError(f"{spec.endpoint} does not answer as a chat endpoint does. Its URL usually ends in /v1.")
        choice = next(iter(completion.choices or []), None)
        if fault := getattr(completion, "error", None) or getattr(choice, "error", None):  # as proxies send theirs
            code = str(fault.get("code") if isinstance(fault, dict) else "")
            return self._handle_error(
                int(code) if re.fullmatch(r"[45]\d\d", code) else 502, str(fault), question, parameters
            )
        message = getattr(choice, "message", None)
        text = content.strip() if isinstance(content := getattr(message, "content", None), str) else ""
        refused = getattr(message, "refusal", None) or getattr(choice, "finish_reason", None) == "content_filter"
        tokens = getattr(completion.usage, "total_tokens", None) or question.tokens
        cut = getattr(choice, "finish_reason", None) == "length" and chosen(text, question) is None
        fault = "refusals" if refused else "cut_short" if cut else "" if text else "empty_replies"
        found = log_probabilities(json.loads(raw.text)["choices"][0].get("logprobs"), text, question) if choice else []
        return Reply(text, fault, tokens, time.monotonic() - started, raw.retries_taken, log_probabilities=found)

    def _handle_error(self, status: int, body: str, question: Question, parameters: dict[str, Any]) -> Reply:
        """Return a failed reply, retry or raise. The server's own words are never passed on: they may quote the key."""
        spec = self._spec
        if status == 402 or NO_QUOTA.search(body):
            raise InputError(
                f"{spec.endpoint} says that the key's quota or credit is used up ({status}). Add some, and run again. "
                "The answers so far are kept."
            )
        if status in (400, 403) and FLAGGED.search(body):
            return Reply(fault="refusals")
        if status in (400, 403, 422, 500) and "logprobs" in parameters and "logprobs" in body.casefold():
            self._refused |= {"logprobs", "top_logprobs"}
            return self.ask(question)
        if status in (401, 403) or (status in (400, 422, 502) and BAD_KEY.search(body)):
            raise InputError(f"{spec.endpoint} refused the key ({status}). Check the judge's key_variable.")
        if status in (404, 405) or status < 400:
            raise InputError(
                f"{spec.endpoint} has no chat model '{spec.model}' ({status}). Check the URL and the name."
            )
        if status in (400, 422, 500):
            said = body.replace("json_schema", "response_format")
            named = {name for name in parameters if name in said}
            if named := named - (set() if UNSUPPORTED.search(body) else {"max_tokens", "max_completion_tokens"}):
                self._refused |= named
                return self.ask(question)
        if status >= 500 or status in (408, 429):
            return Reply(fault={408: "timeouts", 429: "rate_limits"}.get(status, "server_errors"), retries=spec.retries)
        return Reply(fault="rejections")
