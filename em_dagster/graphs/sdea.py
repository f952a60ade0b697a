"""SDEA (Zhong et al., 2022), the small model of Seg-Align: a tuned text encoder, then a BiGRU over the neighbours."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.blocking.indexes import nearest
from em_dagster.config.encoders import FineTuning, Objective
from em_dagster.core.matrices import row_of_entry
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.checkpoints import unfreeze
from em_dagster.encoders.devices import device, inferred
from em_dagster.encoders.pretrained import BiEncoder
from em_dagster.encoders.training import Loss, train
from em_dagster.encoders.validation import ranks_in_pool
from em_dagster.graphs.neighbours import adjacency
from em_dagster.reading.entities import EntitySet
from em_dagster.scoring.competition import places

PROJECTED, HIDDEN, NEAREST = 300, 64, 128  # SDEA's widths, and the nearest targets from which it draws a negative
MARGIN = 0.5  # the triplet loss's margin, between distances of unit vectors
NEIGHBOURS = 20  # neighbours that the BiGRU reads, those with the fewest edges first
STRUCTURE = 0.5  # the norm of a vector's neighbour part, where its text part has norm 1
ROWS = 2048  # entities embedded at once


class TextStage(BiEncoder):
    """SDEA's text encoder: the backbone's first token, or its own pooling, projected to 300 dimensions."""

    def __init__(self, name: str, first_token: bool, max_tokens: int | None = None) -> None:
        super().__init__(name, max_tokens)
        self.first_token, self.identity = first_token, f"{self.identity}\0sdea {first_token}"

    def for_training(self, objective: Objective, spec: FineTuning) -> tuple[Any, Loss]:
        import torch
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import Dense, Pooling

        backbone = self._load(torch.float32)
        width = backbone[0].get_embedding_dimension()
        head = [Pooling(width, "cls")] if self.first_token else list(backbone)[1:]
        width = width if self.first_token else backbone.get_embedding_dimension()
        projection = Dense(width, PROJECTED, bias=False, activation_function=torch.nn.Identity())
        torch.nn.init.orthogonal_(projection.linear.weight)  # so that it starts with the backbone's distances
        self.model = SentenceTransformer(modules=[backbone[0], *head, projection], device=device())
        unfreeze(self.model[0].auto_model, spec)
        return self.model, lambda batch: _margin_loss(*(self.vectors(list(batch[column])) for column in batch))


def text_examples(encoder: BiEncoder, a: np.ndarray, b: np.ndarray, seed: int) -> pd.DataFrame:
    """Return training triplets (anchor, positive, negative) for the matched texts `a` and `b`."""
    x, y = (cached_vectors(encoder, list(texts), None) for texts in (a, b))
    wrong = _hard_negatives(x, y, seed)
    return pd.DataFrame({"anchor": a, "positive": b, "negative": b[wrong]})


def _hard_negatives(a: np.ndarray, b: np.ndarray, seed: int) -> np.ndarray:
    """Return, for each match, the index of another match whose target is among its nearest."""
    k = min(NEAREST, len(b) - 1)
    hits, own = nearest(a, b, k + 1)[1], np.arange(len(a))
    drawn = hits[own, np.random.default_rng(seed).integers(k, size=len(a))]
    return np.where(drawn == own, hits[:, k], drawn)


def _margin_loss(anchor: Any, positive: Any, negative: Any) -> Any:
    import torch

    return torch.nn.functional.triplet_margin_loss(anchor, positive, negative, MARGIN, reduction="sum")


def with_neighbours(
    sides: tuple[EntitySet, EntitySet], vectors: list[np.ndarray], matches: pd.DataFrame, spec: FineTuning
) -> list[np.ndarray]:
    """Train the BiGRU, and append its output to the frozen text vectors if that ranks held-out matches better."""
    import torch

    torch.manual_seed(spec.seed)
    gru = torch.nn.GRU(vectors[0].shape[1], HIDDEN, batch_first=True, bidirectional=True)
    model = torch.nn.ModuleDict({"gru": gru, "query": torch.nn.Linear(2 * HIDDEN, 2 * HIDDEN)}).to(device())
    a, b = (_joiner(model, entities, text) for entities, text in zip(sides, vectors, strict=True))
    training, held_out = matches[~matches["held_out"]].head(spec.pairs), matches[matches["held_out"]]
    x, y = training["left"].to_numpy(), training["right"].to_numpy()
    draws = [y[_hard_negatives(vectors[0][x], vectors[1][y], spec.seed + turn)] for turn in range(spec.epochs)]
    examples = pd.DataFrame(
        {"a": np.tile(x, spec.epochs), "b": np.tile(y, spec.epochs), "wrong": np.concatenate(draws)}
    )

    def loss(batch: pd.DataFrame) -> Any:
        return _margin_loss(a(batch["a"].to_numpy()), b(batch["b"].to_numpy()), b(batch["wrong"].to_numpy()))

    def embedded(join: Callable[[Any], Any], entities: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [inferred(model, join, part) for part in np.array_split(entities, len(entities) // ROWS + 1)]
        )

    def quality(left: np.ndarray, right: np.ndarray) -> float:
        return float(np.mean(1 / ranks_in_pool(held_out, left, right)))

    def validate() -> float:
        return quality(embedded(a, held_out["left"].to_numpy()), embedded(b, held_out["right"].to_numpy()))

    with tempfile.TemporaryDirectory() as folder:
        history = train(model, examples, loss, validate, spec, Path(folder))
    if max(history.scores) <= quality(vectors[0][held_out["left"]], vectors[1][held_out["right"]]):
        return vectors
    return [embedded(join, np.arange(len(text))) for join, text in zip((a, b), vectors, strict=True)]


def _joiner(model: Any, entities: EntitySet, vectors: np.ndarray) -> Callable[[Any], Any]:
    """Return a function from entity indices to their text vectors joined with the BiGRU's summary of the neighbours."""
    import torch

    near = adjacency(entities)
    row, degree = row_of_entry(near), np.diff(near.indptr)
    place = places(row, -degree[near.indices])
    lists = np.tile(np.arange(len(entities))[:, None], NEIGHBOURS)  # an entity with no neighbours reads itself
    lists[row[place < NEIGHBOURS], place[place < NEIGHBOURS]] = near.indices[place < NEIGHBOURS]
    text, lengths = torch.tensor(vectors, device=device()), torch.tensor(degree.clip(1, NEIGHBOURS))
    rnn, normalize = torch.nn.utils.rnn, torch.nn.functional.normalize

    def joined(at: np.ndarray) -> Any:
        with torch.autocast(device(), enabled=False):
            inputs = text[lists[at]] * text.shape[1] ** 0.5  # of unit variance, as a GRU's first weights expect
            packed, last = model["gru"](rnn.pack_padded_sequence(inputs, lengths[at], True, enforce_sorted=False))
            states = rnn.pad_packed_sequence(packed, batch_first=True)[0]
            query = model["query"](torch.cat(list(last), dim=1))
            logits = (states @ query[:, :, None]).masked_fill(~states.any(dim=2, keepdim=True), -1e9)
            around = (logits.softmax(dim=1) * states).sum(dim=1)
            return normalize(torch.cat([text[at], STRUCTURE * normalize(around)], dim=1))

    return joined
