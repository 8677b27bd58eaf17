"""Builds a float32 TFLite graph layer by layer, running each layer in NumPy as it is added.

That run gives the shapes, the ranges for quantization, and an answer that no engine computed.
"""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, NDArray

from bench.models.tflite_file import Graph, Operator, Tensor

Floats = NDArray[np.float32]
Padding = Literal["SAME", "VALID"]
Clamp = Literal["NONE", "RELU", "RELU6"]

_CLAMP_BOUNDS = {"NONE": (-np.inf, np.inf), "RELU": (0, np.inf), "RELU6": (0, 6)}
_ARITHMETIC = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}


def _taps(x: Floats, size: int, stride: int, padding: Padding) -> Iterator[tuple[int, int, Floats]]:
    """Yields each row and column of a square window, and the pixels that meet it there."""
    if padding == "SAME":
        totals = [max(size - (side % stride or stride), 0) for side in x.shape[1:3]]
        x = np.pad(x, [(0, 0), *((total // 2, total - total // 2) for total in totals), (0, 0)])
    height, width = (side - size + 1 for side in x.shape[1:3])
    for row, column in np.ndindex(size, size):
        yield row, column, x[:, row : row + height : stride, column : column + width : stride]


def convolve(x: Floats, weights: Floats, stride: int, padding: Padding) -> Floats:
    """Weights are [outputs, size, size, inputs]."""
    taps = _taps(x, weights.shape[1], stride, padding)
    products = (np.tensordot(pixels, weights[:, row, column].T, 1) for row, column, pixels in taps)
    return np.asarray(sum(products))


def convolve_depthwise(x: Floats, weights: Floats, stride: int, padding: Padding) -> Floats:
    """Weights are [1, size, size, channels]."""
    taps = _taps(x, weights.shape[1], stride, padding)
    return np.asarray(sum(pixels * weights[0, row, column] for row, column, pixels in taps))


def _window_options(stride: int, padding: Padding) -> dict[str, int]:
    return {"strideH": stride, "strideW": stride, "padding": getattr(schema.Padding, padding)}


class Builder:
    """Adds layers to `graph`, whose input is the batch `samples`. Pictures are NHWC."""

    def __init__(self, samples: Floats) -> None:
        self.graph = Graph(Tensor("input", samples), [])
        self._constant_count = 0

    def constant(self, values: ArrayLike, dtype: type[np.generic] = np.float32) -> Tensor:
        self._constant_count += 1
        return Tensor(f"constant_{self._constant_count}", np.asarray(values, dtype), True)

    def conv(
        self,
        x: Tensor,
        weights: Floats,
        bias: Floats,
        *,
        stride: int = 1,
        padding: Padding = "SAME",
        clamp: Clamp = "NONE",
        depthwise: bool = False,
    ) -> Tensor:
        compute, kind, table = convolve, "CONV_2D", "Conv2DOptions"
        options = _window_options(stride, padding)
        if depthwise:
            compute, kind, table = convolve_depthwise, f"DEPTHWISE_{kind}", f"Depthwise{table}"
            options["depthMultiplier"] = 1
        result = compute(x.values, weights, stride, padding) + bias
        inputs = [x, self.constant(weights), self.constant(bias)]
        return self._add(kind, inputs, result, table, clamp, **options)

    def dense(self, x: Tensor, weights: Floats, bias: Floats, clamp: Clamp = "NONE") -> Tensor:
        result = x.values @ weights.T + bias
        inputs = [x, self.constant(weights), self.constant(bias)]
        return self._add("FULLY_CONNECTED", inputs, result, "FullyConnectedOptions", clamp)

    def max_pool(self, x: Tensor, size: int, stride: int) -> Tensor:
        result = np.max([pixels for _, _, pixels in _taps(x.values, size, stride, "VALID")], axis=0)
        options = {"filterHeight": size, "filterWidth": size, **_window_options(stride, "VALID")}
        return self._add("MAX_POOL_2D", [x], result, "Pool2DOptions", "NONE", **options)

    def spatial_mean(self, x: Tensor, *, keep_dims: bool = False) -> Tensor:
        result = x.values.mean(axis=(1, 2), keepdims=keep_dims)
        inputs = [x, self.constant([1, 2], np.int32)]
        return self._add("MEAN", inputs, result, "ReducerOptions", keepDims=keep_dims)

    def pad(self, x: Tensor, before: int, after: int) -> Tensor:
        amounts = [(0, 0), (before, after), (before, after), (0, 0)]
        inputs = [x, self.constant(amounts, np.int32)]
        return self._add("PAD", inputs, np.pad(x.values, amounts), "PadOptions")

    def reshape(self, x: Tensor, *sample_shape: int) -> Tensor:
        inputs = [x, self.constant([1, *sample_shape], np.int32)]
        return self._add("RESHAPE", inputs, x.values.reshape(-1, *sample_shape))

    def flatten(self, x: Tensor) -> Tensor:
        return self.reshape(x, math.prod(x.shape))

    def arithmetic(
        self, kind: Literal["ADD", "SUB", "MUL"], x: Tensor, y: Tensor, clamp: Clamp = "NONE"
    ) -> Tensor:
        result = _ARITHMETIC[kind](x.values, y.values)
        return self._add(kind, [x, y], result, f"{kind.title()}Options", clamp)

    def logistic(self, x: Tensor) -> Tensor:
        return self._add("LOGISTIC", [x], 1 / (1 + np.exp(-x.values)))

    def hard_swish(self, x: Tensor) -> Tensor:
        return self._add("HARD_SWISH", [x], x.values * np.clip(x.values + 3, 0, 6) / 6)

    def softmax(self, x: Tensor) -> Tensor:
        powers = np.exp(x.values - x.values.max(axis=-1, keepdims=True))
        result = powers / powers.sum(axis=-1, keepdims=True)
        return self._add("SOFTMAX", [x], result, "SoftmaxOptions", beta=1.0)

    def _add(
        self,
        kind: str,
        inputs: list[Tensor],
        result: NDArray[Any],
        options_table: str | None = None,
        clamp: Clamp | None = None,
        /,
        **options: float,
    ) -> Tensor:
        if clamp:
            options["fusedActivationFunction"] = getattr(schema.ActivationFunctionType, clamp)
            result = np.clip(result, *_CLAMP_BOUNDS[clamp])
        output = Tensor(f"{kind.lower()}_{len(self.graph.operators)}", result.astype(np.float32))
        self.graph.operators.append(Operator(kind, inputs, output, options_table, options))
        return output
