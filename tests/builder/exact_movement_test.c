// The exact behaviour of shuffles, slices, concatenation, permutations, and pad and fill values.
#include "builder/rig.h"

#include <math.h>

static const ulna_tensor *shuffle(const char *description, int groups, int axis) {
    return LAYER("channel_shuffle", ON(rig_input(description, NULL)), ULNA_INTS("groups", groups),
                 ULNA_INTS("axis", axis));
}

TEST(channel_shuffle_interleaves_the_groups) {
    rig_expect(shuffle("float32[6]", 2, 0), "float32[6]", "0 3 1 4 2 5");
    rig_expect(shuffle("int8/1/0[1,1,1,6]", 3, 3), "int8/1/0[1,1,1,6]", "0 2 4 1 3 5");
    rig_expect(shuffle("int64[4]", 1, 0), "int64[4]", NULL);
    rig_expect(shuffle("float16[4]", 4, 0), "float16[4]", NULL);
    rig_check();
}

TEST(channel_shuffle_takes_any_rank_and_axis) {
    rig_expect(shuffle("float32[4,2]", 2, -2), "float32[4,2]", "0 1 4 5 2 3 6 7");
    rig_expect(shuffle("int32[2,1,1,1,1,4,1,1]", 2, 5), "int32[2,1,1,1,1,4,1,1]",
               "0 2 1 3 4 6 5 7");
    rig_expect(shuffle("float32[0,4]", 2, -1), "float32[0,4]", "");
    rig_check();
}

TEST(channel_shuffle_needs_groups_that_divide_the_axis) {
    shuffle("float32[1,7]", 3, 1);
    rig_check_refused("3 groups do not divide axis 1, of size 7");
    shuffle("float32[1,7]", 0, 1);
    rig_check_refused("0 groups");
}

static const ulna_tensor *stride(const ulna_tensor *x, int64_t begin, int64_t end, int64_t step) {
    return LAYER("strided_slice", ON(x), ULNA_INTS("begin", begin), ULNA_INTS("end", end),
                 ULNA_INTS("strides", step));
}

TEST(a_strided_slice_rounds_its_size_up_for_either_sign) {
    const ulna_tensor *x = rig_input("int32[7]", NULL);
    rig_expect(stride(x, 1, 6, 2), "int32[3]", "1 3 5");
    rig_expect(stride(x, 0, 7, 3), "int32[3]", "0 3 6");
    rig_expect(stride(x, 6, 1, -2), "int32[3]", "6 4 2");
    rig_expect(stride(x, -1, -100, -3), "int32[3]", "6 3 0");
    rig_expect(stride(x, INT64_MIN, INT64_MAX, INT64_MAX), "int32[1]", "0");
    rig_expect(stride(x, INT64_MAX, INT64_MIN, INT64_MIN), "int32[1]", "6");
    rig_check();
}

TEST(a_strided_slice_that_goes_the_wrong_way_is_empty) {
    const ulna_tensor *x = rig_input("int32[7]", NULL);
    rig_expect(stride(x, 5, 2, 1), "int32[0]", "");
    rig_expect(stride(x, 2, 5, -1), "int32[0]", "");
    rig_expect(stride(x, 3, 3, 1), "int32[0]", "");
    rig_check();
}

TEST(a_stride_of_0_is_an_error) {
    stride(rig_input("int32[7]", NULL), 0, 7, 0);
    rig_check_refused("stride of 0");
}

#define SLICE(x, ...) LAYER("strided_slice", ON(x), __VA_ARGS__)

TEST(begin_and_end_masks_follow_the_stride) {
    const ulna_tensor *x = rig_input("int32[2,3]", NULL);
    const ulna_attribute begin = ULNA_INTS("begin", 1, 1);
    const ulna_attribute end = ULNA_INTS("end", 1, 1);
    const ulna_attribute strides = ULNA_INTS("strides", 1, -1);
    rig_expect(SLICE(x, begin, end, strides, ULNA_INTS("begin_mask", 3)), "int32[1,1]", "2");
    rig_expect(SLICE(x, begin, end, strides, ULNA_INTS("end_mask", 3)), "int32[1,2]", "4 3");
    rig_check();
}

