// The exact behaviour of types, floor division, reductions, pooling and local response.
#include "builder/rig.h"

static const ulna_tensor *floor_div(const char *description, const char *a, const char *b) {
    const ulna_tensor *dividend = rig_input(description, a);
    return LAYER("floor_div", ON(dividend, rig_input(description, b)));
}

TEST(every_type_can_be_cast_to_and_from) {
    static const char *const CASES[][2] = {
        {"float32[3]", "-2 0 1"},
        {"float16[3]", "-2 0 1"},
        {"bfloat16[3]", "-2 0 1"},
        {"uint8/0.5/10[3]", "6 10 12"},
        {"int8/0.5/-10[3]", "-14 -10 -8"},
        {"int8/0.25/0[3]", "-8 0 4"},
        {"int16/0.001953125/0[3]", "-1024 0 512"},
        {"int32[3]", "-2 0 1"},
        {"int64[3]", "-2 0 1"},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        const ulna_tensor *y = LAYER("cast", ON(rig_input("float32[3]", "-2 0 1")),
                                     ULNA_OUTPUT_TYPE(rig_type(CASES[i][0])));
        rig_expect(y, CASES[i][0], CASES[i][1]);
        rig_expect(LAYER("to_float32", ON(y)), "float32[3]", "-2 0 1");
        rig_check();
    }
}

TEST(an_unknown_type_is_an_error) {
    assert_null(ulna_network_type(rig_network(), (ulna_dtype)99));
    rig_check_refused("99 is not a data type");
}

TEST(bool_is_distinct_from_uint8) {
    const ulna_tensor *bytes = rig_input("uint8[3]", "0 1 2");
    const ulna_tensor *truths = LAYER("cast", ON(bytes), ULNA_OUTPUT_TYPE(rig_type("bool")));
    rig_expect(LAYER("not", ON(bytes)), "uint8[3]", "255 254 253");
    rig_expect(LAYER("not", ON(truths)), "bool[3]", "1 0 0");
    rig_check();

    LAYER("and", ON(rig_input("uint8[1]", "1"), rig_constant("bool[1]", "1")));
    rig_check_refused("and does not take uint8 and bool");
}

TEST(per_channel_quantization_keeps_its_axis_and_zero_points) {
    const ulna_type *type = ulna_network_per_channel_type(
        rig_network(), ULNA_INT8, 1, (float[]){1, 0.5F, 0.25F}, (int32_t[]){0, 10, -10}, 3);
    const ulna_tensor *stored =
        LAYER("quantize", ON(rig_input("float32[2,3]", "1 1 1 2 2 2")), ULNA_OUTPUT_TYPE(type));
    const ulna_tensor *turned = LAYER("transpose", ON(stored), ULNA_INTS("axes", 1, 0));
    assert_int_equal(ulna_tensor_scale_axis(stored), 1);
    assert_int_equal(ulna_tensor_scale_axis(turned), 0);
    assert_int_equal(ulna_tensor_zero_point(turned, 2), -10);
    rig_expect(LAYER("bitcast", ON(stored)), "int8[2,3]", "1 12 -6 2 14 -2");
    rig_expect(LAYER("dequantize", ON(turned)), "float32[3,2]", "1 2 1 2 1 2");
    rig_check();
}

TEST(quantizing_rounds_halves_to_even_and_saturates) {
    rig_expect(LAYER("quantize", ON(rig_input("float32[7]", "0.5 1.5 2.5 -0.5 300 -inf nan")),
                     ULNA_OUTPUT_TYPE(rig_type("int8/1/1"))),
               "int8/1/1[7]", "1 3 3 1 127 -128 -128");
    rig_check();
}

TEST(casts_truncate_floats_and_wrap_integers) {
    const ulna_attribute to_int32 = ULNA_OUTPUT_TYPE(rig_type("int32"));
    rig_expect(LAYER("cast", ON(rig_input("float32[5]", "1.9 -1.9 3e9 -inf nan")), to_int32),
               "int32[5]", "1 -1 2147483647 -2147483648 0");
    rig_expect(LAYER("cast", ON(rig_input("int64[2]", "4294967297 -16777217")), to_int32),
               "int32[2]", "1 -16777217");
    rig_check();
}

