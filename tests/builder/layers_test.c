// The layers with weights, windows and statistics, in each layout, against values from their
// formulas.
#include "builder/rig.h"

#define NCHW ULNA_TEXT("layout", "nchw")
#define NCDHW ULNA_TEXT("layout", "ncdhw")

TEST(convolution_runs_in_both_layouts) {
    // Channel 0 is 1 2 3 and channel 1 is 10 20 30; the taps are 1 2 and 3 4.
    const ulna_tensor *bias = rig_constant("float32[1]", "0.5");
    rig_expect(LAYER("convolution",
                     ON(rig_input("float32[1,1,3,2]", "1 10 2 20 3 30"),
                        rig_constant("float32[1,1,2,2]", "1 3 2 4"), bias),
                     ULNA_TEXT("layout", "nhwc")),
               "float32[1,1,2,1]", "115.5 188.5");
    rig_expect(LAYER("convolution",
                     ON(rig_input("float32[1,2,1,3]", "1 2 3 10 20 30"),
                        rig_constant("float32[1,2,1,2]", "1 2 3 4"), bias),
                     NCHW),
               "float32[1,1,1,2]", "115.5 188.5");
    rig_check();
}

TEST(convolution_3d_has_its_output_channels_last_in_both_layouts) {
    const ulna_tensor *weights = rig_constant("float32[2,1,1,1,2]", "1 10 2 20");
    rig_expect(LAYER("convolution_3d", ON(rig_input("float32[1,3,1,1,1]", "1 2 3"), weights),
                     ULNA_TEXT("layout", "ndhwc")),
               "float32[1,2,1,1,2]", "5 50 8 80");
    rig_expect(
        LAYER("convolution_3d", ON(rig_input("float32[1,1,3,1,1]", "1 2 3"), weights), NCDHW),
        "float32[1,2,2,1,1]", "5 8 50 80");
    rig_check();
}

TEST(a_quantized_convolution_has_a_scale_for_each_channel) {
    const ulna_type *type =
        ulna_network_per_channel_type(rig_network(), ULNA_INT8, 0, (float[]){1, 0.25F}, NULL, 2);
    const ulna_tensor *weights = ulna_network_constant(rig_network(), type, ULNA_DIMS(2, 1, 2, 1),
                                                       (int8_t[]){1, 2, 4, -8}, 4);
    const ulna_tensor *x = rig_input("int8/0.5/-10[1,1,2,1]", "-8 -6");
    rig_expect(LAYER("convolution", ON(x, weights, rig_constant("int32[2]", "2 8")),
                     ULNA_INTS("pads_after", 0, 1), ULNA_OUTPUT_TYPE(rig_type("int8/0.5/3"))),
               "int8/0.5/3[1,1,2,2]", "15 -1 9 9");
    rig_check();
}

TEST(the_depthwise_multiplier_comes_from_the_weights_in_either_layout) {
    const ulna_tensor *weights = rig_constant("float32[1,1,1,4]", "1 2 3 4");
    rig_expect(
        LAYER("depthwise_convolution", ON(rig_input("float32[1,1,2,2]", "1 10 2 20"), weights)),
        "float32[1,1,2,4]", "1 2 30 40 2 4 60 80");
    rig_expect(LAYER("depthwise_convolution",
                     ON(rig_input("float32[1,2,1,2]", "1 2 10 20"), weights), NCHW),
               "float32[1,4,1,2]", "1 2 2 4 30 60 40 80");
    rig_check();
}

TEST(a_depthwise_multiplier_with_a_remainder_is_an_error) {
    LAYER("depthwise_convolution",
          ON(rig_input("float32[1,1,1,2]", NULL), rig_constant("float32[1,1,1,5]", NULL)));
    rig_check_refused("the weights' 5 channels are not a multiple of the input's 2");
}

