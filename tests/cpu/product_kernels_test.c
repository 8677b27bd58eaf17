// The microkernels of convolution and matmul, against guard pages and plain arithmetic.
#include "cpu/kernels.h"

#include <string.h>

#include "base/half.h"

typedef struct gemm_case {
    int per_step; // Elements of the input.
    int weight_bytes;
    const char *input;
    const char *weights; // A row for each column.
    int64_t depth;
    bool has_signed_input;
} gemm_case;

static double element(const char *data, int64_t index, int bytes, bool is_signed) {
    float real = 0;
    int16_t word = 0;
    memcpy(bytes == 4 ? (void *)&real : &word, data + index * bytes, bytes);
    return bytes == 4 ? real : bytes == 1 && is_signed ? (int8_t)word : word;
}

static double plain_sum(const gemm_case *one, int64_t row, int64_t column) {
    double sum = 0;
    for (int64_t k = 0; k < one->depth; k++) {
        sum += element(one->input, row * one->depth + k, 4 / one->per_step, one->has_signed_input) *
               element(one->weights, column * one->depth + k, one->weight_bytes, true);
    }
    return sum;
}

static const char *make_operand(test_bed *bed, ulna_gemm_kind kind, int64_t bytes) {
    return kind == ULNA_GEMM_FLOAT ? (char *)test_bed_floats(bed, bytes / 4, -1, 1)
                                   : test_bed_bytes(bed, bytes);
}

static char *pack(test_bed *bed, const char *rows, int64_t columns, int64_t steps, int step_bytes) {
    const int lanes = bed->kernels.lanes;
    char *strips = test_bed_bytes(bed, ulna_round_up(columns, lanes) * steps * step_bytes);
    for (int64_t column = 0; column < columns; column += lanes) {
        bed->kernels.product.interleave(rows + column * steps * step_bytes, steps * step_bytes,
                                        (int)ulna_min(lanes, columns - column), steps, step_bytes,
                                        strips + column * steps * step_bytes);
    }
    return strips;
}

static const char *arrange(test_bed *bed, ulna_gemm_kind kind, char *strips, int64_t columns,
                           int64_t segment_steps) {
    const ulna_product_kernels *kernels = &bed->kernels.product;
    const bool is_needed = kind == ULNA_GEMM_BYTES && kernels->arrange_bytes;
    for (int64_t column = 0; is_needed && column < columns; column += bed->kernels.lanes) {
        kernels->arrange_bytes(strips + column * 2 * segment_steps * 4, 2, segment_steps);
    }
    return strips;
}

// Each row is two segments, which between them make one run.
static void check_gemm(test_bed *bed, ulna_gemm_kind kind, int64_t columns) {
    const int64_t rows = test_random_int(&bed->random, 1, 14);
    const int64_t steps = test_random_int(&bed->random, 1, 9);
    const int step_bytes = kind == ULNA_GEMM_WORDS ? 2 : 4;
    gemm_case one = {.per_step = kind == ULNA_GEMM_FLOAT ? 1 : kind == ULNA_GEMM_BYTES ? 4 : 2};
    one.has_signed_input = bed->kernels.product.byte_flip;
    one.weight_bytes = step_bytes / one.per_step;
    one.depth = 2 * steps * one.per_step;
    one.input = make_operand(bed, kind, rows * 2 * steps * 4);
    one.weights = make_operand(bed, kind, columns * 2 * steps * step_bytes);
    ptrdiff_t row_offsets[14];
    for (int64_t row = 0; row < rows; row++) {
        row_offsets[row] = row * 2 * steps * 4;
    }
    const ulna_gemm gemm = {
        .rows = rows,
        .columns = columns,
        .input = one.input,
        .row_offsets = row_offsets,
        .segment_offsets = (const ptrdiff_t[]){0, steps * 4},
        .segments = 2,
        .steps = steps,
        .weights = arrange(bed, kind, pack(bed, one.weights, columns, 2 * steps, step_bytes),
                           columns, steps),
        .strip_stride_bytes = 2 * steps * step_bytes * bed->kernels.lanes,
        .store = {.kind = ULNA_STORE_SUMS,
                  .target = test_bed_bytes(bed, rows * columns * 4),
                  .stride_bytes = columns * 4},
    };
    bed->kernels.product.gemm[kind](&gemm);
    for (int64_t i = 0; i < rows * columns; i++) {
        const double expected = plain_sum(&one, i / columns, i % columns);
        if (kind == ULNA_GEMM_FLOAT) {
            assert_near(((const float *)gemm.store.target)[i], expected, 0, 1e-5);
        } else {
            assert_int_equal(((const uint32_t *)gemm.store.target)[i], (uint32_t)(int64_t)expected);
        }
    }
}