TEST(a_shrunk_axis_leaves_the_rank) {
    const ulna_tensor *x = rig_input("int32[2,3]", NULL);
    rig_expect(SLICE(x, ULNA_INTS("begin", -1), ULNA_INTS("end", 0), ULNA_INTS("shrink_mask", 1)),
               "int32[3]", "3 4 5");
    rig_expect(
        SLICE(x, ULNA_INTS("begin", 1, 1), ULNA_INTS("end", 2, 2), ULNA_INTS("shrink_mask", 3)),
        "int32[]", "4");
    rig_check();

    SLICE(rig_input("int32[2]", NULL), ULNA_INTS("begin", 2), ULNA_INTS("end", 3),
          ULNA_INTS("shrink_mask", 1));
    rig_check_refused("position 2 is outside an axis of size 2");
}

// As x[..., 1:2] and x[None, ..., 0, None] in Python.
TEST(a_strided_slice_has_an_ellipsis_and_new_axes) {
    const ulna_tensor *x = rig_input("int32[2,2,2]", NULL);
    rig_expect(
        SLICE(x, ULNA_INTS("begin", 0, 1), ULNA_INTS("end", 0, 2), ULNA_INTS("ellipsis_mask", 1)),
        "int32[2,2,1]", "1 3 5 7");
    rig_expect(SLICE(x, ULNA_INTS("begin", 0, 0, 0, 0), ULNA_INTS("end", 0, 0, 1, 0),
                     ULNA_INTS("ellipsis_mask", 2), ULNA_INTS("new_axis_mask", 9),
                     ULNA_INTS("shrink_mask", 4)),
               "int32[1,2,2,1]", "0 2 4 6");
    rig_check();
}

TEST(each_part_of_a_concat_starts_at_the_running_sum) {
    const ulna_tensor *a = rig_input("int32[2,1]", "1 2");
    const ulna_tensor *none = rig_input("int32[2,0]", "");
    const ulna_tensor *b = rig_input("int32[2,2]", "3 4 5 6");
    rig_expect(LAYER("concat", ON(a, none, b, a), ULNA_INTS("axis", -1)), "int32[2,4]",
               "1 3 4 1 2 5 6 2");
    rig_expect(LAYER("concat", ON(b, b), ULNA_INTS("axis", 0)), "int32[4,2]", "3 4 5 6 3 4 5 6");
    rig_check();
}

TEST(a_concat_requantizes_its_parts) {
    const ulna_tensor *a = rig_input("uint8/1/10[2]", "11 12");
    const ulna_tensor *b = rig_input("uint8/2/0[2]", "1 200");
    rig_expect(LAYER("concat", ON(a, b), ULNA_OUTPUT_TYPE(rig_type("uint8/0.5/1"))),
               "uint8/0.5/1[4]", "3 5 5 255");
    rig_check();
}

TEST(a_concat_checks_ranks_sizes_and_types) {
    LAYER("concat", ON(rig_constant("int32[2,1]", NULL), rig_input("int32[2,1,1]", NULL)));
    rig_check_refused("input 1 has rank 3, but another has rank 2");
    LAYER("concat", ON(rig_constant("int32[2,1]", NULL), rig_input("int32[2,3]", NULL)));
    rig_check_refused("input 1 has the shape [2,3], but another has size 1 on axis 1");
    LAYER("concat", ON(rig_constant("int32[1]", NULL), rig_input("float32[1]", NULL)));
    rig_check_refused("must be int32, not float32");
}

TEST(permute_says_where_axes_go_and_transpose_where_they_come_from) {
    const ulna_tensor *nhwc = rig_input("float32[1,2,2,3]", NULL);
    const char *nchw = "0 3 6 9 1 4 7 10 2 5 8 11";
    rig_expect(LAYER("permute", ON(nhwc), ULNA_INTS("axes", 0, 2, 3, 1)), "float32[1,3,2,2]", nchw);
    rig_expect(LAYER("transpose", ON(nhwc), ULNA_INTS("axes", 0, 3, 1, 2)), "float32[1,3,2,2]",
               nchw);
    rig_check();
}

