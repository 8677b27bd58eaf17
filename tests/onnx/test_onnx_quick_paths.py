"""Layers whose usual case has a kernel of its own on the CPU, at the edges of that case."""

import numpy as np
import pytest
from onnx_cases import fixed, one_node, peer, run

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("shape", [(2, 5, 77), (3, 37, 1)])
@pytest.mark.parametrize("given", [np.asarray, fixed])
def test_quantizing_each_channel_rounds_halves_to_even_and_saturates(given, shape, dtype):
    x = RANDOM.integers(-900, 900, shape).astype(np.float32) / 4
    x.flat[:2] = np.inf, -np.inf
    scales = RANDOM.choice([0.5, 0.3, 2], shape[1]).astype(np.float32)
    zero_points = RANDOM.integers(0, 100, shape[1]).astype(dtype)
    levels = np.rint(x / scales[:, None]) + zero_points[:, None]
    (y,) = run(*one_node("QuantizeLinear", [x, given(scales), given(zero_points)]), "-b", "cpu")
    wanted = levels.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    np.testing.assert_array_equal(y, wanted, strict=True)


@pytest.mark.parametrize("border", ["zeros", "border", "reflection"])
def test_doubles_are_sampled_inside_on_and_beyond_the_pixels(border):
    x = RANDOM.normal(size=(2, 3, 5, 9))
    grid = RANDOM.integers(-20, 21, (2, 11, 13, 2)) / 16
    case = one_node("GridSample", [x, grid], align_corners=1, padding_mode=border)
    np.testing.assert_allclose(run(*case, "-b", "cpu")[0], peer(*case)[0], atol=1e-12)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_long_range_of_integers(threads):
    bounds = [np.array(each) for each in (2**40, 2**40 - 700_001, -7)]
    (y,) = run(*one_node("Range", bounds), "-b", "cpu", "-t", threads)
    np.testing.assert_array_equal(y, np.arange(*bounds), strict=True)


@pytest.mark.parametrize(("batch", "side"), [(1, 7), (1, 10), (3, 6), (1, 16)])
@pytest.mark.parametrize(("inputs", "outputs"), [(64, 64), (150, 83)])
def test_a_wide_3x3_convolution_of_a_small_picture(inputs, outputs, batch, side):
    x = RANDOM.normal(size=(batch, inputs, side, side)).astype(np.float32)
    weights = RANDOM.normal(size=(outputs, inputs, 3, 3)).astype(np.float32) / inputs
    case = one_node("Conv", [x, fixed(weights)], pads=[1] * 4)
    for threads in ("1", "3"):
        (y,) = run(*case, "-b", "cpu", "-t", threads)
        np.testing.assert_allclose(y, peer(*case)[0], atol=3e-5)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("columns", [33, 48, 63, 4101])
def test_the_peak_of_a_softmax_may_be_in_a_ragged_end(operator, columns):
    x = RANDOM.normal(size=(11, columns)).astype(np.float32) - 200
    x[::2, -1] += 100
    x[1, -2] = -np.inf
    case = one_node(operator, [x])
    np.testing.assert_allclose(run(*case, "-b", "cpu")[0], peer(*case)[0], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("width", [6, 8, 14, 32, 34])
def test_every_other_float_of_a_short_line_is_taken(width):
    x = RANDOM.normal(size=(1, 5, 6, width)).astype(np.float32)
    case = one_node("SpaceToDepth", [x], blocksize=2)
    np.testing.assert_array_equal(run(*case, "-b", "cpu")[0], peer(*case)[0], strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("inner", [1, 3, 70])
@pytest.mark.parametrize("time_axis", [0, 1])
def test_a_sequence_may_be_reversed_wholly_in_part_or_not_at_all(time_axis, inner, dtype):
    lengths = np.array([0, 1, 200, 77, 199])
    x = RANDOM.integers(0, 256, (200, 5, inner)).astype(dtype)
    wanted = x.copy()
    for entry, length in enumerate(lengths):
        wanted[:length, entry] = x[:length, entry][::-1]
    operands = [x.swapaxes(0, time_axis).copy(), lengths]
    case = one_node("ReverseSequence", operands, time_axis=time_axis, batch_axis=1 - time_axis)
    (y,) = run(*case, "-b", "cpu", "-t", "3")
    np.testing.assert_array_equal(y.swapaxes(0, time_axis), wanted, strict=True)


@pytest.mark.parametrize("position", [0, 15, 16, 47, 48, 52])
def test_suppression_finds_the_only_score_that_passes(position):
    boxes = RANDOM.random((1, 53, 4), np.float32)
    scores = np.full((1, 2, 53), 0.5, np.float32)
    scores[0, 1, position] = 0.6
    limits = fixed([10]), fixed(np.float32([0.5])), fixed(np.float32([0.5]))
    (y,) = run(*one_node("NonMaxSuppression", [boxes, scores, *limits]), "-b", "cpu")
    assert y.tolist() == [[0, 1, position]]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("channels", [2, 7, 16, 33, 63])
def test_each_byte_of_a_narrow_picture_counts_once_in_its_mean(channels, dtype):
    """Each unit of the sum is one of the result, whose scale is that much finer."""
    x = np.full((2, 64, 64, channels), 100, dtype)
    x[0, 0, 0] += 3
    x[1, -1, -4:] += RANDOM.integers(0, 6, (4, channels)).astype(dtype)
    x[:, 32] += RANDOM.integers(0, 2, (2, 64, channels)).astype(dtype)
    types = fixed(1, np.float32), fixed(100, dtype), fixed(1 / 4096, np.float32), fixed(0, dtype)
    case = one_node("com.microsoft:QLinearGlobalAveragePool", [x, *types], channels_last=1)
    wanted = (x - dtype(100)).sum(axis=(1, 2), keepdims=True).astype(dtype)
    np.testing.assert_array_equal(run(*case, "-b", "cpu")[0], wanted, strict=True)