TEST(ranks_0_to_8_all_run) {
    rig_expect(floor_div("int32[]", "7", "2"), "int32[]", "3");
    rig_expect(floor_div("int32[1,1,3,2]", NULL, "2 2 2 2 2 2"), "int32[1,1,3,2]", "0 0 1 1 2 2");
    const ulna_tensor *a = rig_input("float32[2,1,1,1,2,1,1,1]", "0 10 20 30");
    rig_expect(LAYER("add", ON(a, rig_input("float32[1,1,2,1,1,1,1,2]", NULL))),
               "float32[2,1,2,1,2,1,1,2]", "0 1 10 11 2 3 12 13 20 21 30 31 22 23 32 33");
    rig_check();

    ulna_network_input(rig_network(), "x", rig_type("float32"),
                       ULNA_DIMS(1, 1, 1, 1, 1, 1, 1, 1, 1));
    rig_check_refused("rank 9");
}

TEST(floor_div_rounds_toward_negative_infinity) {
    rig_expect(floor_div("int32[6]", "-7 7 -7 7 -6 0", "2 2 -2 -2 2 -5"), "int32[6]",
               "-4 3 3 -4 -3 0");
    rig_expect(floor_div("float32[5]", "-7 7 -7 7.5 -0.5", "2 2 -2 -2.5 8"), "float32[5]",
               "-4 3 3 -3 -1");
    rig_expect(floor_div("float16[2]", "-7 7", "2 2"), "float16[2]", "-4 3");
    rig_check();
}

TEST(floor_div_broadcasts) {
    const ulna_tensor *a = rig_input("int32[2,1]", "-7 7");
    rig_expect(LAYER("floor_div", ON(a, rig_constant("int32[3]", "1 2 -3"))), "int32[2,3]",
               "-7 -4 2 7 3 -3");
    rig_check();
}

TEST(floor_div_is_exact_in_integers) {
    rig_expect(floor_div("int32[3]", "16777217 -16777217 2147483647", "1 2 2147483646"), "int32[3]",
               "16777217 -8388609 1");
    rig_expect(floor_div("int64[2]", "9007199254740993 -9007199254740993", "1 2"), "int64[2]",
               "9007199254740993 -4503599627370497");
    rig_check();
}

TEST(floor_div_of_a_float_multiple_is_never_one_short) {
    rig_expect(floor_div("float32[6]", "6 21 49 41 47 1", "3 7 49 41 47 0.1"), "float32[6]",
               "2 3 1 1 1 10");
    rig_check();
}

TEST(floor_div_never_traps) {
    rig_expect(floor_div("int32[4]", "5 -5 0 -2147483648", "0 0 0 -1"), "int32[4]",
               "0 0 0 -2147483648");
    rig_expect(floor_div("int64[2]", "5 -9223372036854775808", "0 -1"), "int64[2]",
               "0 -9223372036854775808");
    rig_expect(floor_div("float32[3]", "1 -1 0", "0 0 0"), "float32[3]", "inf -inf nan");
    rig_check();
}

TEST(floor_div_applies_its_activation_after_the_floor) {
    const ulna_tensor *a = rig_input("float32[3]", "-7 1.5 20");
    const ulna_tensor *two = rig_constant("float32[]", "2");
    rig_expect(LAYER("floor_div", ON(a, two), ULNA_REALS("min", 0.5), ULNA_REALS("max", 5.5)),
               "float32[3]", "0.5 0.5 5.5");
    rig_expect(LAYER("floor_div",
                     ON(rig_input("int32[3]", "-7 7 20"), rig_constant("int32[]", "2")),
                     ULNA_TEXT("activation", "relu6")),
               "int32[3]", "0 3 6");
    rig_check();
}

static const ulna_tensor *reduce(const ulna_tensor *x, const char *kind, ulna_attribute axes,
                                 bool keep_dims) {
    return LAYER("reduce", ON(x), ULNA_TEXT("kind", kind), axes, ULNA_INTS("keep_dims", keep_dims));
}

TEST(an_empty_list_of_axes_reduces_all) {
    const ulna_attribute none = {"axes", ULNA_ATTRIBUTE_INTEGERS, NULL, 0};
    const ulna_tensor *x = rig_input("float32[2,3]", NULL);
    rig_expect(reduce(x, "sum", none, false), "float32[]", "15");
    rig_expect(reduce(x, "max", none, true), "float32[1,1]", "5");
    rig_expect(LAYER("mean", ON(x)), "float32[]", "2.5");
    rig_check();
}

TEST(repeated_axes_are_reduced_once) {
    rig_expect(reduce(rig_input("float32[2,3]", NULL), "mean", ULNA_INTS("axes", 1, -1, 1), false),
               "float32[2]", "1 4");
    rig_check();
}