TEST(axes_that_are_no_permutation_are_an_error) {
    LAYER("permute", ON(rig_input("float32[2,2]", NULL)), ULNA_INTS("axes", 1, 1));
    rig_check_refused("not a permutation");
    LAYER("permute", ON(rig_input("float32[2,2]", NULL)), ULNA_INTS("axes", 0, 200));
    rig_check_refused("not a permutation");
    LAYER("transpose", ON(rig_input("float32[2,2]", NULL)), ULNA_INTS("axes", 0, 1, 2));
    rig_check_refused("must have rank 3");
}

// Pads, and fills, an empty vector to one element.
static void expect_fill(const char *empty, ulna_attribute value, const char *description,
                        const char *stored) {
    rig_expect(LAYER("pad", ON(rig_input(empty, "")), ULNA_INTS("pads", 1, 0), value), description,
               stored);
    rig_expect(LAYER("fill", ULNA_NO_INPUTS, ULNA_INTS("shape", 1), value,
                     ULNA_OUTPUT_TYPE(rig_type(empty))),
               description, stored);
}

TEST(a_pad_or_fill_value_is_converted_to_the_type) {
    expect_fill("float32[0]", ULNA_INTS("value", -3), "float32[1]", "-3");
    expect_fill("float16[0]", ULNA_REALS("value", 65504), "float16[1]", "65504");
    expect_fill("float16[0]", ULNA_REALS("value", -INFINITY), "float16[1]", "-inf");
    expect_fill("bfloat16[0]", ULNA_REALS("value", 1e30), "bfloat16[1]", "1e30");
    expect_fill("int64[0]", ULNA_INTS("value", 9007199254740993), "int64[1]", "9007199254740993");
    expect_fill("bool[0]", ULNA_INTS("value", 256), "bool[1]", "1");
    rig_check();
}

TEST(a_quantized_value_is_the_stored_integer_rounded_and_clamped) {
    expect_fill("uint8/0.5/10[0]", ULNA_REALS("value", 3), "uint8/0.5/10[1]", "3");
    expect_fill("uint8/0.5/10[0]", ULNA_REALS("value", 3.7), "uint8/0.5/10[1]", "4");
    expect_fill("uint8/0.5/10[0]", ULNA_INTS("value", 300), "uint8/0.5/10[1]", "255");
    expect_fill("int8/0.5/10[0]", ULNA_REALS("value", -1e30), "int8/0.5/10[1]", "-128");
    expect_fill("int16/0.5/0[0]", ULNA_INTS("value", 40000), "int16/0.5/0[1]", "32767");
    rig_check();
}

TEST(the_default_value_is_the_zero_point) {
    expect_fill("uint8/0.5/10[0]", ULNA_TEXT("name", "no value"), "uint8/0.5/10[1]", "10");
    rig_check();
}

TEST(a_finite_value_that_overflows_float16_is_an_error) {
    expect_fill("float16[0]", ULNA_REALS("value", 70000), "float16[1]", "0");
    rig_check_refused("the value 70000 does not fit float16");
}

static const ulna_tensor *pad(const ulna_tensor *x, const char *mode, int64_t before,
                              int64_t after) {
    return LAYER("pad", ON(x), ULNA_TEXT("mode", mode), ULNA_INTS("pads", before, after));
}

