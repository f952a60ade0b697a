"""BERT's layers as an ONNX graph with int8 matrix products, built from a model's safetensors with no PyTorch.

Each token's activations are quantised with a scale of their own. ONNX Runtime's dynamic quantisation has one scale
for a whole batch, which makes a text's vector depend on the other texts.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

INPUT = "embedded"
OPSET, IR_VERSION = 20, 9  # fixed, since onnx's defaults can be newer than ONNX Runtime reads
FUSED = "com.microsoft"  # the domain of ONNX Runtime's own operators
# AVX2 adds two products of a byte and a weight in 16 bits. With weights of at most 64, that sum cannot saturate.
WEIGHT_RANGE = 64
ACTIVATION_RANGE, ZERO_POINT = 127, np.uint8(128)


def bert_graph(weights: Callable[[str], np.ndarray], config: Mapping[str, Any], first_token: bool) -> bytes:
    """Return a serialized model from summed embeddings (text, token, width) to a pooled row for each text.

    It has no attention mask, so the texts of a batch must be equally long. It pools the first token, or the mean.
    """
    bert, layers = _Bert(weights, config), config["num_hidden_layers"]
    states = bert.normalised(bert.by_token(INPUT), "embeddings")
    for number in range(layers):
        layer = f"encoder.layer.{number}"
        attended = bert.attention(states, f"{layer}.attention.self")
        if first_token and number == layers - 1:  # nothing reads the other tokens from here on
            states, attended = (bert.op("Gather", bert.by_text(rows), 0, axis=1) for rows in (states, attended))
        states = bert.residual(attended, states, f"{layer}.attention.output")
        states = bert.residual(bert.expanded(states, f"{layer}.intermediate"), states, f"{layer}.output")
    pooled = states if first_token else bert.op("ReduceMean", bert.by_text(states), [1], keepdims=0)

    given, result = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (INPUT, pooled))
    graph = helper.make_graph(bert.nodes, "bert", [given], [result], bert.constants)
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(FUSED, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()


class _Bert:
    """Collects a graph's nodes. Its methods take and return the names of values, which have a row for each token."""

    def __init__(self, weights: Callable[[str], np.ndarray], config: Mapping[str, Any]) -> None:
        self._weights, self._config = weights, config
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output. An input is a value's name, or else a constant."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        self.nodes.append(helper.make_node(kind, names, [output := f"value {len(self.nodes)}"], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        self.constants.append(numpy_helper.from_array(array, name := f"constant {len(self.constants)}"))
        return name

    def by_token(self, rows: str) -> str:
        return self.op("Reshape", rows, [-1, self._config["hidden_size"]])

    def by_text(self, rows: str) -> str:
        return self.op("Reshape", rows, self.op("Shape", INPUT))

    def normalised(self, rows: str, module: str) -> str:
        scale, bias = (self._weights(f"{module}.LayerNorm.{part}") for part in ("weight", "bias"))
        return self.op("LayerNormalization", rows, scale, bias, epsilon=self._config["layer_norm_eps"])

    def attention(self, rows: str, module: str) -> str:
        names = [f"{module}.{part}" for part in ("query", "key", "value")]
        projected = map(self.by_text, self._products(rows, *names))
        bias = np.concatenate([self._weights(f"{name}.bias") for name in names])
        heads = self._config["num_attention_heads"]
        return self.by_token(self.op("MultiHeadAttention", *projected, bias, num_heads=heads, domain=FUSED))

    def expanded(self, rows: str, module: str) -> str:
        product = self._products(rows, f"{module}.dense")[0]
        return self.op("BiasGelu", product, self._weights(f"{module}.dense.bias"), domain=FUSED)

    def residual(self, rows: str, skipped: str, module: str) -> str:
        projected = self.op("Add", self._products(rows, f"{module}.dense")[0], self._weights(f"{module}.dense.bias"))
        return self.normalised(self.op("Add", projected, skipped), module)

    def _products(self, rows: str, *layers: str) -> list[str]:
        """Return the product of the rows with each linear layer's matrix, without its bias."""
        largest = self.op("ReduceMax", self.op("Abs", rows), [1], keepdims=0)
        steps = self.op("Mul", largest, np.float32(1 / ACTIVATION_RANGE))
        zeros = self.op("Expand", ZERO_POINT, self.op("Shape", steps))
        quantised, column = self.op("QuantizeLinear", rows, steps, zeros, axis=0), self.op("Unsqueeze", steps, [1])
        products = []
        for layer in layers:
            matrix, scales = _quantised(self._weights(f"{layer}.weight"))
            inputs = quantised, matrix, np.float32(1), scales, ZERO_POINT
            products.append(self.op("Mul", self.op("MatMulIntegerToFloat", *inputs, domain=FUSED), column))
        return products


def _quantised(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a linear layer's weights as int8 with a column for each output, and the scale of each column."""
    scales = np.maximum(np.abs(matrix).max(axis=1), np.finfo(np.float32).eps) / np.float32(WEIGHT_RANGE)
    return np.rint(matrix / scales[:, None]).astype(np.int8).T, scales
