"""Many short lanes, which the CPU back end takes side by side. NumPy gives the answers."""

import numpy as np
import pytest
from onnx_cases import fixed, one_node, run


def small_numbers(shape, dtype):
    """Few distinct values, so that there are ties, and sums are exact in any order."""
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


def check(operator, operands, expected, **settings):
    case = one_node(operator, operands, **settings)
    for threads in ("1", "3"):
        (result,) = run(*case, "-b", "cpu", "-t", threads)
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
@pytest.mark.parametrize("shape", [(16, 2), (5003, 3), (700, 21)])
@pytest.mark.parametrize(("kind", "reduce"), [("Sum", np.sum), ("Max", np.max), ("Prod", np.prod)])
def test_a_reduction_over_a_short_last_axis(kind, reduce, shape, dtype):
    x = small_numbers(shape, dtype)
    check("Reduce" + kind, [x, fixed([-1])], reduce(x, axis=-1).astype(dtype), keepdims=0)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("shape", [(9, 5, 2), (4001, 19, 3), (77, 32, 7)])
def test_argmax_with_a_short_axis_after_it_takes_the_first_of_equals(shape, dtype):
    x = small_numbers(shape, dtype)
    check("ArgMax", [x], x.argmax(axis=1), axis=1, keepdims=0)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("shape", [(9001, 4), (300, 5, 3), (3, 6, 1024)])
def test_each_plane_has_running_sums_of_its_own(shape, dtype):
    x = small_numbers(shape, dtype)
    sums = x.cumsum(axis=1)
    check("CumSum", [x, fixed(1)], sums)
    check("CumSum", [x, fixed(1)], sums[:, -1:] - sums, exclusive=1, reverse=1)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_an_integer_to_the_power_of_two_is_exact(dtype):
    x = np.arange(-46340, 46341, 35, dtype)
    (y,) = run(*one_node("Pow", [x, fixed(2, dtype)]))
    np.testing.assert_array_equal(y, x * x, strict=True)
