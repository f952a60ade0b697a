"""A transformers model on this machine. It writes nothing: its reply is the log-probability of each allowed answer."""

from __future__ import annotations

import json
import time
from functools import cached_property
from itertools import takewhile
from operator import eq
from typing import Any

from scipy.special import log_softmax

from em_dagster.encoders.devices import device, inferred, precision
from em_dagster.encoders.loading import fingerprint, from_pretrained, without_control_tokens
from em_dagster.judging.chat import Reply
from em_dagster.judging.prompts import EXAMPLES, Question, worked_examples


class LocalModel:
    """A `Chat` that answers with the allowed answer whose logit is highest."""

    concurrency = 1

    def __init__(self, name: str) -> None:
        self.name, self.identity = name, f"local {fingerprint(name)} {EXAMPLES}"
        self._last: tuple[list[int], Any] = [], None  # the last prompt's tokens, and their keys and values

    @cached_property
    def tokenizer(self) -> Any:
        return from_pretrained("AutoTokenizer", self.name)

    @cached_property
    def model(self) -> Any:
        return from_pretrained("AutoModelForCausalLM", self.name, dtype=precision()).to(device()).requires_grad_(False)

    def ask(self, question: Question) -> Reply:
        model, tokenizer, started = self.model, self.tokenizer, time.monotonic()
        ids = tokenizer(self._framed(question), add_special_tokens=False)["input_ids"]
        if len(ids) > getattr(model.config, "max_position_embeddings", len(ids)):
            return Reply(fault="rejections")
        spaced = [f" {answer}" if question.lead else answer for answer in question.answers]
        allowed = [tokens[-1] for tokens in tokenizer(spaced, add_special_tokens=False)["input_ids"]]
        found = log_softmax(inferred(model, lambda rows: self._next_logits(rows[0])[allowed], [ids]))
        text = json.dumps({"answer": question.answers[found.argmax()]})
        return Reply(text, "", len(ids) + 1, time.monotonic() - started, log_probabilities=found.tolist())

    def _next_logits(self, ids: list[int]) -> Any:
        """Return the logits of the next token. The opening that the prompt shares with the last is not read again."""
        import torch
        from transformers.cache_utils import DynamicLayer

        (last, cache), self._last = self._last, ([], None)
        if shared := sum(takewhile(bool, map(eq, last, ids[:-1]))):
            cache.crop(shared - len(last))
        rest = torch.tensor([ids[shared:]], device=self.model.device)
        output = self.model(input_ids=rest, cache=cache if shared else None, use_cache=True, logits_to_keep=1)
        cache = getattr(output, "cache", None)
        if {*map(type, getattr(cache, "layers", ()))} == {DynamicLayer}:  # a window or a state cannot be wound back
            self._last = ids, cache
        return output.logits[0, -1]

    def _framed(self, question: Question) -> str:
        """Return the question as one prompt, in the model's chat template if it has one."""
        from jinja2 import TemplateError

        user = without_control_tokens(self.tokenizer, question.user)
        system, turns = question.messages[0], [*worked_examples(question), {"role": "user", "content": user}]
        if not self.tokenizer.chat_template:
            return "\n".join([*(turn["content"] for turn in (system, *turns)), question.lead])
        frame = {"tokenize": False, "add_generation_prompt": True}
        try:
            text = self.tokenizer.apply_chat_template([system, *turns], **frame)
        except TemplateError:  # some models have no system role
            first = {"role": "user", "content": f"{question.system}\n{turns[0]['content']}"}
            text = self.tokenizer.apply_chat_template([first, *turns[1:]], **frame)
        return str(text) + question.lead
