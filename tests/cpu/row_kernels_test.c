// The microkernels that reduce, normalize, blend and move rows, against plain loops.
#include "cpu/kernels.h"

#include "backends/cpu/kernels/blend.h"
#include "backends/cpu/kernels/normalization.h"
#include "backends/cpu/kernels/reduction.h"
#include "backends/cpu/kernels/sample.h"
#include "backends/cpu/movement/move.h"

enum {
    OUTPUTS = 5,
    LINES = 2
};

// Windows of two lines that slide by one tap, over an input that ends where they do.
static ulna_reduction sliding_reduction(test_bed *bed, int64_t columns, int64_t taps, int bytes,
                                        ptrdiff_t out_offsets[LINES]) {
    const int64_t row_bytes = columns * bytes;
    const int64_t line_bytes = (taps + OUTPUTS - 1) * row_bytes;
    const char *source = bytes == 4 ? test_bed_floats(bed, LINES * line_bytes / 4, -1, 1)
                                    : test_bed_bytes(bed, LINES * line_bytes);
    out_offsets[0] = 0;
    out_offsets[1] = line_bytes;
    return (ulna_reduction){.outputs = OUTPUTS,
                            .columns = columns,
                            .source = source,
                            .source_stride_bytes = row_bytes,
                            .source_end = source + LINES * line_bytes,
                            .line_offsets = out_offsets,
                            .lines = LINES,
                            .taps = taps,
                            .tap_bytes = row_bytes,
                            .divisor = LINES * taps,
                            .target = test_bed_bytes(bed, OUTPUTS * row_bytes),
                            .target_stride_bytes = row_bytes};
}

static double element(const char *data, int64_t index, int bytes) {
    return bytes == 4 ? ((const float *)data)[index] : (float)((const uint8_t *)data)[index];
}

static void check_reduction(test_bed *bed, ulna_reduction_kind kind, int64_t columns,
                            int64_t taps) {
    const int bytes = kind < ULNA_REDUCTION_BYTE_SUM ? 4 : 1;
    const ulna_reduction_settings settings = {.flip =
                                                  kind == ULNA_REDUCTION_BYTE_MAX ? 0x80808080U : 0,
                                              .min = -1,
                                              .max = 0.9F,
                                              .zero_point = 100,
                                              .ratio = 1,
                                              .rounding = {100, 3, 250}};
    ptrdiff_t offsets[LINES];
    const ulna_reduction reduction = sliding_reduction(bed, columns, taps, bytes, offsets);
    bed->kernels.reduction->kinds[kind](&reduction, &settings);
    for (int64_t i = 0; i < OUTPUTS * columns; i++) {
        double sum = 0;
        double largest = -INFINITY;
        double smallest = INFINITY;
        for (int64_t tap = 0; tap < LINES * taps; tap++) {
            const double value =
                element(reduction.source + offsets[tap / taps], i + tap % taps * columns, bytes);
            sum += value;
            largest = fmax(largest, value);
            smallest = fmin(smallest, value);
        }
        const float count = (float)reduction.divisor;
        const double expected[] = {
            fmin(sum / count, 0.9F), fmin(largest, 0.9F), fmin(smallest, 0.9F),
            ulna_round(((float)sum - 100 * count) * (1 / count), settings.rounding),
            fmin(fmax(largest, 3), 250)};
        assert_near(element(reduction.target, i, bytes), expected[kind], 0, 1e-6);
    }
}

KERNEL_TEST(reductions_take_whole_windows_across_columns_and_along_taps) {
    for (int kind = 0; kind < ULNA_REDUCTION_KINDS; kind++) {
        check_reduction(bed, kind, size, 3);
        check_reduction(bed, kind, 1, size);
    }
}

KERNEL_TEST(a_maximum_keeps_a_nan_wherever_it_is) {
    float *x = test_bed_floats(bed, size, -1, 1);
    x[test_random_int(&bed->random, 0, size - 1)] = NAN;
    float y = 0;
    const ulna_reduction reduction = {1, 1,    (char *)x, 0, (char *)(x + size), &(ptrdiff_t){0},
                                      1, size, 4,         1, (char *)&y,         0};
    bed->kernels.reduction->kinds[ULNA_REDUCTION_FLOAT_MAX](
        &reduction, &(ulna_reduction_settings){.min = -1, .max = 1});
    assert_true(isnan(y));
}

static ulna_plane random_plane(test_bed *bed, int64_t rows, int64_t columns, float offset) {
    return (ulna_plane){rows, columns, columns * 4,
                        (const char *)test_bed_floats(bed, rows * columns, offset - 4, offset + 4),
                        test_bed_bytes(bed, rows * columns * 4)};
}

