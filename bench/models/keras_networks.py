"""Keras's ImageNet classifiers with random weights, in the operators of their TFLite conversions.

Batch normalization is folded into the convolutions, as the converter leaves it.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from bench.models import tflite_builder
from bench.models.tflite_builder import Builder, Clamp, Floats, Padding
from bench.models.tflite_file import Graph, Tensor

Activation = Literal["NONE", "RELU", "RELU6", "SWISH", "HARD_SWISH"]

_CLASSES = 1000
# Logits this large give a few classes enough probability to show in an int8 output.
_LOGIT_SIZE = 2.5
# A residual branch is kept smaller than its shortcut, so that the sum grows slowly with depth.
_BRANCH_SIZE = 0.4
_BIAS_SIZE = 0.2


class _Network:
    """Layers with random weights, scaled so that each result has the wanted root mean square."""

    def __init__(self, side: int, pixel_range: tuple[float, float]) -> None:
        self._random = np.random.default_rng(0)
        pixels = self._random.uniform(*pixel_range, (1, side, side, 3))
        self.builder = Builder(pixels.astype(np.float32))
        self.input = self.builder.graph.input

    def conv(
        self,
        x: Tensor,
        channels: int,
        kernel: int = 1,
        activation: Activation = "NONE",
        *,
        stride: int = 1,
        padding: Padding = "SAME",
        size: float = 1,
    ) -> Tensor:
        weights, bias = self._parameters(
            (channels, kernel, kernel, x.shape[-1]),
            lambda trial: tflite_builder.convolve(x.values, trial, stride, padding),
            size,
        )
        clamp = _fused_part(activation)
        x = self.builder.conv(x, weights, bias, stride=stride, padding=padding, clamp=clamp)
        return self._unfused_part(x, activation)

    def depthwise(self, x: Tensor, kernel: int, stride: int, activation: Activation) -> Tensor:
        padding: Padding = "SAME"
        if stride > 1:
            x, padding = self.pad_for_stride(x, kernel), "VALID"
        weights, bias = self._parameters(
            (1, kernel, kernel, x.shape[-1]),
            lambda trial: tflite_builder.convolve_depthwise(x.values, trial, stride, padding),
        )
        clamp = _fused_part(activation)
        x = self.builder.conv(
            x, weights, bias, stride=stride, padding=padding, clamp=clamp, depthwise=True
        )
        return self._unfused_part(x, activation)

    def pad_for_stride(self, x: Tensor, kernel: int) -> Tensor:
        """Keras pads in a layer of its own before a stride of two."""
        return self.builder.pad(x, kernel // 2 - 1 + x.shape[1] % 2, kernel // 2)

    def project(self, x: Tensor, block_input: Tensor, channels: int) -> Tensor:
        """Ends an inverted bottleneck, with a shortcut where the block keeps its shape."""
        if block_input.shape != (*x.shape[:-1], channels):
            return self.conv(x, channels)
        branch = self.conv(x, channels, size=_BRANCH_SIZE)
        return self.builder.arithmetic("ADD", block_input, branch)

    def times(self, x: Tensor, factor: float | list[float]) -> Tensor:
        return self.builder.arithmetic("MUL", x, self.builder.constant(factor))

    def classify(self, x: Tensor) -> Graph:
        features = self.builder.spatial_mean(x)
        weights, bias = self._parameters(
            (_CLASSES, x.shape[-1]), lambda trial: features.values @ trial.T, _LOGIT_SIZE
        )
        self.builder.softmax(self.builder.dense(features, weights, bias))
        return self.builder.graph

    def _parameters(
        self, shape: tuple[int, ...], apply: Callable[[Floats], Floats], size: float = 1
    ) -> tuple[Floats, Floats]:
        weights = self._random.standard_normal(shape, np.float32)
        trial = apply(weights)
        weights *= size / np.sqrt(np.mean(trial**2))
        bias = self._random.normal(0, _BIAS_SIZE * size, trial.shape[-1:])
        return weights, bias.astype(np.float32)

    def _unfused_part(self, x: Tensor, activation: Activation) -> Tensor:
        if activation == "SWISH":
            return self.builder.arithmetic("MUL", x, self.builder.logistic(x))
        return self.builder.hard_swish(x) if activation == "HARD_SWISH" else x


def _fused_part(activation: Activation) -> Clamp:
    return activation if activation in ("RELU", "RELU6") else "NONE"


# Expansion, channels, blocks, and the first block's stride.
_MOBILENET_V2_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def mobilenet_v2(side: int = 224) -> Graph:
    net = _Network(side, (-1, 1))
    x = net.conv(net.input, 32, 3, "RELU6", stride=2)
    for expansion, channels, blocks, stride in _MOBILENET_V2_STAGES:
        for block in range(blocks):
            y = x if expansion == 1 else net.conv(x, x.shape[-1] * expansion, 1, "RELU6")
            y = net.depthwise(y, 3, 1 if block else stride, "RELU6")
            x = net.project(y, x, channels)
    return net.classify(net.conv(x, 1280, 1, "RELU6"))


# Kernel, expanded channels, squeezed channels (0 for no squeeze), channels, stride, activation.
_MOBILENET_V3_BLOCKS: tuple[tuple[int, int, int, int, int, Activation], ...] = (
    (3, 16, 0, 16, 1, "RELU"),
    (3, 64, 0, 24, 2, "RELU"),
    (3, 72, 0, 24, 1, "RELU"),
    (5, 72, 24, 40, 2, "RELU"),
    (5, 120, 32, 40, 1, "RELU"),
    (5, 120, 32, 40, 1, "RELU"),
    (3, 240, 0, 80, 2, "HARD_SWISH"),
    (3, 200, 0, 80, 1, "HARD_SWISH"),
    (3, 184, 0, 80, 1, "HARD_SWISH"),
    (3, 184, 0, 80, 1, "HARD_SWISH"),
    (3, 480, 120, 112, 1, "HARD_SWISH"),
    (3, 672, 168, 112, 1, "HARD_SWISH"),
    (5, 672, 168, 160, 2, "HARD_SWISH"),
    (5, 960, 240, 160, 1, "HARD_SWISH"),
    (5, 960, 240, 160, 1, "HARD_SWISH"),
)


def mobilenet_v3_large(side: int = 224) -> Graph:
    net = _Network(side, (0, 255))
    builder = net.builder
    x = builder.arithmetic("ADD", net.times(net.input, 1 / 127.5), builder.constant(-1))
    x = net.conv(x, 16, 3, "HARD_SWISH", stride=2)
    for kernel, expanded, squeezed, channels, stride, activation in _MOBILENET_V3_BLOCKS:
        y = x if expanded == x.shape[-1] else net.conv(x, expanded, 1, activation)
        y = net.depthwise(y, kernel, stride, activation)
        if squeezed:
            gate = net.conv(builder.spatial_mean(y, keep_dims=True), squeezed, 1, "RELU")
            # Of the hard sigmoid, relu6(x + 3) / 6, all but the division folds into the layer.
            gate = net.times(net.conv(gate, expanded, 1, "RELU6", size=3), 1 / 6)
            y = builder.arithmetic("MUL", y, gate)
        x = net.project(y, x, channels)
    x = builder.spatial_mean(net.conv(x, 960, 1, "HARD_SWISH"), keep_dims=True)
    x = net.conv(net.conv(x, 1280, 1, "HARD_SWISH"), _CLASSES, size=_LOGIT_SIZE)
    builder.softmax(builder.flatten(x))
    return builder.graph


# Kernel, expansion, channels, blocks, and the first block's stride.
_EFFICIENTNET_B0_STAGES = (
    (3, 1, 16, 1, 1),
    (3, 6, 24, 2, 2),
    (5, 6, 40, 2, 2),
    (3, 6, 80, 3, 2),
    (5, 6, 112, 3, 1),
    (5, 6, 192, 4, 2),
    (3, 6, 320, 1, 1),
)


def efficientnet_b0(side: int = 224) -> Graph:
    net = _Network(side, (0, 255))
    builder = net.builder
    x = net.times(net.input, 1 / 255)
    x = builder.arithmetic("SUB", x, builder.constant([0.485, 0.456, 0.406]))
    x = net.times(x, [1 / 0.229, 1 / 0.224, 1 / 0.225])
    x = net.conv(net.pad_for_stride(x, 3), 32, 3, "SWISH", stride=2, padding="VALID")
    for kernel, expansion, channels, blocks, stride in _EFFICIENTNET_B0_STAGES:
        for block in range(blocks):
            expanded = x.shape[-1] * expansion
            y = x if expansion == 1 else net.conv(x, expanded, 1, "SWISH")
            y = net.depthwise(y, kernel, 1 if block else stride, "SWISH")
            gate = builder.reshape(builder.spatial_mean(y), 1, 1, expanded)
            gate = net.conv(net.conv(gate, x.shape[-1] // 4, 1, "SWISH"), expanded)
            x = net.project(builder.arithmetic("MUL", y, builder.logistic(gate)), x, channels)
    return net.classify(net.conv(x, 1280, 1, "SWISH"))


# Bottleneck channels, blocks, and the first block's stride.
_RESNET50_STAGES = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))


def resnet50(side: int = 224) -> Graph:
    net = _Network(side, (-128, 127))
    builder = net.builder
    x = net.conv(builder.pad(net.input, 3, 3), 64, 7, "RELU", stride=2, padding="VALID")
    x = builder.max_pool(builder.pad(x, 1, 1), 3, 2)
    for channels, blocks, first_stride in _RESNET50_STAGES:
        for block in range(blocks):
            stride = 1 if block else first_stride
            shortcut = x if block else net.conv(x, 4 * channels, stride=stride, padding="VALID")
            y = net.conv(x, channels, 1, "RELU", stride=stride, padding="VALID")
            y = net.conv(y, channels, 3, "RELU")
            y = net.conv(y, 4 * channels, padding="VALID", size=_BRANCH_SIZE)
            x = builder.arithmetic("ADD", shortcut, y, "RELU")
    return net.classify(x)