TEST(a_reduction_keeps_the_other_axes) {
    const ulna_tensor *x = rig_input("int32[2,3,4]", NULL);
    rig_expect(reduce(x, "sum", ULNA_INTS("axes", 1), false), "int32[2,4]",
               "12 15 18 21 48 51 54 57");
    rig_expect(reduce(x, "min", ULNA_INTS("axes", 1), true), "int32[2,1,4]", "0 1 2 3 12 13 14 15");
    rig_expect(reduce(x, "max", ULNA_INTS("axes", 0, 2), false), "int32[3]", "15 19 23");
    rig_expect(reduce(x, "product", ULNA_INTS("axes", 0), false), "int32[3,4]",
               "0 13 28 45 64 85 108 133 160 189 220 253");
    rig_check();
}

TEST(reducing_an_empty_axis_gives_the_identity) {
    const ulna_tensor *x = rig_input("float32[2,0]", "");
    rig_expect(reduce(x, "sum", ULNA_INTS("axes", 1), false), "float32[2]", "0 0");
    rig_expect(reduce(x, "product", ULNA_INTS("axes", 1), false), "float32[2]", "1 1");
    rig_expect(reduce(x, "max", ULNA_INTS("axes", 1), false), "float32[2]", "-inf -inf");
    rig_check();
}

TEST(reductions_are_exact_in_integers_and_respect_zero_points) {
    rig_expect(
        reduce(rig_input("int64[2]", "9007199254740992 1"), "sum", ULNA_INTS("axes", 0), false),
        "int64[]", "9007199254740993");
    rig_expect(LAYER("mean", ON(rig_input("uint8/0.5/100[4]", "100 102 104 110")),
                     ULNA_OUTPUT_TYPE(rig_type("uint8/0.25/10"))),
               "uint8/0.25/10[]", "18");
    rig_check();
}

TEST(an_axis_out_of_range_cannot_be_reduced) {
    reduce(rig_input("float32[2,3]", NULL), "sum", ULNA_INTS("axes", 2), false);
    rig_check_refused("axis 2 is out of range for rank 2");
}

#define POOL(x, kind, ...) LAYER("pooling", ON(x), ULNA_TEXT("kind", kind), __VA_ARGS__)

TEST(pooling_takes_the_maximum_the_average_or_the_root_mean_square) {
    const ulna_tensor *x = rig_input("float32[1,2,4,1]", "1 -7 0 0 1 7 -6 -8");
    const ulna_attribute sizes = ULNA_INTS("sizes", 2, 2);
    const ulna_attribute strides = ULNA_INTS("strides", 2);
    rig_expect(POOL(x, "max", sizes, strides), "float32[1,1,2,1]", "7 0");
    rig_expect(POOL(x, "average", sizes, strides), "float32[1,1,2,1]", "0.5 -3.5");
    rig_expect(POOL(x, "l2", sizes, strides), "float32[1,1,2,1]", "5 5");
    rig_expect(POOL(rig_input("float32[1,2,2,3,1]", NULL), "average", ULNA_INTS("sizes", 2, 2, 2)),
               "float32[1,1,1,2,1]", "5 6");
    rig_check();
}

TEST(pooling_pads_each_side_apart_and_may_count_the_padding) {
    const ulna_tensor *x = rig_input("float32[1,1,3,1]", "-3 -6 -9");
    const ulna_attribute sizes = ULNA_INTS("sizes", 1, 3);
    const ulna_attribute before = ULNA_INTS("pads_before", 0, 2);
    const ulna_attribute after = ULNA_INTS("pads_after", 0, 1);
    rig_expect(POOL(x, "max", sizes, before, after), "float32[1,1,4,1]", "-3 -3 -3 -6");
    rig_expect(POOL(x, "average", sizes, before, after), "float32[1,1,4,1]", "-3 -4.5 -6 -7.5");
    rig_expect(POOL(x, "average", sizes, before, after, ULNA_INTS("count_padding", 1)),
               "float32[1,1,4,1]", "-1 -3 -6 -5");
    rig_expect(POOL(rig_input("uint8/1/100[1,1,3,1]", "97 94 91"), "average", sizes, before, after,
                    ULNA_INTS("count_padding", 1)),
               "uint8/1/100[1,1,4,1]", "99 97 94 95");
    rig_check();
}

TEST(pooling_rounds_its_size_down_or_up) {
    const ulna_tensor *x = rig_input("float32[1,1,5,1]", "1 2 3 4 5");
    const ulna_attribute sizes = ULNA_INTS("sizes", 1, 2);
    const ulna_attribute up = ULNA_INTS("ceil_mode", 1);
    rig_expect(POOL(x, "average", sizes, ULNA_INTS("strides", 1, 2)), "float32[1,1,2,1]",
               "1.5 3.5");
    rig_expect(
        POOL(x, "average", sizes, ULNA_INTS("strides", 1, 2), up, ULNA_INTS("count_padding", 1)),
        "float32[1,1,3,1]", "1.5 3.5 5");
    // A second window would start after the input's end.
    rig_expect(POOL(x, "max", sizes, ULNA_INTS("strides", 1, 5), up), "float32[1,1,1,1]", "2");
    rig_check();
}

