"""The default encoders on a CPU, in int8 on ONNX Runtime. Neither PyTorch nor transformers is imported."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from em_dagster.core.compiled import in_threads
from em_dagster.encoders.loading import MAX_TOKENS, hub_file

PASS_TOKENS = 512  # in one pass through the model, so that its activations stay in the processor's cache
BATCH_TEXTS = 1024  # between writes to the cache: enough that many of them are equally long


class QuantisedEncoder:
    """A BERT from the hub that pools the mean or, like LaBSE, the first token through a dense layer with tanh.

    Texts are never padded and each token has its own scale, so a vector does not depend on its batch.
    """

    def __init__(self, name: str, max_tokens: int | None = None) -> None:
        self.name, self.max_tokens = name, max_tokens or MAX_TOKENS
        self.identity = f"{name}\0{self.max_tokens}\0int8"

    @cached_property
    def model(self) -> _Model:
        return _Model(self.name, self.max_tokens)

    def batches(self, texts: Sequence[str]) -> list[np.ndarray]:
        order = np.argsort([len(text) for text in texts], kind="stable")
        return np.split(order, range(BATCH_TEXTS, len(order), BATCH_TEXTS))

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        model = self.model
        tokens = [encoded.ids for encoded in model.tokenizer.encode_batch_fast([text.strip() for text in texts])]
        passes = _equally_long(np.array([*map(len, tokens)]))
        pooled = in_threads(lambda places: model.pooled(np.array([tokens[at] for at in places])), passes)
        vectors = np.concatenate(pooled)[np.argsort(np.concatenate(passes))]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _equally_long(lengths: np.ndarray) -> list[np.ndarray]:
    """Return groups of indices whose texts have one length, and about PASS_TOKENS tokens together."""
    groups = []
    for length in np.unique(lengths)[::-1]:
        places = np.flatnonzero(lengths == length)
        groups += np.array_split(places, min(len(places) * length // PASS_TOKENS + 1, len(places)))
    return groups


class _Model:
    """The tokenizer and the weights. The word embeddings, most of a multilingual model, stay on disk."""

    def __init__(self, name: str, max_tokens: int) -> None:
        from safetensors import safe_open
        from tokenizers import Tokenizer

        from em_dagster.encoders.bert_graph import bert_graph

        def settings(file: str) -> Any:
            return hub_file(name, file, lambda path: json.loads(Path(path).read_bytes()))

        def tensors(file: str) -> Any:
            return hub_file(name, file, lambda path: safe_open(path, "numpy"))

        config, weights = settings("config.json"), tensors("model.safetensors")
        first_token = settings("1_Pooling/config.json")["pooling_mode_cls_token"]
        self.tokenizer = hub_file(name, "tokenizer.json", Tokenizer.from_file)
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(min(max_tokens, config["max_position_embeddings"]))
        self._words = weights.get_slice("embeddings.word_embeddings.weight")
        self._positions = weights.get_tensor("embeddings.position_embeddings.weight")
        self._positions = self._positions + weights.get_tensor("embeddings.token_type_embeddings.weight")[0]
        head = tensors("2_Dense/model.safetensors") if first_token else None
        self._head = [head.get_tensor(f"linear.{part}") for part in ("weight", "bias")] if head else []
        self._session = _session(bert_graph(weights.get_tensor, config, first_token))

    def pooled(self, tokens: np.ndarray) -> np.ndarray:
        """Return a row for each row of token ids."""
        distinct, place = np.unique(tokens, return_inverse=True)
        words = np.concatenate([self._words[token : token + 1] for token in distinct.tolist()])
        embedded = words[place.reshape(tokens.shape)] + self._positions[: tokens.shape[1]]
        (pooled,) = self._session.run(None, {self._session.get_inputs()[0].name: embedded})
        # Not a matrix product, whose rounding would depend on the number of rows.
        return np.tanh(np.einsum("ij,kj->ik", pooled, self._head[0]) + self._head[1]) if self._head else pooled


def _session(graph: bytes) -> Any:
    """Return a session that computes in the calling thread, so that each core can take a pass of its own."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library starts. Else it reports to Microsoft
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for a program that started the library earlier
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_mem_pattern = 1, False
    # The graph is fused already, and the optimiser's SkipLayerNormalization is slower than the nodes that it replaces.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
