"""SDEA (Zhong et al., 2022), the small model of Seg-Align: a tuned text encoder, then a BiGRU over the neighbours.

Each new layer starts from a useful value. A few thousand pairs are too few to learn them from random ones.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from em_dagster.blocking.indexes import nearest
from em_dagster.blocking.search import pair_indices
from em_dagster.config.encoders import FineTuning, Objective
from em_dagster.core.matrices import row_of_entry
from em_dagster.encoders.cache import cached_vectors
from em_dagster.encoders.checkpoints import unfreeze
from em_dagster.encoders.devices import device, inferred
from em_dagster.encoders.loading import Encoder
from em_dagster.encoders.pretrained import BiEncoder
from em_dagster.encoders.training import Loss, train
from em_dagster.encoders.validation import ranks_in_pool
from em_dagster.graphs.neighbours import adjacency
from em_dagster.reading.entities import EntitySet
from em_dagster.scoring.competition import places

PROJECTED, HIDDEN = 300, 64  # SDEA's widths
MARGIN = 0.5  # the triplet loss's margin, between distances of unit vectors
NEIGHBOURS = 20  # neighbours that the BiGRU reads, those with the fewest edges first
HUB_DISCOUNT = 0.3  # a neighbour's attention starts as its number of edges to minus this power
SHRINKAGE = 2.0  # times the mean variance within matches, added to that of each direction
OTHERS = 10  # non-matches that each validation match is ranked among
ROWS = 2048  # entities embedded at once


def discriminant(a: np.ndarray, b: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix and the bias of the projection that best tells matches (rows of `a` and `b`) from strangers.

    It is Fisher's linear discriminant with each match as a class, and shrinks what only marks a side, such as language.
    """
    from scipy.linalg import eigh

    both, within = np.r_[a, b].astype(float), (a - b).T.astype(float) @ (a - b) / len(a)
    shrunk = within + (SHRINKAGE * within.diagonal().mean() + 1e-6) * np.eye(len(within))
    matrix = eigh(np.cov(both.T), shrunk)[1][:, ::-1][:, :width]
    matrix /= np.linalg.norm(matrix, axis=0).mean()
    return matrix.astype(np.float32), (-both.mean(axis=0) @ matrix).astype(np.float32)


class TextStage(BiEncoder):
    """SDEA's text encoder: the backbone's first token, or its own pooling, projected to 300 dimensions.

    The projection starts as the `discriminant` of the training `matches`, which have the texts anchor and positive.
    """

    def __init__(self, name: str, first_token: bool, matches: pd.DataFrame) -> None:
        super().__init__(name)
        self.first_token, self.identity = first_token, f"{self.identity}\0sdea discriminant {first_token}"
        self._matches = matches

    def for_training(self, objective: Objective, spec: FineTuning) -> tuple[Any, Loss]:
        import torch
        from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling

        self.model = self._load(torch.float32)
        if self.first_token:
            del self.model[1:]
            self.model.append(Pooling(self.model[0].get_embedding_dimension(), "cls"))
        a, b = (cached_vectors(self, list(self._matches[column]), None) for column in ("anchor", "positive"))
        matrix, bias = map(torch.tensor, discriminant(a, b, PROJECTED))
        projection = Dense(*matrix.shape, True, torch.nn.Identity(), matrix.T.contiguous(), bias)
        self.model.extend([Normalize(), projection.to(device())])
        unfreeze(self.model[0].auto_model, spec)

        def loss(batch: pd.DataFrame) -> Any:
            vectors = self.training_vectors([*batch["anchor"], *batch["positive"]])
            return _margin_loss(vectors[: len(batch)], vectors[len(batch) :], batch["positive"].to_numpy())

        return self.model, loss


def among_nearest(encoder: Encoder, a: np.ndarray, b: np.ndarray) -> pd.DataFrame:
    """Return ranked lists: each of the matched texts `a` and `b`, among the other matches' nearest targets.

    BM25's non-matches will not do. Across scripts they are arbitrary, so any model would rank them last.
    """
    targets = pd.unique(b)
    x, y = (cached_vectors(encoder, list(texts), None) for texts in (a, targets))
    others = targets[nearest(x, y, min(OTHERS, len(targets)))[1]]
    lists = pd.DataFrame({"query": np.arange(len(a)), "label": 1, "a": a, "b": b})
    wrong = lists.iloc[lists["query"].repeat(others.shape[1])].assign(label=0, b=others.ravel())
    return pd.concat([lists, wrong], ignore_index=True).drop_duplicates(["query", "b"], ignore_index=True)


def _margin_loss(a: Any, b: Any, targets: np.ndarray) -> Any:
    """Return the summed triplet loss of the matches `a` and `b`. Each one's negative is the nearest other target."""
    import torch

    with torch.autocast(a.device.type, enabled=False):
        distances = (2 - 2 * a @ b.T).clamp(min=1e-6).sqrt()
        others = distances.masked_fill(torch.tensor(targets[:, None] == targets, device=a.device), torch.inf)
        return (distances.diagonal() + MARGIN - others.amin(dim=1)).relu().sum()


