"""Pooling, reductions, ranking, cumulative sums and normalization."""

from collections.abc import Iterator

from bench.race.layer import (
    Entry,
    Layer,
    Operand,
    bools,
    f16,
    f32,
    f64,
    given,
    i32,
    i64,
    lite,
    onnx,
    qi8,
    qi16,
    qu8,
    qu16,
    u8,
)

_TOKENS = (1, 128, 768)
_VOCABULARY = 50257


def _pool(kind: str, x: Operand, size: int, stride: int) -> Layer:
    axes = len(x.shape) - 2
    pads = [(size - 1) // 2] * 2 * axes
    return onnx(kind, x, kernel_shape=[size] * axes, strides=[stride] * axes, pads=pads)


def _lite_pool(kind: str, x: Operand, size: int, stride: int) -> Layer:
    window = {"filterHeight": size, "filterWidth": size, "strideH": stride, "strideW": stride}
    return lite(f"{kind}_POOL_2D/Pool2D", x, **window)


def _pooling() -> Iterator[Entry]:
    windows = [(64, 112, 3, 2), (128, 20, 13, 1), (1, 320, 9, 1), (1, 512, 2, 2), (3, 224, 3, 1)]
    for channels, side, size, stride in windows:
        for kind in ("Max", "Average"):
            yield _pool(f"{kind}Pool", f32(1, channels, side, side), size, stride)
            yield _lite_pool(kind.upper(), f32(1, side, side, channels), size, stride)
    for kind in ("MaxPool", "AveragePool"):
        yield _pool(kind, f32(1, 1, 160000), 400, 160)
        yield _pool(kind, f32(1, 64, 4000), 3, 2)
        yield _pool(kind, f32(1, 16, 16, 32, 32), 2, 2)
        yield _pool(kind, qu8(1, 64, 56, 56), 3, 2)
    for kind in ("MAX", "AVERAGE"):
        yield from (_lite_pool(kind, x(1, 56, 56, 64), 3, 2) for x in (qi8, qi16))
        yield _lite_pool(kind, qi8(1, 256, 256, 1), 3, 1)
    yield from (_pool("MaxPool", x(1, 32, 56, 56), 3, 2) for x in (f16, f64, u8))
    yield _pool("MaxPool", f32(1, 64, 56, 56), 2, 2).giving(f32, i64)
    yield _pool("MaxPool", f32(1, 1, 256, 256), 3, 1).giving(f32, i64)
    yield _pool("LpPool", f32(1, 32, 56, 56), 3, 2)
    yield _lite_pool("L2", f32(1, 56, 56, 32), 3, 2)
    for x in (f32(1, 1280, 7, 7), f32(1, 32, 112, 112)):
        yield from (onnx(f"Global{kind}Pool", x) for kind in ("Average", "Max"))


def _reductions() -> Iterator[Entry]:
    cases = [
        (f32(*_TOKENS), [2]),
        (f32(*_TOKENS), [1]),
        (f32(1, 56, 56, 96), [1, 2]),
        (f32(1, 3, 224, 224), [1]),
        (f32(1, 224, 224, 3), [3]),
        (f32(1, 224, 224, 3), [1, 2]),
        (f32(1, 8400, 80), [2]),
        (f32(20000, 8), [1]),
        (f32(1, 160000), [1]),
    ]
    for x, axes in cases:
        for name, builtin in (("ReduceMean", "MEAN"), ("ReduceMax", "REDUCE_MAX")):
            yield onnx(name, x, given(axes)), lite(f"{builtin}/Reducer", x, given(axes, "int32"))
    last = given([-1])
    for name in ("Sum", "Min", "L1", "L2", "SumSquare", "LogSumExp"):
        yield onnx(f"Reduce{name}", f32(*_TOKENS), last)
    yield onnx("ReduceProd", f32(*_TOKENS).within(0.99, 1.01), last)
    yield onnx("ReduceProd", f32(20000, 2), last)
    for each in (f16, f64, i32, i64):
        yield from (onnx(f"Reduce{name}", each(*_TOKENS), last) for name in ("Sum", "Max"))
    yield onnx("ReduceSum", i64(*_TOKENS), given([1]))
    yield onnx("ReduceMax", u8(*_TOKENS), last)
    yield lite("REDUCE_ANY/Reducer", bools(512, 512), given([1], "int32"))
    for x in (qi8(1, 7, 7, 1280), qi8(1, 56, 56, 96), qi8(1, 80, 80, 8), qi16(1, 14, 14, 480)):
        yield lite("MEAN/Reducer", x.within(0, x.high), given([1, 2], "int32"))


def _ranking() -> Iterator[Entry]:
    cases = [
        (f32(1, _VOCABULARY), 1),
        (f32(32, 8000), 1),
        (f32(1, 21, 128, 128), 1),
        (f32(1, 128, 128, 21), 3),
        (f32(1, 8400, 80), 2),
        (f32(1, 256, 256, 2), 3),
        (u8(1, 128, 128, 21), 3),
        (i32(64, 2000), 1),
    ]
    for x, axis in cases:
        twin = lite("ARG_MAX/ArgMax", x, given(axis, "int32"), outputType=4).giving(i64)
        yield onnx("ArgMax", x, axis=axis), twin
    yield onnx("ArgMin", f32(500, 1024), axis=1)
    yield onnx("ArgMax", f16(1, _VOCABULARY), axis=1)
    tops = [((1, _VOCABULARY), 50), ((1, 1000), 5), ((1, 24000), 300), ((512, 64), 4)]
    for shape, count in (*tops, ((1, _VOCABULARY), _VOCABULARY), ((64, 256), 256)):
        twin = lite("TOPK_V2", f32(*shape), given(count, "int32")).giving(f32, i32)
        yield onnx("TopK", f32(*shape), given([count])).giving(f32, i64), twin
    yield onnx("TopK", f32(1, 1024, 64), given([16]), axis=1, largest=0).giving(f32, i64)
    yield onnx("TopK", i64(1, 20000), given([20000])).giving(i64, i64)


def _cumulative_sums() -> Iterator[Entry]:
    cases = [(f32(1, 60000, 9), 1), (f32(1, 48000, 2), 1), (f32(1, _VOCABULARY), 1)]
    cases += [(f32(*_TOKENS), 1), (f32(*_TOKENS), 2), (i64(8, 4096), 1), (i32(1, 100, 100), 1)]
    for x, axis in cases:
        yield onnx("CumSum", x, given(axis)), lite("CUMSUM/Cumsum", x, given(axis, "int32"))
    yield onnx("CumSum", f64(1, 60000, 9), given(1))


def _normalization() -> Iterator[Entry]:
    for x in (f32(12, 128, 128), f32(1, _VOCABULARY), f32(65536, 2), f32(8400, 16), f32(3000, 91)):
        yield onnx("Softmax", x), lite("SOFTMAX/Softmax", x, beta=1.0)
    yield onnx("Softmax", f32(1, 21, 128, 128), axis=1)
    yield onnx("LogSoftmax", f32(200, 1024)), lite("LOG_SOFTMAX", f32(200, 1024))
    yield from (onnx("Softmax", x(12, 128, 128)) for x in (f16, f64))
    yield onnx("Softmax", qu16(12, 128, 128)).giving(qu16.scaled(1 / 65536))
    yield onnx("Softmax", qu8(12, 128, 128)).giving(qu8.scaled(1 / 256)).within(0.1)
    for x in (qi8(12, 128, 128), qi8(65536, 2)):
        yield lite("SOFTMAX/Softmax", x, beta=1.0).giving(qi8.scaled(1 / 256, -128)).within(0.1)
    yield lite("SOFTMAX/Softmax", qi16(12, 128, 128), beta=1.0).giving(qi16.scaled(1 / 32768))
    for x in (f32(*_TOKENS), f32(3136, 32), f32(10000, 8), f16(*_TOKENS), f64(*_TOKENS)):
        gain = x(x.shape[-1]).constant
        yield onnx("LayerNormalization", x, gain, gain).within(1e-3)
    gain = f32(768).within(-1, 1).constant
    yield onnx("LayerNormalization", qu16(*_TOKENS), gain, gain)
    yield onnx("RMSNormalization", f32(*_TOKENS), gain).at_opset(23)
    yield onnx("LpNormalization", f32(*_TOKENS)), lite("L2_NORMALIZATION/L2Norm", f32(*_TOKENS))
    yield lite("L2_NORMALIZATION/L2Norm", qi8(1024, 32)).giving(qi8.scaled(1 / 128)).within(0.1)
    for x in (f32(1, 64, 64, 64), f32(1, 3, 256, 256), f32(1, 128, 2000)):
        gain = f32(x.shape[1]).within(0.5, 2).constant
        yield onnx("InstanceNormalization", x, gain, gain)
        yield onnx("BatchNormalization", x, gain, gain, gain, gain)
    gain = f32(320).constant
    yield onnx("GroupNormalization", f32(1, 320, 32, 32), gain, gain, num_groups=32)
    yield onnx("LRN", f32(1, 96, 55, 55), size=5)
    window = {"radius": 2, "bias": 1.0, "alpha": 1e-4, "beta": 0.75}
    yield lite(
        "LOCAL_RESPONSE_NORMALIZATION/LocalResponseNormalization", f32(1, 55, 55, 96), **window
    )


def entries() -> Iterator[Entry]:
    for family in (_pooling, _reductions, _ranking, _cumulative_sums, _normalization):
        yield from family()