TEST(a_transposed_convolution_spreads_each_input) {
    const ulna_tensor *weights = rig_constant("float32[1,1,3,1]", "1 2 3");
    const ulna_tensor *x = rig_input("float32[1,1,2,1]", "1 10");
    const ulna_attribute strides = ULNA_INTS("strides", 1, 2);
    rig_expect(LAYER("transposed_convolution", ON(x, weights), strides), "float32[1,1,5,1]",
               "1 2 13 20 30");
    rig_expect(LAYER("transposed_convolution", ON(x, weights), strides,
                     ULNA_INTS("pads_before", 0, 1), ULNA_INTS("output_sizes", 1, 5)),
               "float32[1,1,5,1]", "2 13 20 30 0");
    rig_check();
}

TEST(fully_connected_flattens_its_input) {
    const ulna_tensor *x = rig_input("float32[1,2,2,1]", "1 2 3 4");
    const ulna_tensor *weights = rig_constant("float32[2,2]", "1 10 100 1000");
    rig_expect(LAYER("fully_connected", ON(x, weights)), "float32[2,2]", "201 2010 403 4030");
    rig_expect(LAYER("fully_connected", ON(x, weights, rig_constant("float32[2]", "-30 0")),
                     ULNA_INTS("transpose_b", 1), ULNA_TEXT("activation", "relu")),
               "float32[2,2]", "0 2100 13 4300");
    rig_check();
}

TEST(batch_matmul_broadcasts_and_transposes) {
    const ulna_tensor *a = rig_input("float32[2,2,1]", "1 2 3 4");
    rig_expect(LAYER("batch_matmul", ON(a, rig_input("float32[2,2]", "1 10 100 1000")),
                     ULNA_INTS("transpose_a", 1)),
               "float32[2,1,2]", "201 2010 403 4030");
    rig_check();
}

TEST(pooling_normalization_and_resizing_run_channels_first) {
    const ulna_tensor *x = rig_input("float32[1,2,1,2]", "3 -5 4 12");
    const ulna_tensor *volume = rig_input("float32[1,2,2,1,1]", "3 -5 4 12");
    rig_expect(LAYER("pooling", ON(x), ULNA_INTS("sizes", 1, 2), NCHW), "float32[1,2,1,1]", "3 12");
    rig_expect(LAYER("pooling", ON(volume), ULNA_INTS("sizes", 2, 1, 1), NCDHW),
               "float32[1,2,1,1,1]", "3 12");
    rig_expect(LAYER("l2_normalization", ON(x), NCHW), "float32[1,2,1,2]",
               "0.6 -0.3846154 0.8 0.9230769");
    rig_expect(LAYER("instance_normalization", ON(volume), NCDHW, ULNA_REALS("gamma", 2),
                     ULNA_REALS("beta", 10)),
               "float32[1,2,2,1,1]", "12 8 8 12");
    rig_expect(LAYER("resize", ON(x), ULNA_INTS("sizes", 1, 4), NCHW), "float32[1,2,1,4]",
               "3 3 -5 -5 4 4 12 12");
    rig_expect(LAYER("resize", ON(volume), ULNA_INTS("sizes", 1, 1, 2), NCDHW),
               "float32[1,2,1,1,2]", "3 3 4 4");
    rig_check();
}

TEST(any_other_layout_is_an_error) {
    LAYER("pooling", ON(rig_input("float32[1,1,1,1]", NULL)), ULNA_INTS("sizes", 1),
          ULNA_TEXT("layout", "nwhc"));
    rig_check_refused("'layout' cannot be 'nwhc'; it can be nhwc nchw ndhwc ncdhw");
    LAYER("pooling", ON(rig_input("float32[1,1,1,1]", NULL)), ULNA_INTS("sizes", 1), NCDHW);
    rig_check_refused("the layout ncdhw does not suit the shape [1,1,1,1]");
}

