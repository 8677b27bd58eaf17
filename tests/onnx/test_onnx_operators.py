"""Each standard operator means what its opset says. ONNX Runtime gives the answers."""

import numpy as np
import pytest
from onnx_cases import assert_close, check_node, fixed, floats, integers, one_node, peer, run

PICTURE = floats(2, 4, 7, 6)


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax", "Hardmax"])
def test_softmax_spans_the_later_axes_only_before_opset_13(operator, opset):
    check_node(operator, PICTURE, opset=opset, axis=1)


def test_operands_are_attributes_in_old_opsets_and_inputs_in_new():
    check_node("Clip", PICTURE, opset=7, min=-0.5, max=0.25)
    check_node("Clip", PICTURE, None, np.array(0.25, np.float32))
    check_node("Pad", PICTURE, opset=7, pads=[0, 0, 1, 2, 0, 0, 3, 0], value=2.0)
    check_node("Pad", PICTURE, fixed([2, -1]), None, fixed([-2]), mode="edge")
    check_node("Slice", PICTURE, opset=9, starts=[1], ends=[-1], axes=[2])
    check_node("Slice", PICTURE, fixed([-1]), fixed([-100]), fixed([3]), fixed([-2]))
    check_node("Split", PICTURE, opset=11, outputs=2, axis=2, split=[2, 5])
    check_node("Split", PICTURE, outputs=3, axis=2, num_outputs=3)
    check_node("TopK", PICTURE, opset=9, outputs=2, k=2, axis=1)


def test_the_old_broadcast_attribute_lines_axes_up_from_the_left():
    row = floats(4)
    case = one_node("Add", [PICTURE, row], opset=6, broadcast=1, axis=1)
    assert_close(run(*case), [PICTURE + row[:, None, None]])


@pytest.mark.parametrize("kind", ["L1", "L2", "LogSumExp", "Max", "Mean", "Prod", "SumSquare"])
def test_reductions_take_axes_or_else_all(kind):
    check_node("Reduce" + kind, PICTURE, opset=13, axes=[1, -1], keepdims=0)
    check_node("Reduce" + kind, floats(2, 3), np.zeros(0, np.int64))


def test_log_sum_exp_does_not_overflow():
    check_node("ReduceLogSumExp", floats(3, 5) * 300, fixed([1]))


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_automatic_padding_puts_its_extra_at_the_named_end(auto_pad):
    window = {"auto_pad": auto_pad, "strides": [2, 1]}
    check_node("Conv", PICTURE, fixed(floats(6, 2, 2, 4)), group=2, **window)
    check_node("ConvTranspose", PICTURE, fixed(floats(4, 3, 3, 2)), group=2, **window)
    check_node("MaxPool", PICTURE, outputs=2, kernel_shape=[2, 4], **window)


@pytest.mark.parametrize("storage_order", [0, 1])
def test_max_pool_gives_each_maximum_s_place_in_the_whole_input(storage_order):
    window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 2], "dilations": [1, 2]}
    ties = integers(np.uint8, 2, 3, 7, 6, high=2)
    for x in (PICTURE, ties):
        check_node("MaxPool", x, outputs=2, storage_order=storage_order, ceil_mode=1, **window)


@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_lp_pool_sums_only_what_is_inside(ceil_mode):
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 0, 0]}
    check_node("LpPool", PICTURE, p=3, ceil_mode=ceil_mode, **window)


def test_col2im_adds_up_overlapping_blocks():
    window = {"strides": [1, 2], "pads": [1, 0, 0, 1]}
    check_node("Col2Im", floats(2, 12, 8), fixed([4, 5]), fixed([2, 3]), **window)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_is_asymmetric_before_opset_11(mode):
    scales = fixed([1, 1, 1.5, 2], np.float32)
    check_node("Upsample", PICTURE, scales, opset=9, mode=mode)
    check_node("Resize", PICTURE, fixed([1, 1, 0.6, 0.7], np.float32), opset=10, mode=mode)
    check_node("Resize", PICTURE, None, scales, mode=mode)


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample_reads_beyond_the_picture_by_its_mode(mode, padding_mode, align_corners):
    settings = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    check_node("GridSample", PICTURE, floats(2, 3, 5, 2) * 2, **settings)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align_takes_regions_that_hang_over_the_edge(mode, opset):
    regions = np.array([[0, 0, 9, 12], [3, 2, 3.5, 2.5], [-5, 4, 20, 18]], np.float32)
    cells = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    check_node("RoiAlign", PICTURE, regions, np.array([1, 0, 1]), opset=opset, mode=mode, **cells)