KERNEL_TEST(every_gemm_sums_full_range_operands_without_saturating) {
    for (int kind = 0; kind < ULNA_GEMM_KINDS; kind++) {
        if (bed->kernels.product.gemm[kind] && kind != ULNA_GEMM_NARROW) {
            check_gemm(bed, (ulna_gemm_kind)kind, size);
        }
    }
}

// The weights are [depth][column]. Strips past the last column repeat it.
static const char *pack_narrow(test_bed *bed, const float *weights, int64_t columns,
                               int64_t depth) {
    const ulna_narrow_format *format = &bed->kernels.product.narrow;
    const int lanes = bed->kernels.lanes;
    const int64_t strips = ulna_round_up(ulna_divide_up(columns, lanes), format->strips);
    char *packed = test_bed_bytes(bed, strips * lanes * depth * 2);
    float *plain = test_bed_floats(bed, depth * lanes, 0, 0);
    for (int64_t strip = 0; strip < strips; strip++) {
        for (int64_t i = 0; i < depth * lanes; i++) {
            plain[i] =
                weights[i / lanes * columns + ulna_min(strip * lanes + i % lanes, columns - 1)];
        }
        format->pack(plain, depth / 2, strip, packed);
    }
    return packed;
}

// Multiplies whole numbers from `low` to `high`, in rows of two segments.
static void check_narrow_gemm(test_bed *bed, int64_t columns, int64_t steps, int low, int high) {
    const ulna_product_kernels *kernels = &bed->kernels.product;
    const int64_t rows = test_random_int(&bed->random, 1, 8);
    const int64_t depth = 4 * steps;
    float *input = test_bed_floats(bed, (rows + columns) * depth, 0, 0);
    const float *weights = input + rows * depth;
    uint16_t *narrow = test_bed_bytes(bed, rows * depth * 2);
    for (int64_t i = 0; i < (rows + columns) * depth; i++) {
        input[i] = (float)test_random_int(&bed->random, low, high);
    }
    ptrdiff_t row_offsets[8];
    for (int64_t i = 0; i < rows * depth; i++) {
        row_offsets[i / depth] = i / depth * depth * 2;
        narrow[i] = kernels->narrow.dtype == ULNA_FLOAT16 ? ulna_half_from_float(input[i])
                                                          : ulna_bfloat_from_float(input[i]);
    }
    float *sums = test_bed_floats(bed, rows * columns, 0, 0);
    kernels->gemm[ULNA_GEMM_NARROW](&(ulna_gemm){
        .rows = rows,
        .columns = columns,
        .input = (const char *)narrow,
        .row_offsets = row_offsets,
        .segment_offsets = (const ptrdiff_t[]){0, steps * 4},
        .segments = 2,
        .steps = steps,
        .weights = pack_narrow(bed, weights, columns, depth),
        .strip_stride_bytes = depth * 2 * bed->kernels.lanes,
        .store = {.kind = ULNA_STORE_SUMS, .target = (char *)sums, .stride_bytes = columns * 4},
    });
    for (int64_t i = 0; i < rows * columns; i++) {
        double expected = 0;
        for (int64_t k = 0; k < depth; k++) {
            expected += input[i / columns * depth + k] * weights[k * columns + i % columns];
        }
        assert_near(sums[i], expected, 0, 0);
    }
}

// Float16 holds whole numbers only up to 2,048, and the long sums here reach about 9,000.
KERNEL_TEST(sums_of_16_bit_floats_keep_their_precision_however_long_they_are) {
    if (bed->kernels.product.gemm[ULNA_GEMM_NARROW]) {
        check_narrow_gemm(bed, size, test_random_int(&bed->random, 1, 9), -4, 4);
        check_narrow_gemm(bed, size % 20 + 1, 250 + size % 8, 2, 4);
    }
}

