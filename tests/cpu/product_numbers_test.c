// Convolution and matmul on the CPU, with no-data values, denormals, large integers and empty
// inputs.
#include "runtime/stage.h"

#include <float.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/half.h"
#include "ops/conv.h"
#include "ops/matmul.h"

enum {
    SIDE = 48,
    INPUTS = 32,
    MOST_OUTPUTS = 64
};

// Pixels of no data: a single one, and a region.
static bool is_hole(int64_t y, int64_t x) {
    return (y == 9 && x == 14) || (y >= 22 && y < 35 && x >= 17 && x < 40);
}

static bool sees_hole(int64_t pixel) {
    bool sees = false;
    for (int tap = 0; tap < 9; tap++) {
        sees |= is_hole(pixel / SIDE + tap / 3 - 1, pixel % SIDE + tap % 3 - 1);
    }
    return sees;
}

static const float *run_with_holes(float no_data) {
    static float picture[SIDE * SIDE * INPUTS];
    test_random random = {1};
    for (int i = 0; i < SIDE * SIDE * INPUTS; i++) {
        const float value = test_random_float(&random, -1, 1);
        picture[i] = is_hole(i / INPUTS / SIDE, i / INPUTS % SIDE) ? no_data : value;
    }
    stage_set_floats(0, ULNA_SHAPE(1, SIDE, SIDE, INPUTS), picture);
    stage_run();
    return ulna_tensor_data(ulna_session_output(stage.session, 0));
}

static void check_holes(int64_t outputs) {
    static const float NO_DATA[] = {65535, -9999, 1e6F, -FLT_MAX, INFINITY, NAN};
    static float weights[MOST_OUTPUTS * 9 * INPUTS];
    static float clean[SIDE * SIDE * MOST_OUTPUTS];
    test_random random = {2};
    for (size_t i = 0; i < ULNA_COUNT_OF(weights); i++) {
        weights[i] = test_random_float(&random, -0.1F, 0.1F);
    }
    stage_option("backends", "cpu");
    ulna_conv_attrs attrs = {.window = ULNA_UNIT_WINDOW, .groups = 1};
    attrs.window.padding = ULNA_PADDING_SAME_UPPER;
    ulna_tensor *x = INPUT(1, SIDE, SIDE, INPUTS);
    ulna_tensor *filter =
        ulna_build_constant(stage_layer(), FLOAT_TYPE, &ULNA_SHAPE(outputs, 3, 3, INPUTS), weights);
    OPEN(ULNA_BUILD(stage_layer(), &ulna_op_conv, &attrs, NULL, x, filter));
    memcpy(clean, run_with_holes(0), SIDE * SIDE * outputs * sizeof *clean);
    for (size_t value = 0; value < ULNA_COUNT_OF(NO_DATA); value++) {
        const float *output = run_with_holes(NO_DATA[value]);
        for (int64_t i = 0; i < SIDE * SIDE * outputs; i++) {
            if (!sees_hole(i / outputs) && !(fabsf(output[i] - clean[i]) < 1e-4F)) {
                fail_msg("with %g, output %" PRId64 " is %g, not %g", NO_DATA[value], i, output[i],
                         clean[i]);
            }
        }
    }
}

TEST(no_data_stays_out_of_the_rest_of_a_winograd_tile) {
    check_holes(MOST_OUTPUTS);
}

TEST(no_data_stays_within_the_window_of_a_convolution_to_one_channel) {
    check_holes(1);
}

TEST(a_wide_3x3_convolution_reads_bfloat16_weights_as_such) {
    static uint16_t weights[MOST_OUTPUTS * 9 * INPUTS];
    for (size_t i = 0; i < ULNA_COUNT_OF(weights); i++) {
        weights[i] = ulna_bfloat_from_float(0.5F);
    }
    const ulna_conv_attrs attrs = {.window = ULNA_UNIT_WINDOW, .groups = 1};
    ulna_tensor *x = INPUT(1, SIDE, SIDE, INPUTS);
    ulna_tensor *filter = ulna_build_constant(stage_layer(), ULNA_TYPE(ULNA_BFLOAT16),
                                              &ULNA_SHAPE(MOST_OUTPUTS, 3, 3, INPUTS), weights);
    OPEN(ULNA_BUILD(stage_layer(), &ulna_op_conv, &attrs, NULL, x, filter));
    const int64_t in_the_hole = (int64_t)(24 * (SIDE - 2) + 24) * MOST_OUTPUTS;
    assert_true(fabs(run_with_holes(1)[in_the_hole] - 0.5 * 9 * INPUTS) < 0.01);
}

// The mode that flushes denormals in a product must not reach the caller's own arithmetic.
TEST(denormal_weights_count_for_nothing_and_leave_the_caller_alone) {
    ulna_tensor *x = INPUT(1, 2);
    ulna_tensor *column =
        ulna_build_constant(stage_layer(), FLOAT_TYPE, &ULNA_SHAPE(2, 1), FLOATS(1e-40F, 3));
    OPEN(ULNA_BUILD(stage_layer(), &ulna_op_matmul, NULL, NULL, x, column));
    stage_set_floats(0, ULNA_SHAPE(1, 2), FLOATS(1, 2));
    stage_run();
    EXPECT(0, 6);
    const volatile float least = FLT_MIN;
    assert_true(least / 2 > 0);
}

