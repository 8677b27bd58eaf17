"""Networks with random weights, in the nodes that PyTorch exports for fixed shapes at opset 17."""

import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

# A model, and a sample for each of its inputs.
Export = tuple[onnx.ModelProto, list[NDArray[Any]]]

_OPSET = 17
_IR_VERSION = 8
_CLASSES = 1000
_BIAS_SIZE = 0.1
# A residual branch is kept smaller than its shortcut, so that the sum grows slowly with depth.
_BRANCH_GAIN = 0.5


class _Network:
    """A growing graph, whose values go by name. Weights are drawn to keep a signal's size."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []
        self._samples: dict[str, NDArray[Any]] = {}

    def input(self, name: str, sample: NDArray[Any]) -> str:
        self._samples[name] = sample
        return name

    def picture_input(self, side: int) -> str:
        return self.input("input", self.random.standard_normal((1, 3, side, side), np.float32))

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"/{kind}_{len(self._nodes)}"
        output = f"{name}_output_0"
        self._nodes.append(helper.make_node(kind, inputs, [output], name, **attributes))
        return output

    def integers(self, values: ArrayLike) -> str:
        return self.node("Constant", value=numpy_helper.from_array(np.asarray(values, np.int64)))

    def scalar(self, value: float) -> str:
        return self.node("Constant", value=numpy_helper.from_array(np.asarray(value, np.float32)))

    def parameter(self, shape: tuple[int, ...], deviation: float, mean: float = 0) -> str:
        name = f"parameter_{len(self._initializers)}"
        values = self.random.normal(mean, deviation, shape).astype(np.float32)
        self._initializers.append(numpy_helper.from_array(values, name))
        return name

    def conv(
        self,
        x: str,
        channels: tuple[int, int],
        kernel: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        gain: float = 1,
    ) -> str:
        """A convolution with its batch normalization folded in. `channels` is (inputs, outputs)."""
        shape = (channels[1], channels[0] // groups, kernel, kernel)
        return self.node(
            "Conv",
            x,
            self.parameter(shape, gain / math.sqrt(math.prod(shape[1:]))),
            self.parameter(shape[:1], _BIAS_SIZE),
            dilations=[1, 1],
            group=groups,
            kernel_shape=[kernel] * 2,
            pads=[kernel // 2] * 4,
            strides=[stride] * 2,
        )

    def conv_relu(self, x: str, channels: tuple[int, int], kernel: int = 1, stride: int = 1) -> str:
        return self.node("Relu", self.conv(x, channels, kernel, stride, gain=math.sqrt(2)))

    def stem(self, x: str, channels: int, kernel: int) -> str:
        x = self.conv_relu(x, (3, channels), kernel, 2)
        return self.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.integers(shape))

    def linear(self, x: str, inputs: int, outputs: int, gain: float = 1) -> str:
        product = self.node("MatMul", x, self.parameter((inputs, outputs), gain / inputs**0.5))
        return self.node("Add", self.parameter((outputs,), _BIAS_SIZE), product)

    def layer_norm(self, x: str, width: int) -> str:
        scale, bias = self.parameter((width,), 0.1, mean=1), self.parameter((width,), _BIAS_SIZE)
        return self.node("LayerNormalization", x, scale, bias, axis=-1, epsilon=1e-12)

    def classify(self, x: str, features: int) -> Export:
        weights = self.parameter((_CLASSES, features), 1 / math.sqrt(features))
        self.node("Gemm", x, weights, self.parameter((_CLASSES,), _BIAS_SIZE), transB=1)
        return self.finish("logits", (1, _CLASSES))

    def finish(self, output_name: str, output_shape: tuple[int, ...]) -> Export:
        """Makes the last node's result the model's output."""
        self._nodes[-1].output[0] = output_name
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self._samples.items()
        ]
        output = helper.make_tensor_value_info(output_name, onnx.TensorProto.FLOAT, output_shape)
        graph = helper.make_graph(self._nodes, "main_graph", inputs, [output], self._initializers)
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return model, list(self._samples.values())


def resnet18(side: int = 224) -> Export:
    net = _Network()
    channels = 64
    x = net.stem(net.picture_input(side), channels, 7)
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // channels
        y = net.conv_relu(x, (channels, outputs), 3, stride)
        y = net.conv(y, (outputs, outputs), 3, gain=_BRANCH_GAIN)
        shortcut = x if stride == 1 else net.conv(x, (channels, outputs), 1, stride)
        x, channels = net.node("Relu", net.node("Add", y, shortcut)), outputs
    return net.classify(net.node("Flatten", net.node("GlobalAveragePool", x), axis=1), channels)


def _chunk_in_two(net: _Network, x: str) -> tuple[str, str]:
    """`x.chunk(2, dim=1)`, whose bounds the exporter computes in the graph."""
    axis = net.integers([1])
    channels = net.node("Gather", net.node("Shape", x), axis, axis=0)
    half = net.node("Div", net.node("Add", channels, net.integers([1])), net.integers([2]))
    middle, end = (net.node("Mul", half, net.integers([count])) for count in (1, 2))
    first = net.node("Slice", x, net.integers([0]), middle, axis)
    return first, net.node("Slice", x, middle, end, axis)


def _separable(net: _Network, x: str, channels: tuple[int, int], stride: int) -> str:
    inputs = channels[0]
    return net.conv_relu(net.conv(x, (inputs, inputs), 3, stride, groups=inputs), channels)


def shufflenet_v2(side: int = 224) -> Export:
    net = _Network()
    channels = 24
    x = net.stem(net.picture_input(side), channels, 3)
    side //= 4
    for half, blocks in ((58, 4), (116, 8), (232, 4)):
        side //= 2
        for block in range(blocks):
            if block == 0:
                left = _separable(net, x, (channels, half), 2)
                right = _separable(net, net.conv_relu(x, (channels, half)), (half, half), 2)
            else:
                left, right = _chunk_in_two(net, x)
                right = _separable(net, net.conv_relu(right, (half, half)), (half, half), 1)
            x = net.reshape(net.node("Concat", left, right, axis=1), 1, 2, half, side, side)
            x = net.reshape(net.node("Transpose", x, perm=[0, 2, 1, 3, 4]), 1, -1, side, side)
        channels = 2 * half
    x = net.conv_relu(x, (channels, 1024))
    return net.classify(net.node("ReduceMean", x, axes=[2, 3], keepdims=0), 1024)


_VOCABULARY = 30522
_WIDTH = 384
_HEADS = 12


def _attention(net: _Network, x: str, mask: str, tokens: int) -> str:
    def heads(*order: int) -> str:
        split = net.reshape(net.linear(x, _WIDTH, _WIDTH), 1, tokens, _HEADS, _WIDTH // _HEADS)
        return net.node("Transpose", split, perm=order)

    queries, keys, values = heads(0, 2, 1, 3), heads(0, 2, 3, 1), heads(0, 2, 1, 3)
    scores = net.node("MatMul", queries, keys)
    scores = net.node("Div", scores, net.scalar(math.sqrt(_WIDTH // _HEADS)))
    shares = net.node("Softmax", net.node("Add", scores, mask), axis=-1)
    context = net.node("Transpose", net.node("MatMul", shares, values), perm=[0, 2, 1, 3])
    return net.linear(net.reshape(context, 1, tokens, _WIDTH), _WIDTH, _WIDTH, _BRANCH_GAIN)


def _feed_forward(net: _Network, x: str) -> str:
    x = net.linear(x, _WIDTH, 4 * _WIDTH)
    erf = net.node("Erf", net.node("Div", x, net.scalar(math.sqrt(2))))
    gelu = net.node("Mul", net.node("Mul", x, net.node("Add", erf, net.scalar(1))), net.scalar(0.5))
    return net.linear(gelu, 4 * _WIDTH, _WIDTH, _BRANCH_GAIN)


def _additive_mask(net: _Network, mask: str) -> str:
    """Turns 1 for a token and 0 for padding into a term for the attention scores."""
    for axis in (1, 2):
        mask = net.node("Unsqueeze", mask, net.integers([axis]))
    is_padding = net.node("Sub", net.scalar(1), net.node("Cast", mask, to=onnx.TensorProto.FLOAT))
    return net.node("Mul", is_padding, net.scalar(float(np.finfo(np.float32).min)))


def encoder(tokens: int = 128, layers: int = 6) -> Export:
    """BERT at the size of MiniLM. The last eighth of the sample is padding."""
    net = _Network()
    words = net.input("input_ids", net.random.integers(_VOCABULARY, size=(1, tokens)))
    is_token = np.arange(tokens)[None] < tokens - tokens // 8
    mask = _additive_mask(net, net.input("attention_mask", is_token.astype(np.int64)))
    x = net.node("Gather", net.parameter((_VOCABULARY, _WIDTH), 1), words)
    x = net.layer_norm(net.node("Add", x, net.parameter((1, tokens, _WIDTH), 1)), _WIDTH)
    for _ in range(layers):
        x = net.layer_norm(net.node("Add", _attention(net, x, mask, tokens), x), _WIDTH)
        x = net.layer_norm(net.node("Add", _feed_forward(net, x), x), _WIDTH)
    return net.finish("last_hidden_state", (1, tokens, _WIDTH))