TEST(batch_normalization_works_in_floats_and_quantized) {
    const ulna_tensor *mean = rig_constant("float32[2]", "1 2");
    const ulna_tensor *variance = rig_constant("float32[2]", "3 15");
    const ulna_tensor *beta = rig_constant("float32[2]", "10 20");
    const ulna_tensor *gamma = rig_constant("float32[2]", "1 2");
    const ulna_attribute epsilon = ULNA_REALS("epsilon", 1);
    rig_expect(LAYER("batch_normalization",
                     ON(rig_input("float32[1,2,1,2]", "3 5 6 10"), mean, variance, beta, gamma),
                     epsilon, NCHW),
               "float32[1,2,1,2]", "11 12 22 24");
    rig_expect(LAYER("batch_normalization",
                     ON(rig_input("uint8/1/5[1,1,1,2]", "8 11"), mean, variance, beta, gamma),
                     epsilon, ULNA_OUTPUT_TYPE(rig_type("uint8/0.5/0"))),
               "uint8/0.5/0[1,1,1,2]", "22 44");
    rig_check();
}

TEST(bilinear_resizing_places_its_samples_in_three_ways) {
    const ulna_tensor *x = rig_input("float32[1,1,2,1]", "0 12");
    const ulna_attribute sizes = ULNA_INTS("sizes", 1, 4);
    const ulna_attribute mode = ULNA_TEXT("mode", "bilinear");
    rig_expect(LAYER("resize", ON(x), sizes, mode), "float32[1,1,4,1]", "0 6 12 12");
    rig_expect(LAYER("resize", ON(x), sizes, mode, ULNA_INTS("align_corners", 1)),
               "float32[1,1,4,1]", "0 4 8 12");
    rig_expect(LAYER("resize", ON(x), sizes, mode, ULNA_INTS("half_pixel_centers", 1)),
               "float32[1,1,4,1]", "0 3 9 12");
    rig_check();
}

TEST(activations_have_their_usual_values) {
    static const char *const CASES[][2] = {
        {"relu", "0 0.25 8"},
        {"bounded_relu", "0 0.25 6"},
        {"leaky_relu", "-0.01 0.25 8"},
        {"linear", "-1 0.25 8"},
        {"sigmoid", "0.2689414 0.5621765 0.9996646"},
        {"scaled_tanh", "-0.7615942 0.2449187 0.9999998"},
        {"soft_relu", "0.3132617 0.8259394 8.000335"},
        {"elu", "-0.6321206 0.25 8"},
        {"hard_swish", "-0.3333333 0.1354167 8"},
        {"gelu", "-0.1586553 0.1496766 8"},
        {"abs", "1 0.25 8"},
        {"sqrt", "nan 0.5 2.828427"},
        {"square", "1 0.0625 64"},
        {"ceil", "-1 1 8"},
        {"floor", "-1 0 8"},
        {"exp", "0.3678794 1.284025 2980.958"},
        {"log", "nan -1.386294 2.079442"},
        {"neg", "1 -0.25 -8"},
        {"rsqrt", "nan 2 0.3535534"},
        {"sin", "-0.841471 0.247404 0.9893582"},
        {"softmax", "0.0001233 0.0004305 0.9994461"},
        {"log_softmax", "-9.000554 -7.750554 -0.000554"},
    };
    const ulna_tensor *x = rig_input("float32[3]", "-1 0.25 8");
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        rig_expect(LAYER(CASES[i][0], ON(x)), "float32[3]", CASES[i][1]);
    }
    rig_expect(LAYER("scaled_tanh", ON(x), ULNA_REALS("alpha", 2), ULNA_REALS("beta", 4)),
               "float32[3]", "-1.998659 1.523188 2");
    rig_expect(LAYER("bounded_relu", ON(x), ULNA_REALS("min", -0.5), ULNA_REALS("max", 1)),
               "float32[3]", "-0.5 0.25 1");
    rig_check();
}

