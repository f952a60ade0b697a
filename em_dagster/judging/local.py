"""A transformers model on this machine. It does not write a reply: its likeliest allowed answer is the reply."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from em_dagster.encoders.devices import device, inferred, precision
from em_dagster.encoders.loading import fingerprint, from_pretrained, without_control_tokens
from em_dagster.judging.chat import Reply
from em_dagster.judging.prompts import Question


class LocalModel:
    """A `Chat` that answers with the allowed answer whose logit is highest."""

    concurrency = 1

    def __init__(self, name: str) -> None:
        self.name, self.identity = name, f"local {fingerprint(name)}"

    @cached_property
    def tokenizer(self) -> Any:
        return from_pretrained("AutoTokenizer", self.name)

    @cached_property
    def model(self) -> Any:
        return from_pretrained("AutoModelForCausalLM", self.name, dtype=precision()).to(device()).requires_grad_(False)

    def ask(self, question: Question) -> Reply:
        model, tokenizer, started = self.model, self.tokenizer, time.monotonic()
        ids = tokenizer(self._framed(question), add_special_tokens=False, return_tensors="pt")["input_ids"]
        if ids.shape[1] > getattr(model.config, "max_position_embeddings", ids.shape[1]):
            return Reply(fault="rejections")
        spaced = [f" {answer}" if question.lead else answer for answer in question.answers]
        allowed = [tokens[-1] for tokens in tokenizer(spaced, add_special_tokens=False)["input_ids"]]

        def logits(rows: Sequence[Any]) -> Any:
            return model(input_ids=rows[0].to(model.device), use_cache=False, logits_to_keep=1).logits[0, -1, allowed]

        answer = question.answers[inferred(model, logits, [ids]).argmax()]
        return Reply(json.dumps({"answer": answer}), "", ids.shape[1] + 1, time.monotonic() - started)

    def _framed(self, question: Question) -> str:
        """Return the question as one prompt, in the model's chat template if it has one."""
        from jinja2 import TemplateError

        system, user = question.system, without_control_tokens(self.tokenizer, question.user)
        if not self.tokenizer.chat_template:
            return f"{system}\n{user}\n{question.lead}"
        frame = {"tokenize": False, "add_generation_prompt": True}
        try:
            text = self.tokenizer.apply_chat_template(
                [question.messages[0], {"role": "user", "content": user}], **frame
            )
        except TemplateError:  # some models have no system role
            text = self.tokenizer.apply_chat_template([{"role": "user", "content": f"{system}\n{user}"}], **frame)
        return str(text) + question.lead
