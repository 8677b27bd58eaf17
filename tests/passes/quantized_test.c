// Quantized operators recovered from conversions, compressed weights, and look-up tables.
#include "passes/sketch.h"

#include "ops/indexing.h"

#define Q8(scale, zero_point)                                                                      \
    ((const ulna_type[]){ulna_build_quantized_type(sketch_layer(), ULNA_INT8, scale, zero_point)})
#define REAL(x) CONVERT(x, SKETCH_FLOAT)

static const float SCALES[] = {0.01F, 0.02F, 0.005F};
static const int32_t ZERO_POINTS[] = {0, 3, -2};
static const ulna_quantization BY_ROW = {3, 0, 0, SCALES, ZERO_POINTS};
static const ulna_quantization BY_COLUMN = {3, 1, 0, SCALES, ZERO_POINTS};

static ulna_tensor *real_input(float scale, ulna_shape shape) {
    return REAL(sketch_input(Q8(scale, -3), shape));
}

static ulna_tensor *real_weights(const ulna_quantization *scales, ulna_shape shape) {
    return REAL(sketch_random(&(ulna_type){ULNA_INT8, scales}, shape));
}

TEST(a_convolution_between_conversions_and_transposes_is_quantized) {
    sketch_begin();
    const ulna_conv_attrs attrs = {.window = ULNA_UNIT_WINDOW, .groups = 1};
    ulna_tensor *x = TRANSPOSE(real_input(0.02F, ULNA_SHAPE(1, 2, 5, 5)), 0, 2, 3, 1);
    x = NODE(conv, &attrs, NULL, x, real_weights(&BY_ROW, ULNA_SHAPE(3, 3, 3, 2)), RANDOM(3));
    assert_nearly_becomes(1, "transpose conv transpose",
                          CONVERT(CLAMP(TRANSPOSE(x, 0, 3, 1, 2), 0, 6), Q8(0.1F, 5)));
}

TEST(a_bias_with_its_own_scale_is_rescaled) {
    sketch_begin();
    const ulna_type type = ulna_build_quantized_type(sketch_layer(), ULNA_INT32, 0.5F, 0);
    ulna_tensor *bias =
        ulna_build_constant(sketch_layer(), &type, &ULNA_SHAPE(3), (int32_t[]){7, -5, 2});
    ulna_tensor *product = NODE(matmul, NULL, NULL, real_input(0.02F, ULNA_SHAPE(4, 3)),
                                real_weights(&BY_COLUMN, ULNA_SHAPE(3, 3)), REAL(bias));
    assert_nearly_becomes(1, "matmul", CONVERT(product, Q8(0.1F, 0)));
}

TEST(scales_along_the_summed_axis_keep_a_matmul_in_float) {
    sketch_begin();
    ulna_tensor *product =
        MATMUL(real_input(0.02F, ULNA_SHAPE(4, 3)), real_weights(&BY_ROW, ULNA_SHAPE(3, 3)));
    assert_becomes("convert matmul convert", CONVERT(product, Q8(0.1F, 0)));
}

TEST(arithmetic_between_conversions_is_quantized_unless_its_float_result_is_read) {
    sketch_begin();
    ulna_tensor *a = real_input(0.02F, ULNA_SHAPE(9));
    ulna_tensor *b = real_input(0.03F, ULNA_SHAPE(9));
    ulna_tensor *sum = BINARY(ADD, a, b);
    ulna_tensor *quantized = CONVERT(sum, Q8(0.04F, 0));
    assert_nearly_becomes(1, "binary", quantized);
    assert_becomes("convert convert binary convert", quantized, sum);
    assert_becomes("convert concat",
                   CONVERT(NODE(concat, &(ulna_axis_attrs){0}, NULL, a, b), Q8(0.03F, -3)));
}

TEST(dequantizing_then_quantizing_cancels_but_not_the_reverse) {
    sketch_begin();
    assert_becomes("reshape",
                   CONVERT(RESHAPE(real_input(0.02F, ULNA_SHAPE(6)), 2, 3), Q8(0.02F, -3)));
    assert_becomes("convert convert", REAL(CONVERT(INPUT(6), Q8(0.5F, 0))));
}