def test_deformed_convolution_without_offsets_is_a_plain_one():
    weights = fixed(floats(6, 2, 3, 2))
    window = {"group": 2, "strides": [2, 1], "pads": [1, 0, 1, 1], "dilations": [1, 2]}
    [plain] = run(*one_node("Conv", [PICTURE, weights], **window))
    offsets = np.zeros((2, 24, *plain.shape[2:]), np.float32)
    case = one_node("DeformConv", [PICTURE, weights, offsets], offset_group=2, **window)
    assert_close(run(*case), [plain])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("ab,bc,cd->da", [(2, 3), (3, 4), (4, 5)]),
        ("iij->j", [(3, 3, 2)]),
        ("i, j -> ji", [(3,), (2,)]),
        ("bA", [(2, 3)]),
    ],
)
def test_einsum_matches_numpy(equation, shapes):
    operands = [floats(*shape) for shape in shapes]
    results = run(*one_node("Einsum", operands, equation=equation, dynamic=True))
    assert_close(results, [np.einsum(equation, *operands)])


def test_determinant_survives_a_zero_pivot_and_a_singular_matrix():
    x = np.array([[[0, 2], [3, 1]], [[1, 2], [2, 4]]], np.float32)
    assert_close(run(*one_node("Det", [x])), [np.array([-6, 0], np.float32)])


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique_gives_first_places_inverses_and_counts(is_sorted):
    check_node("Unique", integers(np.int64, 5, 4, low=0, high=6), outputs=4, sorted=is_sorted)


def test_group_normalization_scales_by_group_and_then_by_channel():
    check_node("GroupNormalization", PICTURE, fixed(floats(4)), fixed(floats(4)), num_groups=2)
    scale = np.array([2, 3], np.float32)
    groups = PICTURE.reshape(2, 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / groups.std(2, keepdims=True)
    case = one_node("GroupNormalization", [PICTURE, scale, 0 * scale], opset=18, num_groups=2)
    assert_close(run(*case), [(normal * scale[:, None]).reshape(PICTURE.shape)])


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers_run_both_ways_over_uneven_lengths(operator, gates):
    weights = [floats(2, 3 * gates, 4), floats(2, 3 * gates, 3), floats(2, 6 * gates)]
    count = {"RNN": 1, "GRU": 2, "LSTM": 3}[operator]
    check_node(
        operator,
        floats(5, 2, 4),
        *map(fixed, weights),
        np.array([5, 2], np.int32),
        floats(2, 2, 3),
        outputs=max(count, 2),
        hidden_size=3,
        direction="bidirectional",
        clip=1.5,
        activations=["HardSigmoid", "Tanh", "Relu"][:count] * 2,
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4, 0.6],
    )


@pytest.mark.parametrize(("operator", "formula"), [("Expm1", np.expm1), ("Log1p", np.log1p)])
def test_small_arguments_keep_their_precision(operator, formula):
    x = np.array([1e-12, -1e-6, 0.5, -0.99, 30], np.float32)
    [y] = run(*one_node(operator, [x], opset=29))
    np.testing.assert_allclose(y, formula(x), rtol=1e-4)


def test_random_numbers_have_their_distribution_and_change_from_run_to_run():
    case = one_node("RandomNormalLike", [floats(20000)], mean=3.0, scale=2.0)
    [first], [second] = run(*case), run(*case, "--runs", "2")
    assert first.mean() == pytest.approx(3, abs=0.06)
    assert first.std() == pytest.approx(2, abs=0.06)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.04
    [uniform] = run(*one_node("RandomUniform", [], shape=[20000], low=-1.0, high=3.0))
    assert np.histogram(uniform, 4, (-1, 3))[0] == pytest.approx([5000] * 4, abs=250)