// The values are those of numpy.pad.
TEST(padding_may_be_wider_than_the_input) {
    const ulna_tensor *x = rig_input("int32[3]", "1 2 3");
    rig_expect(pad(x, "reflect", 5, 7), "int32[15]", "2 1 2 3 2 1 2 3 2 1 2 3 2 1 2");
    rig_expect(pad(x, "symmetric", 4, 7), "int32[14]", "3 3 2 1 1 2 3 3 2 1 1 2 3 3");
    rig_expect(pad(x, "wrap", 4, 4), "int32[11]", "3 1 2 3 1 2 3 1 2 3 1");
    rig_expect(pad(x, "edge", 2, 1), "int32[6]", "1 1 1 2 3 3");
    rig_expect(pad(x, "constant", -1, 1), "int32[3]", "2 3 0");
    rig_check();
}

TEST(reflected_padding_fills_the_corners) {
    rig_expect(LAYER("pad", ON(rig_input("int32[2,2]", NULL)), ULNA_TEXT("mode", "reflect"),
                     ULNA_INTS("pads", 1, 0, 1, 1)),
               "int32[3,4]", "3 2 3 2 1 0 1 0 3 2 3 2");
    rig_check();
}

TEST(split_stack_and_slice_take_and_join_parts) {
    const ulna_tensor *x = rig_input("int32[2,3]", NULL);
    const ulna_tensor *first =
        LAYER("split", ON(x), ULNA_INTS("axis", 1), ULNA_INTS("sizes", 1, -1));
    rig_expect(ulna_network_layer_output(rig_network(), 1), "int32[2,2]", "1 2 4 5");
    assert_null(ulna_network_layer_output(rig_network(), 2));
    rig_expect(LAYER("stack", ON(first, first), ULNA_INTS("axis", 1)), "int32[2,2,1]", "0 0 3 3");
    rig_expect(LAYER("slice", ON(x), ULNA_INTS("begin", 1, 1), ULNA_INTS("size", 1, -1)),
               "int32[1,2]", "4 5");
    rig_check();

    LAYER("slice", ON(rig_input("int32[3]", NULL)), ULNA_INTS("begin", 2), ULNA_INTS("size", 2));
    rig_check_refused("2 elements from position 2 do not fit an axis of size 3");
}

TEST(tile_broadcast_reverse_and_reshape_repeat_and_reorder) {
    const ulna_tensor *x = rig_input("int32[2,1]", "1 2");
    rig_expect(LAYER("tile", ON(x), ULNA_INTS("repeats", 2, 2)), "int32[4,2]", "1 1 2 2 1 1 2 2");
    rig_expect(LAYER("broadcast", ON(x), ULNA_INTS("shape", 1, 2, 3)), "int32[1,2,3]",
               "1 1 1 2 2 2");
    rig_expect(LAYER("reverse", ON(x), ULNA_INTS("axes", 0, -1)), "int32[2,1]", "2 1");
    rig_expect(LAYER("reshape", ON(x), ULNA_INTS("shape", -1)), "int32[2]", "1 2");
    rig_expect(LAYER("shape", ON(x)), "int32[2]", "2 1");
    rig_expect(LAYER("rank", ON(x)), "int32[]", "2");
    rig_check();
}

TEST(space_moves_to_depth_and_to_the_batch_and_back) {
    const ulna_tensor *x = rig_input("int32[1,2,4,1]", "1 2 3 4 5 6 7 8");
    const ulna_tensor *deep = LAYER("space_to_depth", ON(x), ULNA_INTS("block", 2));
    const ulna_tensor *batched =
        LAYER("space_to_batch", ON(x), ULNA_INTS("blocks", 2, 2), ULNA_INTS("pads", 0, 0, 1, 1));
    rig_expect(deep, "int32[1,1,2,4]", "1 2 5 6 3 4 7 8");
    rig_expect(batched, "int32[4,1,3,1]", "0 2 4 1 3 0 0 6 8 5 7 0");
    rig_expect(LAYER("depth_to_space", ON(deep), ULNA_INTS("block", 2)), "int32[1,2,4,1]",
               "1 2 3 4 5 6 7 8");
    rig_expect(LAYER("batch_to_space", ON(batched), ULNA_INTS("blocks", 2, 2),
                     ULNA_INTS("crops", 0, 0, 2, 1)),
               "int32[1,2,3,1]", "2 3 4 6 7 8");
    rig_check();
}