def with_neighbours(
    sides: tuple[EntitySet, EntitySet], vectors: list[np.ndarray], matches: pd.DataFrame, spec: FineTuning
) -> list[np.ndarray]:
    """Train the BiGRU, and join its output with the frozen text vectors if that ranks held-out matches better."""
    training, held_out = matches[~matches["held_out"]].head(spec.pairs), matches[matches["held_out"]]
    ends, read = pair_indices(training), [own.copy() for own in vectors]
    read[0][ends[0]] = read[1][ends[1]] = _unit(vectors[0][ends[0]] + vectors[1][ends[1]])  # known to be one thing
    model, (x, y) = _attention(vectors[0].shape[1], spec.seed), pair_indices(held_out)
    a, b = (_joiner(model, *side) for side in zip(sides, vectors, read, strict=True))

    def loss(batch: pd.DataFrame) -> Any:
        return _margin_loss(a(batch["left"].to_numpy()), b(batch["right"].to_numpy()), batch["right"].to_numpy())

    def embedded(join: Callable[[Any], Any], entities: np.ndarray) -> np.ndarray:
        parts = np.array_split(entities, len(entities) // ROWS + 1)
        return np.concatenate([inferred(model, join, part) for part in parts])

    def quality(left: np.ndarray, right: np.ndarray) -> float:
        return float(np.mean(1 / ranks_in_pool(held_out, left, right)))

    def validate() -> float:
        return quality(embedded(a, x), embedded(b, y))

    start = deepcopy(model.state_dict())
    with tempfile.TemporaryDirectory() as folder:
        if not train(model, training, loss, validate, spec, Path(folder)).won:
            model.load_state_dict(start)
    joined = [embedded(join, np.arange(len(text))) for join, text in zip((a, b), vectors, strict=True)]
    matrix, bias = discriminant(joined[0][ends[0]], joined[1][ends[1]], joined[0].shape[1])
    return max(
        vectors, joined, [_unit(own @ matrix + bias) for own in joined], key=lambda it: quality(it[0][x], it[1][y])
    )


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)


def _attention(width: int, seed: int) -> Any:
    """Return the BiGRU with the layers that read it. They start at zero, which leaves a mean of the neighbours."""
    import torch
    from torch import nn

    torch.manual_seed(seed)
    readers = {"query": nn.Linear(2 * HIDDEN, 2 * HIDDEN), "change": nn.Linear(2 * HIDDEN, width, bias=False)}
    for weights in nn.ModuleDict(readers).parameters():
        nn.init.zeros_(weights)
    return nn.ModuleDict({"gru": nn.GRU(width, HIDDEN, batch_first=True, bidirectional=True), **readers}).to(device())


def _joiner(model: Any, entities: EntitySet, vectors: np.ndarray, as_neighbours: np.ndarray) -> Callable[[Any], Any]:
    """Return a function from entity indices to their text vectors joined with the BiGRU's summary of the neighbours."""
    import torch

    near = adjacency(entities)
    row, degree = row_of_entry(near), np.diff(near.indptr)
    place = places(row, -degree[near.indices])
    lists = np.tile(np.arange(len(entities))[:, None], NEIGHBOURS)  # an entity with no neighbours reads itself
    lists[row[place < NEIGHBOURS], place[place < NEIGHBOURS]] = near.indices[place < NEIGHBOURS]
    lengths = degree.clip(1, NEIGHBOURS)
    prior = np.where(np.arange(NEIGHBOURS) < lengths[:, None], -HUB_DISCOUNT * np.log(degree.clip(1))[lists], -np.inf)
    text, read, start = (torch.tensor(each, device=device()).float() for each in (vectors, as_neighbours, prior))
    rnn, normalize = torch.nn.utils.rnn, torch.nn.functional.normalize

    def joined(at: np.ndarray) -> Any:
        with torch.autocast(device(), enabled=False):
            inputs, scale = read[lists[at]], read.shape[1] ** 0.5  # a GRU's first weights expect unit variance
            packed, last = model["gru"](
                rnn.pack_padded_sequence(inputs * scale, torch.tensor(lengths[at]), True, False)
            )
            states = rnn.pad_packed_sequence(packed, batch_first=True, total_length=NEIGHBOURS)[0]
            query = model["query"](torch.cat(list(last), dim=1))
            attention = (states @ query[:, :, None] / HIDDEN**0.5 + start[at, :, None]).softmax(dim=1)
            around = (attention * inputs).sum(dim=1) + model["change"]((attention * states).sum(dim=1)) / scale
            return normalize(torch.cat([text[at], normalize(around)], dim=1))

    return joined