TEST(binary_layers_have_their_usual_values) {
    static const char *const CASES[][3] = {
        {"add", "float32[3]", "-1 4 6"},       {"sub", "float32[3]", "-5 0 2"},
        {"mul", "float32[3]", "-6 4 8"},       {"div", "float32[3]", "-1.5 1 2"},
        {"pow", "float32[3]", "9 4 16"},       {"squared_difference", "float32[3]", "25 0 4"},
        {"min", "float32[3]", "-3 2 2"},       {"max", "float32[3]", "2 2 4"},
        {"prelu", "float32[3]", "-6 2 4"},     {"equal", "bool[3]", "0 1 0"},
        {"not_equal", "bool[3]", "1 0 1"},     {"less", "bool[3]", "1 0 0"},
        {"less_equal", "bool[3]", "1 1 0"},    {"greater", "bool[3]", "0 0 1"},
        {"greater_equal", "bool[3]", "0 1 1"},
    };
    const ulna_tensor *a = rig_input("float32[3]", "-3 2 4");
    const ulna_tensor *b = rig_input("float32[1]", "2");
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        rig_expect(LAYER(CASES[i][0], ON(a, b)), CASES[i][1], CASES[i][2]);
    }
    const ulna_tensor *p = rig_input("bool[2,1]", "0 1");
    const ulna_tensor *q = rig_input("bool[2]", "0 1");
    rig_expect(LAYER("and", ON(p, q)), "bool[2,2]", "0 0 0 1");
    rig_expect(LAYER("or", ON(p, q)), "bool[2,2]", "0 1 1 1");
    rig_check();
}

TEST(arg_min_and_arg_max_take_the_first_of_equals) {
    const ulna_tensor *x = rig_input("float32[2,3]", "1 5 5 -2 -2 0");
    rig_expect(LAYER("arg_max", ON(x)), "int32[2]", "1 2");
    rig_expect(LAYER("arg_min", ON(x), ULNA_INTS("axis", 1), ULNA_OUTPUT_TYPE(rig_type("int64"))),
               "int64[2]", "0 0");
    rig_check();
}

TEST(fake_quantization_rounds_to_256_levels) {
    rig_expect(LAYER("fake_quantization", ON(rig_input("float32[4]", "-9 0 0.3 200")),
                     ULNA_REALS("min", -5), ULNA_REALS("max", 122.5)),
               "float32[4]", "-5 0 0.5 122.5");
    rig_check();
}

#define WEIGHT(name, type, value) ULNA_TENSOR(name, rig_constant(type "[1,1]", value))
#define VECTOR(name, type, value) ULNA_TENSOR(name, rig_constant(type "[1]", value))
// The forget, cell and output gates take 0.5, 1 and -0.5 of the input, and
// 0.25 of the hidden state.
#define THREE_GATES(type, half, one, minus_half, quarter)                                          \
    WEIGHT("input_to_forget_weights", type, half), WEIGHT("input_to_cell_weights", type, one),     \
        WEIGHT("input_to_output_weights", type, minus_half),                                       \
        WEIGHT("recurrent_to_forget_weights", type, quarter),                                      \
        WEIGHT("recurrent_to_cell_weights", type, quarter),                                        \
        WEIGHT("recurrent_to_output_weights", type, quarter)
#define FLOAT_GATES THREE_GATES("float32", "0.5", "1", "-0.5", "0.25")
#define INT8_GATES THREE_GATES("int8/0.125/0", "4", "8", "-4", "2")

TEST(an_lstm_has_peepholes_a_projection_and_clipping) {
    const ulna_tensor *x = rig_input("float32[1,1]", "1");
    const ulna_tensor *hidden = rig_input("float32[1,1]", "2");
    const ulna_tensor *cell = rig_input("float32[1,1]", "1");
    const ulna_tensor *y = LAYER(
        "lstm", ON(x, hidden, cell), FLOAT_GATES, WEIGHT("input_to_input_weights", "float32", "2"),
        WEIGHT("recurrent_to_input_weights", "float32", "0"),
        VECTOR("cell_to_input_weights", "float32", "0.1"),
        VECTOR("cell_to_forget_weights", "float32", "0.2"),
        VECTOR("cell_to_output_weights", "float32", "0.3"),
        WEIGHT("projection_weights", "float32", "3"), VECTOR("projection_bias", "float32", "1"),
        ULNA_REALS("cell_clip", 1.5));
    rig_expect(ulna_network_layer_output(rig_network(), 2), "float32[1,1]", "1.5");
    rig_expect(y, "float32[1,1]", "2.658157");
    rig_check();
}