def test_multinomial_draws_each_class_by_its_probability():
    logits = np.log(np.array([[0.1, 0.6, 0.3]], np.float32))
    [classes] = run(*one_node("Multinomial", [logits], sample_size=10000))
    assert np.bincount(classes[0]) == pytest.approx([1000, 6000, 3000], abs=200)


def test_inputs_need_no_declared_rank():
    for model, inputs in [
        one_node("Einsum", [floats(2, 3), floats(3, 4)], equation="ij,jk"),
        one_node("GridSample", [PICTURE, floats(2, 3, 5, 2)]),
        one_node("BatchNormalization", [PICTURE, *[fixed(floats(4) ** 2)] * 4]),
        one_node("GlobalAveragePool", [PICTURE]),
    ]:
        expected = peer(model, inputs)
        for declared in model.graph.input:
            declared.type.tensor_type.ClearField("shape")
        assert_close(run(model, inputs), expected)


@pytest.mark.parametrize("nearest_mode", ["floor", "ceil"])
def test_nearest_resize_picks_the_peer_s_side_of_a_whole_position(nearest_mode):
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": nearest_mode}
    for sizes, new_sizes in [((14, 26, 6), (18, 22, 14)), ((6, 10, 22), (26, 26, 26))]:
        check_node("Resize", floats(*sizes), None, None, fixed(new_sizes), **settings)


@pytest.mark.parametrize("nearest_mode", ["round_prefer_floor", "round_prefer_ceil"])
def test_nearest_resize_picks_the_peer_s_side_of_a_position_half_way(nearest_mode):
    for sizes, new_sizes in [((1000, 3), (7, 3)), ((3, 768), (3, 224))]:
        check_node(
            "Resize", floats(*sizes), None, None, fixed(new_sizes), nearest_mode=nearest_mode
        )


@pytest.mark.parametrize("operator", ["AveragePool", "MaxPool"])
def test_a_pool_whose_window_overhangs_its_input_gives_one_row(operator):
    check_node(operator, floats(1, 5, 2, 9), kernel_shape=[3, 2], strides=[3, 2])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_largest_end_takes_a_falling_slice_to_the_start(dtype):
    largest = np.iinfo(dtype).max
    lists = [np.array(each, dtype) for each in ([3, 1], [largest] * 2, [0, 1], [-1, 2])]
    check_node("Slice", floats(5, 6), *map(fixed, lists))
    check_node("Slice", floats(5, 6), *lists)


def test_a_falling_slice_that_starts_before_the_axis_takes_its_first_element():
    starts, ends, steps = np.int64([-9, -2]), np.int64([-20, -20]), np.int64([-1, -1])
    check_node("Slice", floats(5, 6), *map(fixed, (starts, ends, np.int64([1, 0]), steps)))
    check_node("Slice", floats(5, 6), starts, ends, None, steps)


def test_dropout_in_training_mode_drops_its_share_and_scales_the_rest():
    x = np.ones(4000, np.float32)
    y, mask = run(*one_node("Dropout", [x, np.array(0.25, x.dtype), np.array(True)], outputs=2))
    assert abs(mask.mean() - 0.75) < 0.03
    assert_close([y], [mask / np.float32(0.75)])
    check_node("Dropout", x, None, np.array(False), outputs=2)


def test_an_old_resize_rounds_each_axis_by_whether_it_grows():
    check_node("Resize", floats(1, 1, 7, 6), fixed([1, 1, 0.6, 1.5], np.float32), opset=10)


def test_the_retired_scale_and_parametric_softplus_follow_their_formulas():
    x = floats(3, 4)
    assert_close(run(*one_node("Scale", [x], scale=2.5)), [2.5 * x])
    softplus = one_node("ParametricSoftplus", [x], alpha=3.0, beta=0.5)
    assert_close(run(*softplus), [3 * np.log1p(np.exp(x / 2))])