TEST(all_strides_0_means_global_pooling) {
    rig_expect(POOL(rig_input("float32[1,2,3,2]", NULL), "average", ULNA_INTS("strides", 0, 0)),
               "float32[1,1,1,2]", "5 6");
    rig_expect(POOL(rig_input("int8/1/0[1,2,2,2,1]", NULL), "max", ULNA_INTS("strides", 0, 0, 0)),
               "int8/1/0[1,1,1,1,1]", "7");
    rig_check();
}

TEST(some_strides_0_is_an_error) {
    POOL(rig_input("float32[1,2,2,1]", NULL), "max", ULNA_INTS("sizes", 1),
         ULNA_INTS("strides", 0, 1));
    rig_check_refused("1 of 2 strides are 0");
}

TEST(float16_pooling_does_not_overflow_its_sum) {
    rig_expect(POOL(rig_input("float16[1,2,2,1]", "60000 60000 60000 60000"), "average",
                    ULNA_INTS("sizes", 2)),
               "float16[1,1,1,1]", "60000");
    rig_check();
}

TEST(local_response_does_not_divide_alpha_by_the_window) {
    const ulna_attribute size = ULNA_INTS("size", 3);
    const ulna_attribute k = ULNA_REALS("k", 2);
    const ulna_attribute alpha = ULNA_REALS("alpha", 0.5);
    const ulna_attribute beta = ULNA_REALS("beta", 1);
    // The sums of squares are 8, 24 and 20.
    const ulna_tensor *channels = rig_input("float32[1,1,1,3]", "2 2 4");
    const ulna_tensor *row = rig_input("float32[1,1,3,1]", "2 2 4");
    rig_expect(LAYER("local_response", ON(channels), size, k, alpha, beta), "float32[1,1,1,3]",
               "0.3333333 0.1428571 0.3333333");
    rig_expect(
        LAYER("local_response", ON(row), size, k, alpha, beta, ULNA_INTS("within_channel", 1)),
        "float32[1,1,3,1]", "0.3333333 0.1428571 0.3333333");
    rig_expect(LAYER("local_response", ON(row), size, k, alpha, beta), "float32[1,1,3,1]",
               "0.5 0.5 0.4");
    rig_check();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_can_be_cast_to_and_from),
        cmocka_unit_test(an_unknown_type_is_an_error),
        cmocka_unit_test(bool_is_distinct_from_uint8),
        cmocka_unit_test(per_channel_quantization_keeps_its_axis_and_zero_points),
        cmocka_unit_test(quantizing_rounds_halves_to_even_and_saturates),
        cmocka_unit_test(casts_truncate_floats_and_wrap_integers),
        cmocka_unit_test(ranks_0_to_8_all_run),
        cmocka_unit_test(floor_div_rounds_toward_negative_infinity),
        cmocka_unit_test(floor_div_broadcasts),
        cmocka_unit_test(floor_div_is_exact_in_integers),
        cmocka_unit_test(floor_div_of_a_float_multiple_is_never_one_short),
        cmocka_unit_test(floor_div_never_traps),
        cmocka_unit_test(floor_div_applies_its_activation_after_the_floor),
        cmocka_unit_test(an_empty_list_of_axes_reduces_all),
        cmocka_unit_test(repeated_axes_are_reduced_once),
        cmocka_unit_test(a_reduction_keeps_the_other_axes),
        cmocka_unit_test(reducing_an_empty_axis_gives_the_identity),
        cmocka_unit_test(reductions_are_exact_in_integers_and_respect_zero_points),
        cmocka_unit_test(an_axis_out_of_range_cannot_be_reduced),
        cmocka_unit_test(pooling_takes_the_maximum_the_average_or_the_root_mean_square),
        cmocka_unit_test(pooling_pads_each_side_apart_and_may_count_the_padding),
        cmocka_unit_test(pooling_rounds_its_size_down_or_up),
        cmocka_unit_test(all_strides_0_means_global_pooling),
        cmocka_unit_test(some_strides_0_is_an_error),
        cmocka_unit_test(float16_pooling_does_not_overflow_its_sum),
        cmocka_unit_test(local_response_does_not_divide_alpha_by_the_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