static void check_softmax(test_bed *bed, const ulna_softmax *softmax, int64_t start, int64_t stride,
                          int64_t count) {
    const float *x = (const float *)softmax->plane.source + start;
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += exp(x[i * stride] * 2.0);
    }
    for (int64_t i = 0; i < count; i++) {
        const double share = exp(x[i * stride] * 2.0) / sum;
        assert_near(element(softmax->plane.target, start + i * stride, 4),
                    softmax->is_log ? log(share) : share, 2e-6, softmax->is_log ? 1e-6 : 0);
    }
}

KERNEL_TEST(softmax_works_on_logits_too_large_for_a_float_exponential) {
    for (int is_log = 0; is_log < 2; is_log++) {
        const ulna_softmax softmax = {random_plane(bed, 11, size, 100), .beta = 2,
                                      .is_log = is_log};
        bed->kernels.normalization->softmax_rows(&softmax);
        for (int64_t row = 0; row < 11; row++) {
            check_softmax(bed, &softmax, row * size, 1, size);
        }
        bed->kernels.normalization->softmax_columns(&softmax);
        for (int64_t column = 0; column < size; column++) {
            check_softmax(bed, &softmax, column, size, 11);
        }
    }
}

static void measure(const float *x, int64_t stride, int64_t count, double *out_mean,
                    double *out_squares) {
    *out_mean = *out_squares = 0;
    for (int64_t i = 0; i < count; i++) {
        *out_mean += x[i * stride] / (double)count;
    }
    for (int64_t i = 0; i < count; i++) {
        *out_squares += pow(x[i * stride] - *out_mean, 2);
    }
}

KERNEL_TEST(normalization_survives_a_large_common_offset) {
    const ulna_plane plane = random_plane(bed, 70, size, 1000);
    const float *x = (const float *)plane.source;
    const float *scale = test_bed_floats(bed, size, -1, 1);
    float *means = test_bed_floats(bed, size, 0, 1);
    float *squares = test_bed_floats(bed, size, 0, 1);
    double mean;
    double spread;
    bed->kernels.normalization->normalize_rows(
        &plane, &(ulna_normalize_attrs){.epsilon = 0.5F},
        (ulna_affine){(const char *)scale, (const char *)means, false});
    for (int64_t row = 0; row < plane.rows; row++) {
        measure(x + row * size, 1, size, &mean, &spread);
        for (int64_t i = 0; i < size; i++) {
            const double unit = (x[row * size + i] - mean) / sqrt(spread / (double)size + 0.5);
            assert_near(element(plane.target, row * size + i, 4), unit * scale[i] + means[i], 0,
                        1e-4);
        }
    }
    bed->kernels.normalization->measure_columns(&plane, true, means, squares);
    bed->kernels.normalization->shift_columns(&plane, means, scale, scale);
    for (int64_t i = 0; i < size; i++) {
        measure(x + i, size, plane.rows, &mean, &spread);
        assert_near(squares[i], spread, 1e-4, 0);
        assert_near(element(plane.target, i, 4), (x[i] - mean + 1) * scale[i], 0, 2e-4);
    }
}

KERNEL_TEST(resampling_sums_its_taps_in_order) {
    size += bed->kernels.lanes - 1;
    static const int64_t POSITIONS[] = {0, 2, 2, 1, 0, 2};
    const ulna_rounding rounding = {0, 0, 255};
    const float *weights = test_bed_floats(bed, 6, 0, 1);
    const float *x = test_bed_floats(bed, 3 * size, 0, 255);
    for (int turn = 0; turn < 4; turn++) {
        const int taps = 2 + turn % 2;
        const int bytes = turn < 2 ? 4 : 1;
        const ulna_resample job = {6 / taps,
                                   size,
                                   taps,
                                   POSITIONS,
                                   weights,
                                   (const char *)x,
                                   test_bed_bytes(bed, 6 / taps * size * bytes),
                                   bytes == 1 ? &rounding : NULL};
        bed->kernels.blend->resample(&job);
        for (int64_t i = 0; i < job.outputs * size; i++) {
            float sum = 0;
            for (int64_t tap = i / size * taps; tap < (i / size + 1) * taps; tap++) {
                sum += weights[tap] * x[POSITIONS[tap] * size + i % size];
            }
            assert_near(element(job.target, i, bytes),
                        bytes == 1 ? (float)ulna_round(sum, rounding) : sum, 0, 0);
        }
    }
}

KERNEL_TEST(taps_that_lie_side_by_side_have_a_weight_each) {
    const float *weights = test_bed_floats(bed, 2 * size, 0, 1);
    const int8_t *x = test_bed_bytes(bed, 2 * size);
    float *y = test_bed_floats(bed, size, 0, 1);
    bed->kernels.blend->weigh_taps(
        &(ulna_weighted_taps){ULNA_INT8, 1, size, 2, (const char *)x, 0, size, weights, y, size});
    for (int64_t i = 0; i < size; i++) {
        assert_near(y[i], weights[i] * (float)x[i] + weights[size + i] * (float)x[size + i], 0, 0);
    }
}

