"""Models, samples and measures for the tests of `ulna quantize`."""

from pathlib import Path

import numpy as np

from tests.cli.cli_models import node, save_onnx, value

SHAPE = (1, 8, 12, 12)


def normal(seed, *shape, scale=1.0):
    return (np.random.default_rng(seed).normal(size=shape) * scale).astype(np.float32)


def filters(seed, outputs, inputs, size=3):
    return normal(seed, outputs, inputs, size, size, scale=(inputs * size * size) ** -0.5)


def conv(x, weights, y, **attributes):
    return node("Conv", [x, *weights.split()], y, pads=[1] * 4, **attributes)


def cnn(dtype=np.float32, shape=SHAPE):
    """Two branches that are joined and pooled, a depthwise layer, a residual and a classifier."""
    nodes = [
        conv("x", "a bias", "left"),
        node("Relu", ["left"], "relu"),
        conv("x", "b", "right"),
        node("Concat", ["relu", "right"], "joined", axis=1),
        node("MaxPool", ["joined"], "pooled", kernel_shape=[2, 2], strides=[2, 2]),
        conv("pooled", "c", "depthwise", group=32),
        conv("depthwise", "d", "mixed"),
        node("Add", ["mixed", "pooled"], "sum"),
        node("Flatten", ["sum"], "flat"),
        node("MatMul", ["flat", "e"], "y"),
    ]
    constants = {
        "a": filters(1, 16, 8),
        "bias": normal(2, 16),
        "b": filters(3, 16, 8),
        "c": filters(4, 32, 1),
        "d": filters(5, 32, 32),
        "e": normal(6, 32 * 36, 10, scale=0.03),
    }
    constants = {name: array.astype(dtype) for name, array in constants.items()}
    return save_onnx(nodes, [value("x", dtype, shape)], [value("y", dtype)], constants)


def dense(weights, shape, bias=None):
    nodes = [node("MatMul", ["x", "w"], "product"), node("Add", ["product", "b"], "y")]
    bias = np.zeros(weights.shape[1], np.float32) if bias is None else bias
    return save_onnx(nodes, [value("x", shape=shape)], [value("y")], {"w": weights, "b": bias})


def samples(make=lambda seed: normal(seed, *SHAPE), count=16):
    Path("samples").mkdir()
    for index in range(count):
        np.save(f"samples/{index}.npy", make(100 + index))
    return "samples"


def quantize(ulna, model, *arguments):
    return ulna.json("quantize", model, *arguments, "-o", "out.ulna", "-t", 1)


def distance(result, wanted):
    wanted = wanted.astype(float)
    return np.linalg.norm(result - wanted) / np.linalg.norm(wanted)


def error_on(ulna, x, model="model.onnx"):
    np.save("x.npy", x)
    return distance(ulna.output("out.ulna", "x.npy"), ulna.output(model, "x.npy"))


def steps(ulna):
    return ulna.json("info", "out.ulna")["steps"]


def kept(report):
    return {layer["name"]: layer["reason"] for layer in report["layers"] if layer["reason"]}