KERNEL_TEST(staging_rounds_floats_to_16_bits_as_the_scalar_conversions_do) {
    float *source = test_bed_floats(bed, size, -7e4F, 7e4F);
    const uint32_t SPECIAL[] = {0x3F808000, 0x3F818000, 0x3F801000, 0x7F800001, 0xFF7FFFFF};
    memcpy(source, SPECIAL, ulna_min(size, ULNA_COUNT_OF(SPECIAL)) * sizeof *source);
    uint16_t *target = test_bed_bytes(bed, (size + bed->kernels.lanes) * 2);
    const ulna_rows rows = {
        .rows = 1, .columns = size, .source = (const char *)source, .target = (char *)target};
    bed->kernels.product.stage[ULNA_STAGE_FLOATS_TO_HALVES](&rows);
    for (int64_t i = 0; i < size; i++) {
        assert_near(ulna_float_from_half(target[i]),
                    ulna_float_from_half(ulna_half_from_float(source[i])), 0, 0);
    }
    bed->kernels.product.stage[ULNA_STAGE_FLOATS_TO_BFLOATS](&rows);
    for (int64_t i = 0; i < size; i++) {
        assert_int_equal(target[i], ulna_bfloat_from_float(source[i]));
    }
}

// With a blank input, the sums are the bias.
KERNEL_TEST(sums_round_to_even_and_saturate_as_the_scalar_formula_does) {
    enum {
        ROWS = 7
    };
    const int64_t padded = ulna_round_up(size, bed->kernels.lanes);
    int32_t *bias = test_bed_bytes(bed, padded * 4);
    for (int64_t i = 0; i < size; i++) {
        bias[i] = i % 5 ? bias[i] % 600 : bias[i];
    }
    const ulna_rounding rounding =
        size % 2 ? (ulna_rounding){-3, -128, 100} : (ulna_rounding){131, 7, 255};
    const ptrdiff_t zeros[ROWS] = {0};
    const ulna_gemm gemm = {
        .rows = ROWS,
        .columns = size,
        .input = (const char *)zeros,
        .row_offsets = zeros,
        .segment_offsets = zeros,
        .segments = 1,
        .steps = 1,
        .weights = test_bed_bytes(bed, padded * 2),
        .strip_stride_bytes = bed->kernels.lanes * 2,
        .store = {.kind = ULNA_STORE_BYTES,
                  .target = test_bed_bytes(bed, ROWS * size),
                  .stride_bytes = size,
                  .bias = bias,
                  .scales = test_bed_floats(bed, padded, 0.5F, 0.5F),
                  .rounding = rounding},
    };
    bed->kernels.product.gemm[ULNA_GEMM_WORDS](&gemm);
    for (int64_t i = 0; i < ROWS * size; i++) {
        assert_int_equal((uint8_t)gemm.store.target[i],
                         (uint8_t)ulna_round((float)bias[i % size] * 0.5F, rounding));
    }
}

static double plain_depthwise(const ulna_depthwise *line, int lanes, int64_t pixel,
                              int64_t channel) {
    const float *weights =
        line->weights + channel / lanes * line->strip_stride_bytes / 4 + channel % lanes;
    double sum = ((const float *)line->store.bias)[channel];
    for (int64_t tap = 0; tap < line->line_count * line->line_taps; tap++) {
        const int64_t x =
            pixel * line->stride + tap % line->line_taps * line->dilation - line->pad_before;
        if (x >= 0 && x < line->input_pixels) {
            const float *values =
                (const float *)(line->lines[tap / line->line_taps] + x * line->pixel_bytes);
            sum += (double)values[channel] * weights[tap * lanes];
        }
    }
    return sum;
}

