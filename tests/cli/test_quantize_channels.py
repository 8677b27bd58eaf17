"""`ulna quantize` on tensors whose channels are unlike one another."""

import numpy as np
import pytest

from tests.cli.cli_models import node, save_onnx, value
from tests.cli.quantizing import (
    SHAPE,
    conv,
    dense,
    error_on,
    filters,
    normal,
    quantize,
    samples,
)

GAINS = np.geomspace(1, 100, 16, dtype=np.float32)
EVERY_OTHER = {"one": np.array([1]), "end": np.array([16]), "two": np.array([2])}


def pointwise(x, weights, y):
    return node("Conv", [x, *weights.split()], y)


def error_with(ulna, nodes, constants, *flags, make=lambda seed: normal(seed, *SHAPE)):
    model = save_onnx(nodes, [value("x", shape=SHAPE)], [value("y")], constants)
    quantize(ulna, model, samples(make, 32), *flags)
    return error_on(ulna, make(0))


def test_weak_channels_are_equalized_before_they_share_a_scale(ulna):
    gains = np.geomspace(1, 300, 16, dtype=np.float32)[:, None, None, None]
    nodes = [
        conv("x", "a", "uneven"),
        node("Relu", ["uneven"], "relu"),
        conv("relu", "b", "even", group=16),
        conv("even", "c", "y"),
    ]
    constants = {"a": filters(1, 16, 8) * gains, "b": filters(2, 16, 1) / gains}
    constants["c"] = filters(3, 16, 16)
    model = save_onnx(nodes, [value("x", shape=SHAPE)], [value("y")], constants)
    quantize(ulna, model, samples(), "--all-layers")
    assert error_on(ulna, normal(0, *SHAPE)) < 0.05  # One scale for all gives over 0.2.


@pytest.mark.parametrize(
    ("nodes", "constants", "gains"),
    [
        ([node("Concat", ["u", "u"], "moved", axis=1)], {}, np.tile(GAINS, 2)),
        ([node("Concat", ["u", "u"], "moved", axis=2)], {}, GAINS),
        ([node("Slice", ["u", "one", "end", "one", "two"], "moved")], EVERY_OTHER, GAINS[1::2]),
        (
            [node("Pad", ["u", "pads"], "moved")],
            {"pads": np.array([0, 2, 0, 0, 0, 2, 0, 0])},
            np.pad(GAINS, 2, constant_values=100),
        ),
        (
            [node("Resize", ["u", "", "scales"], "moved", mode="linear")],
            {"scales": np.array([1, 1, 2, 2], np.float32)},
            GAINS,
        ),
        (
            [
                node("Reshape", ["u", "apart"], "groups"),
                node("Transpose", ["groups"], "swapped", perm=[0, 2, 1, 3, 4]),
                node("Reshape", ["swapped", "whole"], "moved"),
            ],
            {"apart": np.array([1, 2, 8, 12, 12]), "whole": np.array([1, 16, 12, 12])},
            GAINS.reshape(2, 8).T.ravel(),
        ),
    ],
)
def test_a_channel_keeps_its_factor_as_it_moves(ulna, nodes, constants, gains):
    nodes = [conv("x", "a", "u"), *nodes, conv("moved", "b", "y")]
    constants = constants | {
        "a": filters(1, 16, 8) * GAINS[:, None, None, None],
        "b": filters(2, 16, len(gains)) / gains[:, None, None],
    }
    assert error_with(ulna, nodes, constants, "--all-layers") < 0.05  # Unscaled, over 0.2.


def test_channels_are_centred_between_products(ulna):
    offsets = normal(1, 16, scale=40)
    mixing = filters(2, 16, 16, 1)
    constants = {"a": filters(3, 16, 8), "offsets": offsets, "b": mixing}
    constants["back"] = -mixing[:, :, 0, 0] @ offsets
    nodes = [conv("x", "a offsets", "u"), pointwise("u", "b back", "y")]
    assert error_with(ulna, nodes, constants, "--all-layers") < 0.03  # Uncentred, over 0.1.


def test_weights_make_up_for_one_another_where_inputs_are_alike(ulna):
    """Each filter's weights nearly cancel, so their errors would swamp what is left."""
    weights = normal(1, 64, 256)
    weights += 0.002 - weights.mean(axis=1, keepdims=True)
    make = lambda seed: np.repeat(normal(seed, 64, 1), 256, axis=1)  # noqa: E731
    quantize(ulna, dense(weights.T.copy(), [64, 256]), samples(make), "--all-layers")
    assert error_on(ulna, make(0)) < 0.05  # Each to its nearest, 0.2.


@pytest.mark.parametrize("is_gated", [False, True])
def test_weak_channels_are_raised_after_an_activation_that_stays_float(ulna, is_gated):
    nodes = [conv("x", "a", "u"), node("Abs", ["u"], "active")]
    if is_gated:
        nodes += [
            node("GlobalAveragePool", ["active"], "means"),
            node("Tanh", ["means"], "gate"),
            node("Mul", ["gate", "active"], "gated"),
        ]
    nodes.append(conv("gated" if is_gated else "active", "b", "y"))
    gains = np.where(np.arange(16) == 0, 30, 1).astype(np.float32)
    constants = {"a": filters(1, 16, 8) * gains[:, None, None, None]}
    constants["b"] = filters(2, 64, 16) / gains[:, None, None]
    error = error_with(ulna, nodes, constants, "--all-layers")
    assert error < 0.04