TEST(gathers_pick_by_index) {
    const ulna_tensor *x = rig_input("float32[2,3]", NULL);
    rig_expect(LAYER("gather", ON(x, rig_input("int32[2]", "-1 0")), ULNA_INTS("axis", 1)),
               "float32[2,2]", "2 0 5 3");
    rig_expect(LAYER("gather_nd", ON(x, rig_input("int64[2,2]", "1 0 0 2"))), "float32[2]", "3 2");
    rig_check();
}

TEST(an_index_out_of_range_fails_the_run_and_names_the_layer) {
    const ulna_tensor *x = rig_input("float32[3]", NULL);
    rig_expect(LAYER("gather", ON(x, rig_input("int32[1]", "3")), ULNA_TEXT("name", "pick")),
               "float32[1]", "0");
    rig_check_refused("layer 0 'pick': index 3 is out of range");
}

TEST(scatter_combines_in_each_of_its_ways) {
    static const char *const CASES[][2] = {
        {"update", "5 3 5"}, {"add", "5 10 5"}, {"sub", "5 0 5"},
        {"mul", "5 30 5"},   {"min", "5 2 5"},  {"max", "5 5 5"},
    };
    const ulna_tensor *x = rig_input("float32[3]", "5 5 5");
    const ulna_tensor *indexes = rig_input("int32[2,1]", "1 1");
    const ulna_tensor *updates = rig_input("float32[2]", "2 3");
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        rig_expect(LAYER("scatter_nd", ON(x, indexes, updates), ULNA_TEXT("kind", CASES[i][0])),
                   "float32[3]", CASES[i][1]);
    }
    rig_expect(
        LAYER("scatter_nd", ON(indexes, updates), ULNA_TEXT("kind", "add"), ULNA_INTS("shape", 2)),
        "float32[2]", "0 5");
    rig_check();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(channel_shuffle_interleaves_the_groups),
        cmocka_unit_test(channel_shuffle_takes_any_rank_and_axis),
        cmocka_unit_test(channel_shuffle_needs_groups_that_divide_the_axis),
        cmocka_unit_test(a_strided_slice_rounds_its_size_up_for_either_sign),
        cmocka_unit_test(a_strided_slice_that_goes_the_wrong_way_is_empty),
        cmocka_unit_test(a_stride_of_0_is_an_error),
        cmocka_unit_test(begin_and_end_masks_follow_the_stride),
        cmocka_unit_test(a_shrunk_axis_leaves_the_rank),
        cmocka_unit_test(a_strided_slice_has_an_ellipsis_and_new_axes),
        cmocka_unit_test(each_part_of_a_concat_starts_at_the_running_sum),
        cmocka_unit_test(a_concat_requantizes_its_parts),
        cmocka_unit_test(a_concat_checks_ranks_sizes_and_types),
        cmocka_unit_test(permute_says_where_axes_go_and_transpose_where_they_come_from),
        cmocka_unit_test(axes_that_are_no_permutation_are_an_error),
        cmocka_unit_test(a_pad_or_fill_value_is_converted_to_the_type),
        cmocka_unit_test(a_quantized_value_is_the_stored_integer_rounded_and_clamped),
        cmocka_unit_test(the_default_value_is_the_zero_point),
        cmocka_unit_test(a_finite_value_that_overflows_float16_is_an_error),
        cmocka_unit_test(padding_may_be_wider_than_the_input),
        cmocka_unit_test(reflected_padding_fills_the_corners),
        cmocka_unit_test(split_stack_and_slice_take_and_join_parts),
        cmocka_unit_test(tile_broadcast_reverse_and_reshape_repeat_and_reorder),
        cmocka_unit_test(space_moves_to_depth_and_to_the_batch_and_back),
        cmocka_unit_test(gathers_pick_by_index),
        cmocka_unit_test(an_index_out_of_range_fails_the_run_and_names_the_layer),
        cmocka_unit_test(scatter_combines_in_each_of_its_ways),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
