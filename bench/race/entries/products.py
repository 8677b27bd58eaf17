"""Convolutions and matrix products."""

import math
from collections.abc import Iterator
from dataclasses import replace

from onnx import TensorProto

from bench.race.layer import (
    Entry,
    Layer,
    Operand,
    f16,
    f32,
    f64,
    given,
    i8,
    i32,
    lite,
    onnx,
    qi8,
    qi16,
    qu8,
    qu16,
    u8,
)

# Seven bits, since without VNNI the peers' sums of full-range bytes saturate.
_BYTE_WEIGHTS = i8.within(-64, 64).constant


def _weights(x: Operand, shape: tuple[int, ...], depth: int) -> Operand:
    """For sums of `depth` terms that stay about as large as `x`."""
    reach = 1 / math.sqrt(depth)
    if x.scale is not None:
        return _BYTE_WEIGHTS(*shape).scaled(reach / 64)
    return x(*shape).within(-reach, reach).constant


def _bias(x: Operand, weights: Operand, count: int) -> Operand:
    if x.scale is None or weights.scale is None:
        return x(count).constant
    sums = replace(i32, dtype="int64") if x.dtype == "int16" else i32
    return sums(count).scaled(x.scale * weights.scale).constant


def _conv(x: Operand, outputs: int, size: int, stride: int = 1, groups: int = 1) -> Layer:
    axes = len(x.shape) - 2
    shape = (outputs, x.shape[1] // groups, *[size] * axes)
    weights = _weights(x, shape, math.prod(shape[1:]))
    window = {"strides": [stride] * axes, "pads": [size // 2] * 2 * axes}
    return onnx("Conv", x, weights, _bias(x, weights, outputs), group=groups, **window)


def _lite_conv(x: Operand, outputs: int, size: int, stride: int = 1, groups: int = 1) -> Layer:
    """Takes the arguments of `_conv`, with the channels first."""
    batch, channels, height, width = x.shape
    x = x(batch, height, width, channels)
    options = {"strideH": stride, "strideW": stride}
    kind, shape = "CONV_2D/Conv2D", (outputs, size, size, channels // groups)
    if 1 < groups == channels:
        kind, shape = "DEPTHWISE_CONV_2D/DepthwiseConv2D", (1, size, size, outputs)
        options["depthMultiplier"] = outputs // channels
    weights = _weights(x, shape, size * size * channels // groups)
    return lite(kind, x, weights, _bias(x, weights, outputs), **options)


def _convolutions() -> Iterator[Entry]:
    # The input's channels and side; then outputs, size, stride and groups.
    pictures = [
        (3, 224, 32, 3, 2, 1),
        (3, 224, 192, 16, 16, 1),
        (1, 256, 1, 5, 1, 1),
        (16, 128, 3, 3, 1, 1),
        (64, 56, 64, 3, 1, 1),
        (512, 7, 512, 3, 1, 1),
        (96, 28, 576, 1, 1, 1),
        (144, 56, 144, 3, 1, 144),
        (384, 14, 384, 7, 1, 384),
        (3, 224, 3, 5, 1, 3),
        (8, 96, 32, 3, 1, 8),
        (128, 28, 128, 3, 1, 32),
        (128, 28, 128, 3, 1, 16),
    ]
    for channels, side, *rest in pictures:
        for each in (f32, qi8):
            x = each(1, channels, side, side)
            yield _conv(x, *rest)
            yield _lite_conv(x, *rest)
    yield from (_conv(each(1, 64, 28, 28), 64, 3) for each in (f16, qu8, qu16))
    yield _lite_conv(qi16(1, 64, 28, 28), 64, 3)
    yield _lite_conv(f32(16, 84, 56, 56), 84, 3, 1, 84)
    yield _conv(f32(1, 1, 16000), 128, 10, 5)
    yield _conv(f32(1, 1, 48000), 1, 63)
    yield _conv(f32(1, 1, 16000), 258, 256, 128)
    yield _conv(f32(1, 32, 8000), 32, 7)
    yield _conv(f32(1, 32, 24000), 1, 7)
    yield _conv(f32(1, 256, 500), 256, 31, 1, 256)
    yield _conv(f32(1, 16, 16, 28, 28), 16, 3)
    yield _conv(f32(1, 48, 8, 28, 28), 48, 3, 1, 48)
    yield onnx("Conv", f32(1, 64, 32, 32), f32(64, 1, 7, 7), group=64)
    yield onnx("Conv", f32(1, 64, 32, 32), f32(64, 64, 3, 3))
    yield onnx("ConvInteger", u8(1, 64, 2000), u8(64, 64, 7).within(0, 128).constant, u8())


def _transposed_convolutions() -> Iterator[Entry]:
    # The input, and then outputs, size, stride and groups.
    cases = [
        (f32(1, 128, 28, 28), 64, 2, 2, 1),
        (f32(1, 64, 32, 32), 32, 4, 2, 1),
        (f32(1, 32, 64, 64), 3, 4, 2, 1),
        (f32(1, 64, 32, 32), 64, 4, 2, 64),
        (f32(1, 256, 100), 128, 16, 8, 1),
        (f32(1, 22, 8000), 1, 20, 5, 1),
        (f32(1, 514, 100), 1, 1024, 256, 1),
        (f32(1, 512, 200), 512, 3, 2, 512),
    ]
    for x, outputs, size, stride, groups in cases:
        axes = len(x.shape) - 2
        weights = _weights(x, (x.shape[1], outputs // groups, *[size] * axes), x.shape[1])
        yield onnx("ConvTranspose", x, weights, strides=[stride] * axes, group=groups)
    for x in (f32(1, 32, 32, 64), qi8(1, 32, 32, 64)):
        operands = given([1, 64, 64, 32], "int32"), _weights(x, (32, 4, 4, 64), 256), x
        yield lite("TRANSPOSE_CONV/TransposeConv", *operands, strideH=2, strideW=2).giving(x)


def _matrix_products() -> Iterator[Entry]:
    for rows, depth, columns in ((128, 384, 1536), (1, 1024, 1000), (8, 512, 2048), (8400, 16, 1)):
        for x in (f32(rows, depth), qi8(rows, depth)):
            weights = _weights(x, (columns, depth), depth)
            bias = _bias(x, weights, columns)
            twin = lite("FULLY_CONNECTED/FullyConnected", x, weights, bias)
            yield onnx("MatMul", x, weights(depth, columns)), twin
    for each in (f16, f64, qu8, qu16):
        yield onnx("MatMul", each(128, 384), _weights(each, (384, 384), 384))
    pairs = [
        ((12, 128, 64), (12, 64, 128)),
        ((256, 256), (256, 256)),
        ((1, 512), (512, 1024)),
        ((1024, 512), (512, 1)),
        ((8, 1, 64), (8, 64, 1000)),
        ((4000, 3, 3), (4000, 3, 3)),
        ((5000, 4, 4), (5000, 4, 1)),
        ((192, 49, 32), (192, 32, 49)),
    ]
    for a, b in pairs:
        yield onnx("MatMul", f32(*a), f32(*b)), lite("BATCH_MATMUL/BatchMatMul", f32(*a), f32(*b))
    yield lite("BATCH_MATMUL/BatchMatMul", qi8(12, 128, 64), qi8(12, 64, 128)).giving(qi8.scaled(1))
    yield onnx("MatMul", i32(128, 128), i32(128, 128))
    yield onnx("Einsum", f32(8, 64, 32), f32(8, 100, 32), equation="bqc,bkc->bqk")
    sums = onnx("MatMulInteger", u8(128, 384), _BYTE_WEIGHTS(384, 384), u8())
    yield sums
    yield onnx("Cast", onnx("Add", sums, i32(384).constant), to=TensorProto.FLOAT)
    hybrid = f32(128, 384), _weights(qi8, (1536, 384), 384), f32(1536).constant
    yield lite("FULLY_CONNECTED/FullyConnected", *hybrid).within(0.02)
    blocks = u8(2048, 32, 16).constant, f32(2048 * 32).within(0.01, 0.02).constant
    for rows in (1, 64):
        sizes = {"K": 1024, "N": 2048, "bits": 4, "block_size": 32, "accuracy_level": 4}
        yield onnx("com.microsoft.MatMulNBits", f32(rows, 1024), *blocks, **sizes).within(0.02)


def entries() -> Iterator[Entry]:
    for family in (_convolutions, _transposed_convolutions, _matrix_products):
        yield from family()
