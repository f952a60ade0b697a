"""What an encoder is trained for. Each objective gives the summed loss of a batch of examples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

MASKED = 0.2  # the share of tokens that MNTP masks, as in LLM2Vec's recipe for Llama
MASK = "_"  # decoders have no mask token, so LLM2Vec takes this one
Vectors = Callable[[Sequence[str]], Any]  # a unit row for each text, with gradients


def contrastive(vectors: Vectors, scale: float, batch: pd.DataFrame) -> Any:
    """Return the in-batch contrastive loss: each anchor must pick its positive from all positives and any negatives."""
    import torch

    anchors, options = list(batch["anchor"]), [*batch["positive"], *batch.get("negative", [])]
    a, b = vectors(anchors), vectors(options)
    # Another copy of an anchor's own partner is no negative.
    partners = set(zip(anchors, batch["positive"], strict=True))
    same = [
        [at != own and (anchor, text) in partners for at, text in enumerate(options)]
        for own, anchor in enumerate(anchors)
    ]
    with torch.autocast(a.device.type, enabled=False):  # bfloat16 cannot tell close cosines apart
        logits = (scale * a @ b.T).masked_fill(torch.tensor(same, device=a.device), -torch.inf)
        return torch.nn.functional.cross_entropy(logits, torch.arange(len(batch), device=a.device), reduction="sum")


def simcse(vectors: Vectors, scale: float, batch: pd.DataFrame) -> Any:
    """Return the SimCSE loss, in which a text is its own positive under another draw of dropout."""
    return contrastive(vectors, scale, pd.DataFrame({"anchor": batch["text"], "positive": batch["text"]}))


def masked_next_token(model: Any, head: Any, tokenizer: Any, max_tokens: int, batch: pd.DataFrame) -> Any:
    """Return the MNTP loss: a masked token is predicted from the position before it, with attention both ways."""
    import torch

    tokens = tokenizer(list(batch["text"]), padding=True, truncation=True, max_length=max_tokens, return_tensors="pt")
    ids, present = tokens["input_ids"].to(model.device), tokens["attention_mask"].to(model.device)
    masked = (torch.rand(ids.shape).to(ids.device) < MASKED) & present.bool() & present.roll(1, dims=1).bool()
    masked[:, 0] = False
    hidden = ids.masked_fill(masked, tokenizer(MASK, add_special_tokens=False)["input_ids"][-1])
    states = model(input_ids=hidden, attention_mask=present, use_cache=False).last_hidden_state
    logits = head(states[:, :-1][masked[:, 1:]]).float()
    total = torch.nn.functional.cross_entropy(logits, ids[masked], reduction="sum")
    return total * len(batch) / masked.sum().clamp(min=1)