TEST(a_16_bit_depthwise_layer_keeps_a_large_bias_on_the_portable_kernels) {
    stage_option("isa", "portable");
    const ulna_type shorts = ulna_build_quantized_type(stage_layer(), ULNA_INT16, 1, 0);
    const ulna_type bytes = ulna_build_quantized_type(stage_layer(), ULNA_INT8, 1, 0);
    const ulna_type coarse = ulna_build_quantized_type(stage_layer(), ULNA_INT16, 1000, 0);
    ulna_tensor *x = ulna_build_convert(stage_layer(), INPUT(1, 1, 1, 4), &shorts);
    ulna_tensor *filter =
        ulna_build_constant(stage_layer(), &bytes, &ULNA_SHAPE(4, 1, 1, 1), (int8_t[]){1, 1, 1, 1});
    ulna_tensor *bias = ulna_build_constant(stage_layer(), ULNA_TYPE(ULNA_INT32), &ULNA_SHAPE(4),
                                            (int32_t[]){20000000, -20000000, 5000000, 0});
    const ulna_conv_attrs attrs = {.window = ULNA_UNIT_WINDOW, .groups = 4};
    OPEN(ulna_build_convert(
        stage_layer(), ULNA_BUILD(stage_layer(), &ulna_op_conv, &attrs, &coarse, x, filter, bias),
        FLOAT_TYPE));
    stage_set_floats(0, ULNA_SHAPE(1, 1, 1, 4), FLOATS(1000, 2000, 3000, 4000));
    stage_run();
    EXPECT(0, 20001000.0F, -19998000.0F, 5003000, 4000);
}

TEST(a_narrowing_transposed_convolution_of_no_pixels_gives_its_bias) {
    static const float WEIGHTS[4 * 64] = {1};
    ulna_conv_attrs attrs = {.window = ULNA_UNIT_WINDOW, .groups = 1};
    attrs.window.strides[0] = 2;
    ulna_tensor *x = INPUT(1, ULNA_UNKNOWN, 64);
    ulna_tensor *filter =
        ulna_build_constant(stage_layer(), FLOAT_TYPE, &ULNA_SHAPE(1, 4, 64), WEIGHTS);
    ulna_tensor *bias = ulna_build_constant(stage_layer(), FLOAT_TYPE, &ULNA_SHAPE(1), FLOATS(7));
    OPEN(ULNA_BUILD(stage_layer(), &ulna_op_conv_transpose, &attrs, NULL, x, filter, bias));
    stage_set_floats(0, ULNA_SHAPE(1, 0, 64), WEIGHTS);
    stage_run();
    EXPECT(0, 7, 7);
}

// Column c has the weight c for every input, but for one weight of the last column.
static void check_sparse_row(float odd_weight, float last_result) {
    enum {
        SIZE = 200
    };
    static float weights[SIZE][SIZE];
    for (int i = 0; i < SIZE * SIZE; i++) {
        weights[i / SIZE][i % SIZE] = (float)(i % SIZE) + 0x1p-15F;
    }
    weights[SIZE - 1][SIZE - 1] = odd_weight;
    stage_option("backends", "cpu");
    ulna_tensor *x = INPUT(1, SIZE);
    ulna_tensor *matrix =
        ulna_build_constant(stage_layer(), FLOAT_TYPE, &ULNA_SHAPE(SIZE, SIZE), weights);
    OPEN(ULNA_BUILD(stage_layer(), &ulna_op_matmul, &(ulna_matmul_attrs){0}, NULL, x, matrix));
    static const float ROW[SIZE] = {[3] = 0.5F, [150] = 0.5F};
    stage_set_floats(0, ULNA_SHAPE(1, SIZE), ROW);
    stage_run();
    const float *output = ulna_tensor_data(ulna_session_output(stage.session, 0));
    assert_memory_equal(output, weights[0], (SIZE - 1) * sizeof(float));
    assert_true(isnan(last_result) ? isnan(output[SIZE - 1]) : output[SIZE - 1] == last_result);
}

TEST(a_row_of_few_nonzeros_meets_their_weights) {
    check_sparse_row(1e30F, 199 + 0x1p-15F);
}

TEST(a_zero_input_by_an_infinite_weight_is_still_nan) {
    check_sparse_row(INFINITY, NAN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STAGE_TEST(no_data_stays_out_of_the_rest_of_a_winograd_tile),
        STAGE_TEST(no_data_stays_within_the_window_of_a_convolution_to_one_channel),
        STAGE_TEST(a_wide_3x3_convolution_reads_bfloat16_weights_as_such),
        STAGE_TEST(denormal_weights_count_for_nothing_and_leave_the_caller_alone),
        STAGE_TEST(a_16_bit_depthwise_layer_keeps_a_large_bias_on_the_portable_kernels),
        STAGE_TEST(a_narrowing_transposed_convolution_of_no_pixels_gives_its_bias),
        STAGE_TEST(a_row_of_few_nonzeros_meets_their_weights),
        STAGE_TEST(a_zero_input_by_an_infinite_weight_is_still_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
