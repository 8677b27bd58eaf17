// The unpacked GEMM, and the convolutions that it runs with the channels first, against plain sums.
#include "cpu/kernels.h"
#include "runtime/stage.h"

#include <string.h>

#include "backends/cpu/kernels/unpacked_gemm.h"
#include "ops/conv.h"
#include "ops/movement.h"

KERNEL_TEST(an_unpacked_gemm_keeps_within_its_matrices) {
    enum {
        MOST = 13
    };
    const int64_t rows = test_random_int(&bed->random, 1, MOST);
    const int64_t depth = test_random_int(&bed->random, 1, MOST);
    const float *left = test_bed_floats(bed, depth * rows, -1, 1);
    const float *right = test_bed_floats(bed, depth * size, -1, 1);
    const float *bias = test_bed_floats(bed, rows, -1, 1);
    const float *addend = test_bed_floats(bed, rows * size, -1, 1);
    float *target = test_bed_floats(bed, rows * size, 5, 6);
    ptrdiff_t row_offsets[MOST];
    ptrdiff_t depth_offsets[MOST];
    for (int i = 0; i < MOST; i++) {
        row_offsets[i] = 4 * i;
        depth_offsets[i] = 4 * (depth - 1 - i) * size;
    }
    const ulna_store store = {ULNA_STORE_CLAMPED,   (char *)target, 4 * size, bias,
                              (const char *)addend, 4 * size,       -1,       .max = 2};
    bed->kernels.choose_unpacked_gemm(rows, size, depth)
        .run(&(ulna_unpacked_gemm){rows, size, depth, (const char *)left, row_offsets, 4 * rows,
                                   (const char *)right, depth_offsets, true, .store = store});
    for (int64_t i = 0; i < rows * size; i++) {
        double sum = (double)bias[i / size] + addend[i];
        for (int64_t k = 0; k < depth; k++) {
            sum += (double)left[k * rows + i / size] * right[(depth - 1 - k) * size + i % size];
        }
        assert_near(target[i], fmin(fmax(sum, -1), 2), 0, 1e-5);
    }
}

// Three taps of ones over x[c][i] = 1000 c + i, with a pixel of padding at each end.
TEST(a_convolution_between_transposes_is_one_step) {
    enum {
        LENGTH = 500
    };
    static const float ONES[] = {1, 1, 1, 1, 1, 1};
    static float x[2 * LENGTH];
    for (int i = 0; i < 2 * LENGTH; i++) {
        const int channel = i / LENGTH;
        x[i] = (float)(1000 * channel + i % LENGTH);
    }
    stage_option("backends", "cpu");
    const ulna_transpose_attrs swap = {3, {0, 2, 1}};
    ulna_conv_attrs attrs = {.window = ULNA_UNIT_WINDOW, .groups = 2};
    attrs.window.pads_before[0] = attrs.window.pads_after[0] = 1;
    ulna_tensor *y =
        ULNA_BUILD(stage_layer(), &ulna_op_transpose, &swap, NULL, INPUT(1, 2, LENGTH));
    y = ULNA_BUILD(stage_layer(), &ulna_op_conv, &attrs, NULL, y,
                   ulna_build_constant(stage_layer(), FLOAT_TYPE, &ULNA_SHAPE(2, 3, 1), ONES));
    OPEN(ULNA_BUILD(stage_layer(), &ulna_op_transpose, &swap, NULL, y));
    stage_set_floats(0, ULNA_SHAPE(1, 2, LENGTH), x);
    stage_run();
    assert_int_equal(ulna_session_step_count(stage.session), 1);
    assert_non_null(strstr(ulna_step_kernel(ulna_session_step(stage.session, 0)), "planar"));
    const float *output = ulna_tensor_data(ulna_session_output(stage.session, 0));
    for (int i = 0; i < 2 * LENGTH; i++) {
        const float before = i % LENGTH == 0 ? 0 : x[i - 1];
        const float after = i % LENGTH == LENGTH - 1 ? 0 : x[i + 1];
        assert_float_equal(output[i], before + x[i] + after, 0);
    }
}

// Every shift of the autocorrelation of two channels, x[c][i] = (i + c) % 5.
TEST(a_transposed_input_can_also_be_the_weights) {
    enum {
        LENGTH = 64
    };
    static float x[2 * LENGTH];
    for (int i = 0; i < 2 * LENGTH; i++) {
        x[i] = (float)((i % LENGTH + i / LENGTH) % 5);
    }
    stage_option("backends", "cpu");
    const ulna_transpose_attrs swap = {3, {0, 2, 1}};
    ulna_conv_attrs attrs = {.window = ULNA_UNIT_WINDOW, .groups = 1};
    attrs.window.pads_after[0] = LENGTH - 1;
    ulna_tensor *y =
        ULNA_BUILD(stage_layer(), &ulna_op_transpose, &swap, NULL, INPUT(1, 2, LENGTH));
    OPEN(ULNA_BUILD(stage_layer(), &ulna_op_conv, &attrs, NULL, y, y));
    stage_set_floats(0, ULNA_SHAPE(1, 2, LENGTH), x);
    stage_run();
    const float *output = ulna_tensor_data(ulna_session_output(stage.session, 0));
    for (int shift = 0; shift < LENGTH; shift++) {
        float sum = 0;
        for (int i = shift; i < LENGTH; i++) {
            sum += x[i] * x[i - shift] + x[LENGTH + i] * x[LENGTH + i - shift];
        }
        assert_float_equal(output[shift], sum, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unpacked_gemm_keeps_within_its_matrices),
        STAGE_TEST(a_convolution_between_transposes_is_one_step),
        STAGE_TEST(a_transposed_input_can_also_be_the_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