KERNEL_TEST(a_depthwise_line_reads_no_padding) {
    const int lanes = bed->kernels.lanes;
    const int64_t channels = test_random_int(&bed->random, 1, 2 * lanes);
    const int64_t padded = ulna_round_up(channels, lanes);
    const int64_t taps = 2 * test_random_int(&bed->random, 0, 3) + 1;
    const int64_t stride = test_random_int(&bed->random, 1, 2);
    const int64_t dilation = size % 5 ? 1 : 2;
    const int64_t pixels = ulna_divide_up(size, stride);
    const char *lines[] = {(char *)test_bed_floats(bed, size * padded, -1, 1),
                           (char *)test_bed_floats(bed, size * padded, -1, 1)};
    const ulna_depthwise line = {
        .pixels = pixels,
        .channels = channels,
        .lines = lines,
        .line_count = 2,
        .input_pixels = size,
        .pixel_bytes = padded * 4,
        .line_taps = taps,
        .stride = stride,
        .dilation = dilation,
        .pad_before = taps / 2 * dilation,
        .weights = test_bed_floats(bed, padded * 2 * taps, -1, 1),
        .strip_stride_bytes = 2 * taps * lanes * 4,
        .store = {.kind = ULNA_STORE_CLAMPED,
                  .target = test_bed_bytes(bed, pixels * channels * 4),
                  .stride_bytes = channels * 4,
                  .bias = test_bed_floats(bed, padded, -1, 1),
                  .min = -1,
                  .max = 2},
    };
    bed->kernels.product.depthwise(&line);
    for (int64_t i = 0; i < pixels * channels; i++) {
        const double sum = plain_depthwise(&line, lanes, i / channels, i % channels);
        assert_near(((const float *)line.store.target)[i], fmin(fmax(sum, -1), 2), 0, 1e-5);
    }
}

static int32_t plain_depthwise_bytes(const ulna_depthwise *line, int lanes, int64_t pixel,
                                     int64_t channel) {
    const int8_t *weights =
        (const int8_t *)line->weights + channel / lanes * line->strip_stride_bytes;
    int32_t sum = ((const int32_t *)line->store.bias)[channel];
    for (int64_t y = 0; y < line->line_count; y++) {
        for (int64_t tap = 0; tap < line->line_taps; tap++) {
            const int64_t x = pixel * line->stride + tap * line->dilation - line->pad_before;
            const bool is_inside = x >= 0 && x < line->input_pixels;
            const int64_t step = y / 4 * line->line_taps + tap;
            sum += (is_inside ? (int8_t)line->lines[y][x * line->pixel_bytes + channel]
                              : line->padding) *
                   weights[(step * lanes + channel % lanes) * 4 + y % 4];
        }
    }
    return sum;
}

KERNEL_TEST(a_depthwise_line_of_bytes_takes_the_zero_point_for_padding) {
    const int lanes = bed->kernels.lanes;
    const int64_t channels = test_random_int(&bed->random, 1, 3) * 2 * lanes;
    const int64_t taps = 2 * test_random_int(&bed->random, 1, 3) + 1;
    const int64_t stride = test_random_int(&bed->random, 1, 2);
    const int64_t dilation = size % 5 ? 1 : 2;
    const char *lines[8];
    for (int i = 0; i < 8; i++) {
        lines[i] = test_bed_bytes(bed, size * channels);
    }
    int32_t *bias = test_bed_bytes(bed, channels * 4);
    for (int64_t i = 0; i < channels; i++) {
        bias[i] %= 10000;
    }
    const ulna_depthwise line = {
        .pixels = ulna_divide_up(size, stride),
        .channels = channels,
        .lines = lines,
        .line_count = taps > 3 ? 8 : 4,
        .input_pixels = size,
        .pixel_bytes = channels,
        .line_taps = taps,
        .stride = stride,
        .dilation = dilation,
        .pad_before = taps / 2 * dilation,
        .weights = test_bed_bytes(bed, channels * taps * 8),
        .strip_stride_bytes = taps * 8 * lanes,
        .padding = -77,
        .store = {.kind = ULNA_STORE_BYTES,
                  .target = test_bed_bytes(bed, ulna_divide_up(size, stride) * channels),
                  .stride_bytes = channels,
                  .bias = bias,
                  .scales = test_bed_floats(bed, channels, 0.001F, 0.003F),
                  .rounding = {5, -128, 127}},
    };
    if (bed->kernels.product.depthwise_bytes) {
        bed->kernels.product.depthwise_bytes(&line);
        for (int64_t i = 0; i < line.pixels * channels; i++) {
            const float sum =
                (float)plain_depthwise_bytes(&line, lanes, i / channels, i % channels);
            assert_int_equal(
                (int8_t)line.store.target[i],
                ulna_round(sum * line.store.scales[i % channels], line.store.rounding));
        }
    }
}