TEST(a_sequence_lstm_with_coupled_gates_is_float_hybrid_or_quantized) {
    const ulna_tensor *x = rig_input("float32[1,2,1]", "1 -1");
    rig_expect(LAYER("sequence_lstm", ON(x), FLOAT_GATES), "float32[1,2,1]",
               "0.1056594 -0.2125744");
    rig_expect(LAYER("sequence_lstm", ON(x), INT8_GATES), "float32[1,2,1]", "0.1056594 -0.2125744");
    const ulna_tensor *stored = rig_input("int8/0.5/0[2,1,1]", "2 -2");
    const ulna_tensor *hidden = rig_constant("int8/0.0078125/0[1,1]", "0");
    rig_expect(LAYER("sequence_lstm",
                     ON(stored, hidden, rig_constant("int16/0.00048828125/0[1,1]", "0")),
                     INT8_GATES, ULNA_INTS("time_major", 1)),
               "int8/0.0078125/0[2,1,1]", "14 -27");
    rig_check();
}

TEST(an_lstm_names_the_weights_that_it_lacks) {
    LAYER("lstm", ON(rig_input("float32[1,1]", "1")), FLOAT_GATES,
          VECTOR("forget_bias", "float32", "1"), VECTOR("output_bias", "float32", "1"));
    rig_check_refused("lstm lacks 'cell_bias'");
}

TEST(detection_suppresses_the_weaker_of_two_overlapping_boxes) {
    const ulna_tensor *boxes = rig_input("float32[1,3,4]", "0 0 0 0 0 0 0 0 0 0 0 0");
    const ulna_tensor *scores = rig_input("float32[1,3,2]", "0 0.7 0 0.9 0 0.6");
    const ulna_tensor *anchors = rig_constant("float32[3,4]", "1 1 2 2 1 1.1 2 2 9 9 2 2");
    for (int is_regular = 0; is_regular < 2; is_regular++) {
        rig_expect(LAYER("detection_post_process", ON(boxes, scores, anchors),
                         ULNA_INTS("classes", 1), ULNA_INTS("max_detections", 2),
                         ULNA_INTS("per_class", is_regular), ULNA_INTS("detections_per_class", 3)),
                   "float32[1,2,4]", "0 0.1 2 2.1 8 8 10 10");
        rig_expect(ulna_network_layer_output(rig_network(), 2), "float32[1,2]", "0.9 0.6");
    }
    rig_check();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolution_runs_in_both_layouts),
        cmocka_unit_test(convolution_3d_has_its_output_channels_last_in_both_layouts),
        cmocka_unit_test(a_quantized_convolution_has_a_scale_for_each_channel),
        cmocka_unit_test(the_depthwise_multiplier_comes_from_the_weights_in_either_layout),
        cmocka_unit_test(a_depthwise_multiplier_with_a_remainder_is_an_error),
        cmocka_unit_test(a_transposed_convolution_spreads_each_input),
        cmocka_unit_test(fully_connected_flattens_its_input),
        cmocka_unit_test(batch_matmul_broadcasts_and_transposes),
        cmocka_unit_test(pooling_normalization_and_resizing_run_channels_first),
        cmocka_unit_test(any_other_layout_is_an_error),
        cmocka_unit_test(batch_normalization_works_in_floats_and_quantized),
        cmocka_unit_test(bilinear_resizing_places_its_samples_in_three_ways),
        cmocka_unit_test(activations_have_their_usual_values),
        cmocka_unit_test(binary_layers_have_their_usual_values),
        cmocka_unit_test(arg_min_and_arg_max_take_the_first_of_equals),
        cmocka_unit_test(fake_quantization_rounds_to_256_levels),
        cmocka_unit_test(an_lstm_has_peepholes_a_projection_and_clipping),
        cmocka_unit_test(a_sequence_lstm_with_coupled_gates_is_float_hybrid_or_quantized),
        cmocka_unit_test(an_lstm_names_the_weights_that_it_lacks),
        cmocka_unit_test(detection_suppresses_the_weaker_of_two_overlapping_boxes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
