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


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8])
@pytest.mark.parametrize(
    ("shape", "k"), [((70, 1, 33), 1), ((9, 5, 150), 1), ((40, 64, 1), 4), ((7, 19, 3), 19)]
)
@pytest.mark.parametrize("largest", [0, 1])
def test_the_top_of_a_short_lane_keeps_equals_in_order(largest, shape, k, dtype):
    x = small_numbers(shape, dtype)
    if dtype == np.int32:
        x[x == -3], x[x == 3] = np.iinfo(dtype).min, np.iinfo(dtype).max
    order = np.argsort(x.astype(np.float64) * (-1 if largest else 1), axis=1, kind="stable")[:, :k]
    case = one_node("TopK", [x, fixed([k])], outputs=2, axis=1, largest=largest)
    for threads in ("1", "3"):
        values, positions = run(*case, "-b", "cpu", "-t", threads)
        np.testing.assert_array_equal(positions, order, strict=True)
        np.testing.assert_array_equal(values, np.take_along_axis(x, order, 1), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("shape", [(1, 5003, 3), (3, 700, 21)])
@pytest.mark.parametrize(("kind", "reduce", "peak"), [("Max", np.max, 9), ("Min", np.min, -9)])
def test_the_extreme_of_many_narrow_rows_may_be_in_any(kind, reduce, peak, shape, dtype):
    x = small_numbers(shape, dtype)
    x[0, 0, 0] = x[0, shape[1] // 2, 1] = x[-1, -1, -1] = peak
    check("Reduce" + kind, [x, fixed([1])], reduce(x, axis=1), keepdims=0)


@pytest.mark.parametrize("length", [32, 33, 47, 200])
@pytest.mark.parametrize(("kind", "reduce"), [("Sum", np.sum), ("Max", np.max), ("Min", np.min)])
def test_each_element_of_a_long_row_of_doubles_counts_once(kind, reduce, length):
    x = np.vstack([np.eye(length), -np.eye(length), np.where(np.eye(length), np.nan, 1)])
    check("Reduce" + kind, [x, fixed([1])], reduce(x, axis=1), keepdims=0)


@pytest.mark.parametrize("shape", [(301, 12, 4), (9, 100, 2), (1000, 3, 1)])
def test_a_softmax_with_a_short_axis_after_it(shape):
    x = small_numbers(shape, np.float32)
    (y,) = run(*one_node("Softmax", [x], axis=1), "-b", "cpu")
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("sides", [(2, 17), (2, 100), (5, 6), (8, 8), (12, 333), (9, 15)])
def test_a_transpose_with_a_short_side(sides, dtype):
    for shape in (3, *sides), (3, *reversed(sides)):
        x = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
        check("Transpose", [x], x.transpose(0, 2, 1), perm=[0, 2, 1])