TEST(bitcasts_cancel_across_a_transpose) {
    sketch_begin();
    ulna_tensor *x = sketch_input(Q8(0.02F, 1), ULNA_SHAPE(2, 3));
    ulna_tensor *plain = ulna_build_bitcast(sketch_layer(), x, ULNA_TYPE(ULNA_INT8));
    assert_becomes("transpose",
                   ulna_build_bitcast(sketch_layer(), TRANSPOSE(plain, 1, 0), &x->type));
}

TEST(weights_under_a_float_operator_stay_quantized) {
    sketch_begin();
    ulna_tensor *weights = TRANSPOSE(real_weights(&BY_ROW, ULNA_SHAPE(3, 30)), 1, 0);
    const ulna_graph *graph =
        sketch_optimize((ulna_tensor *[]){MATMUL(INPUT(2, 30), weights), NULL});
    assert_int_equal(graph->first->inputs[1]->type.dtype, ULNA_INT8);
    sketch_compare(graph, 0);

    ulna_tensor *indexes = sketch_input(ULNA_TYPE(ULNA_INT32), ULNA_SHAPE(2, 4));
    ulna_tensor *rows =
        ulna_build_gather(sketch_layer(), real_weights(&BY_ROW, ULNA_SHAPE(3, 30)), indexes, 0);
    graph = sketch_optimize((ulna_tensor *[]){rows, NULL});
    assert_int_equal(graph->first->inputs[0]->type.dtype, ULNA_INT8);
    sketch_compare(graph, 0);
}

TEST(dequantized_weights_do_not_make_a_matmul_round_its_input) {
    sketch_begin();
    const ulna_matmul_attrs attrs = {.hybrid = ULNA_HYBRID_ROWS};
    assert_becomes("matmul", NODE(matmul, &attrs, NULL, INPUT(2, 40),
                                  real_weights(&BY_COLUMN, ULNA_SHAPE(40, 3))));
}

TEST(a_chain_in_one_variable_is_one_table_with_the_same_bits) {
    sketch_begin();
    ulna_tensor *x = sketch_input(Q8(0.05F, 10), ULNA_SHAPE(1000));
    ulna_tensor *gate =
        NODE(unary, &(ulna_unary_attrs){.kind = ULNA_UNARY_SIGMOID}, Q8(1.0F / 256, -128), x);
    const ulna_binary_attrs multiply = {.kind = ULNA_BINARY_MUL};
    assert_becomes("lookup", NODE(binary, &multiply, Q8(0.03F, -100), x, gate));
    assert_becomes("lookup", CONVERT(UNARY(SIN, BINARY(MUL, REAL(x), SCALAR(3))), Q8(0.01F, 0)));
    assert_becomes("unary binary", NODE(binary, &multiply, Q8(0.03F, 0), gate,
                                        sketch_input(Q8(0.05F, 0), ULNA_SHAPE(1000))));
}

TEST(a_table_grows_by_each_operator_that_reads_it_or_its_variable) {
    sketch_begin();
    ulna_tensor *x = sketch_input(Q8(0.05F, 10), ULNA_SHAPE(1000));
    ulna_tensor *erf = CONVERT(UNARY(ERF, BINARY(DIV, REAL(x), SCALAR(1.414))), Q8(0.008F, 0));
    ulna_tensor *gate = CONVERT(BINARY(ADD, REAL(erf), SCALAR(1)), Q8(0.008F, -128));
    ulna_tensor *gated = CONVERT(BINARY(MUL, REAL(x), REAL(gate)), Q8(0.05F, -120));
    assert_becomes("lookup", CONVERT(BINARY(MUL, REAL(gated), SCALAR(0.5)), Q8(0.03F, -120)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_convolution_between_conversions_and_transposes_is_quantized),
        cmocka_unit_test(a_bias_with_its_own_scale_is_rescaled),
        cmocka_unit_test(scales_along_the_summed_axis_keep_a_matmul_in_float),
        cmocka_unit_test(
            arithmetic_between_conversions_is_quantized_unless_its_float_result_is_read),
        cmocka_unit_test(dequantizing_then_quantizing_cancels_but_not_the_reverse),
        cmocka_unit_test(bitcasts_cancel_across_a_transpose),
        cmocka_unit_test(weights_under_a_float_operator_stay_quantized),
        cmocka_unit_test(dequantized_weights_do_not_make_a_matmul_round_its_input),
        cmocka_unit_test(a_chain_in_one_variable_is_one_table_with_the_same_bits),
        cmocka_unit_test(a_table_grows_by_each_operator_that_reads_it_or_its_variable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