KERNEL_TEST(a_point_reads_the_pixels_that_the_reference_kernel_does) {
    static const float FAR[] = {NAN, INFINITY, -3e9F, 1e7F, -0.5F, 0.5F, 1.5F};
    const ulna_sample_attrs attrs = {(ulna_resize_mode)test_random_int(&bed->random, 0, 2),
                                     (ulna_pad_mode)test_random_int(&bed->random, 0, 4)};
    const int64_t channels = test_random_int(&bed->random, 0, 1) ? 1 : size;
    const float *x = test_bed_floats(bed, size * channels, -1, 1);
    float *points = test_bed_floats(bed, ULNA_SAMPLE_POINTS, -3 * (float)size, 4 * (float)size);
    memcpy(points, FAR, sizeof FAR);
    ulna_point_taps *taps = test_bed_bytes(bed, sizeof *taps);
    taps->points = ULNA_SAMPLE_POINTS;
    taps->count = 1;
    for (int i = 0; i < ULNA_SAMPLE_POINTS; i++) {
        taps->pixels[0][i] = 0;
        taps->weights[0][i] = 1;
    }
    bed->kernels.sample->split_taps(&attrs, points, (int32_t)size, taps);
    float *y = test_bed_floats(bed, ULNA_SAMPLE_POINTS * channels, 0, 1);
    bed->kernels.sample->sum_pixels(&(ulna_pixel_blend){
        ULNA_SAMPLE_POINTS, channels, taps->count, ULNA_SAMPLE_POINTS, (int32_t *)taps->pixels,
        (float *)taps->weights, (const char *)x, y, &(float){0}});
    for (int64_t i = 0; i < ULNA_SAMPLE_POINTS * channels; i++) {
        const ulna_taps expected = ulna_sample_taps(&attrs, points[i / channels], size);
        double sum = 0;
        for (int tap = 0; tap < expected.count; tap++) {
            sum += expected.weights[tap] * x[expected.positions[tap] * channels + i % channels];
        }
        assert_near(y[i], sum, 0, 2e-6);
    }
}

static void check_move(const test_bed *bed, const ulna_move *move, const char *source,
                       char *target) {
    ulna_move_run(&bed->kernels, move, source, target);
    for (int64_t row = 0; row < move->rows.size; row++) {
        for (int64_t column = 0; column < move->columns.size; column++) {
            assert_memory_equal(target + row * move->rows.target_stride_bytes +
                                    column * move->columns.target_stride_bytes,
                                source + row * move->rows.source_stride_bytes +
                                    column * move->columns.source_stride_bytes,
                                move->element_bytes);
        }
    }
}

KERNEL_TEST(copies_fills_and_transposes_move_every_element) {
    static const int64_t OTHERS[] = {2, 3, 4, 7, 19, 70};
    for (size_t other = 0; other < ULNA_COUNT_OF(OTHERS); other++) {
        const int bytes = 1 << test_random_int(&bed->random, 0, 3);
        const int64_t count = OTHERS[other];
        const char *x = test_bed_bytes(bed, count * size * bytes);
        char *y = test_bed_bytes(bed, count * size * bytes);
        const int64_t row = size * bytes;
        check_move(bed, &(ulna_move){bytes, {count, row, row}, {size, bytes, bytes}}, x, y);
        check_move(bed, &(ulna_move){bytes, {1, 0, 0}, {(count * size + 1) / 2, 2 * bytes, bytes}},
                   x, y);
        check_move(bed, &(ulna_move){bytes, {count, 0, row}, {size, 0, bytes}}, x, y);
        check_move(bed, &(ulna_move){bytes, {count, bytes, row}, {size, count * bytes, bytes}}, x,
                   y);
        check_move(bed, &(ulna_move){bytes, {size, bytes, count * bytes}, {count, row, bytes}}, x,
                   y);
        // Each element spread over a row; each row reversed; and all in reverse.
        check_move(bed, &(ulna_move){bytes, {size, bytes, count * bytes}, {count, 0, bytes}}, x, y);
        check_move(
            bed, &(ulna_move){bytes, {size, count * bytes, count * bytes}, {count, -bytes, bytes}},
            x + (count - 1) * bytes, y);
        check_move(bed, &(ulna_move){bytes, {count, -row, row}, {size, -bytes, bytes}},
                   x + count * row - bytes, y);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reductions_take_whole_windows_across_columns_and_along_taps),
        cmocka_unit_test(a_maximum_keeps_a_nan_wherever_it_is),
        cmocka_unit_test(softmax_works_on_logits_too_large_for_a_float_exponential),
        cmocka_unit_test(normalization_survives_a_large_common_offset),
        cmocka_unit_test(resampling_sums_its_taps_in_order),
        cmocka_unit_test(taps_that_lie_side_by_side_have_a_weight_each),
        cmocka_unit_test(a_point_reads_the_pixels_that_the_reference_kernel_does),
        cmocka_unit_test(copies_fills_and_transposes_move_every_element),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
