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