KERNEL_TEST(staging_centres_bytes_and_reads_nothing_past_the_last_row) {
    const int8_t *source = test_bed_bytes(bed, 2 * size + 3);
    int16_t *target = test_bed_bytes(bed, 4 * size + bed->kernels.lanes * 4);
    bed->kernels.product.stage[ULNA_STAGE_BYTES_TO_WORDS](&(ulna_rows){
        .rows = 2,
        .columns = size,
        .source = (const char *)source,
        .source_stride_bytes = size + 3,
        .target = (char *)target,
        .target_stride_bytes = 2 * size,
        .flip = 0x80,
        .zero_point = 128 - 5,
    });
    for (int64_t i = 0; i < 2 * size; i++) {
        assert_int_equal(target[i], source[i + i / size * 3] + 5);
    }
}

// Checkered extremes make the transformed inputs and weights as large as they can be.
KERNEL_TEST(integer_winograd_is_exact_at_the_extremes_of_8_bits) {
    enum {
        POINTS = ULNA_WINOGRAD_POINTS,
        LANES = 16
    };
    const ulna_winograd_kernels *kernels = &bed->kernels.product.winograd_words;
    int16_t pixels[POINTS][2 * LANES] = {0};
    int16_t taps[9][2 * LANES] = {0};
    const char *pointers[POINTS];
    for (int i = 0; i < POINTS; i++) {
        pixels[i][0] = size > 1 ? (test_random_bits(&bed->random) & 1 ? 255 : -255)
                                : ((i / 12 ^ i % 6 / 2) & 1 ? -255 : 255);
        taps[i % 9][0] = size > 1 && test_random_bits(&bed->random) & 1 ? -255 : 255;
        pointers[i] = (const char *)pixels[i];
    }
    int16_t inputs[POINTS][2 * LANES];
    int16_t weights[POINTS][2 * LANES];
    kernels->input(pointers, 4, (char *)inputs, sizeof *inputs);
    kernels->weights((const char *)taps, sizeof *taps, true, 1, (char *)weights, sizeof *weights);
    int32_t sums[POINTS][LANES] = {0};
    for (int i = 0; i < POINTS; i++) {
        sums[i][0] = inputs[i][0] * weights[i][0];
    }

    for (int output = 0; output < 16; output++) {
        // The bias cancels the true sum, so any error at all shows in the stored byte.
        int32_t bias[LANES] = {0};
        for (int tap = 0; tap < 9; tap++) {
            bias[0] -= taps[tap][0] * pixels[(output / 4 + tap / 3) * 6 + output % 4 + tap % 3][0];
        }
        const float scales[LANES] = {1};
        char stored[16];
        const ulna_store store = {.kind = ULNA_STORE_BYTES,
                                  .target = stored,
                                  .stride_bytes = 1,
                                  .bias = bias,
                                  .scales = scales,
                                  .rounding = {42, -128, 127}};
        kernels->output((const char *)sums, sizeof *sums, 1, &store, 0, 4, 4, 4);
        assert_int_equal(stored[output], 42);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_gemm_sums_full_range_operands_without_saturating),
        cmocka_unit_test(sums_of_16_bit_floats_keep_their_precision_however_long_they_are),
        cmocka_unit_test(staging_rounds_floats_to_16_bits_as_the_scalar_conversions_do),
        cmocka_unit_test(sums_round_to_even_and_saturate_as_the_scalar_formula_does),
        cmocka_unit_test(a_depthwise_line_reads_no_padding),
        cmocka_unit_test(a_depthwise_line_of_bytes_takes_the_zero_point_for_padding),
        cmocka_unit_test(staging_centres_bytes_and_reads_nothing_past_the_last_row),
        cmocka_unit_test(integer_winograd_is_exact_at_the_extremes_of_8_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
