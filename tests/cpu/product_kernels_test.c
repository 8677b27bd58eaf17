// The depthwise, Winograd and converting microkernels, against guard pages and plain arithmetic.
#include "cpu/kernels.h"

#include <string.h>

#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/winograd.h"
#include "base/half.h"

KERNEL_TEST(converting_rounds_floats_to_16_bits_as_the_scalar_conversions_do) {
    float *source = test_bed_floats(bed, size, -7e4F, 7e4F);
    const uint32_t SPECIAL[] = {0x3F808000, 0x3F818000, 0x3F801000, 0x7F800001, 0xFF7FFFFF};
    memcpy(source, SPECIAL, ulna_min(size, ULNA_COUNT_OF(SPECIAL)) * sizeof *source);
    uint16_t *target = test_bed_bytes(bed, (size + bed->kernels.lanes) * 2);
    const ulna_rows rows = {
        .rows = 1, .columns = size, .source = (const char *)source, .target = (char *)target};
    bed->kernels.convert->to[ULNA_FLOAT16][ULNA_FLOAT32](&rows);
    for (int64_t i = 0; i < size; i++) {
        assert_near(ulna_float_from_half(target[i]),
                    ulna_float_from_half(ulna_half_from_float(source[i])), 0, 0);
    }
    bed->kernels.convert->to[ULNA_BFLOAT16][ULNA_FLOAT32](&rows);
    for (int64_t i = 0; i < size; i++) {
        assert_int_equal(target[i], ulna_bfloat_from_float(source[i]));
    }
}

static double plain_depthwise(const ulna_depthwise *line, int lanes, int64_t pixel,
                              int64_t channel) {
    const float *weights =
        (const float *)(line->weights + channel / lanes * line->strip_stride_bytes) +
        channel % lanes;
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
                           (char *)test_bed_floats(bed, size * padded, -1, 1), NULL};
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
        .weights = (char *)test_bed_floats(bed, padded * 2 * taps, -1, 1),
        .strip_stride_bytes = 2 * taps * lanes * 4,
        .store = {.kind = ULNA_STORE_CLAMPED,
                  .target = test_bed_bytes(bed, pixels * channels * 4),
                  .stride_bytes = channels * 4,
                  .bias = test_bed_floats(bed, padded, -1, 1),
                  .min = -1,
                  .max = 2},
    };
    bed->kernels.depthwise->run(&line);
    for (int64_t i = 0; i < pixels * channels; i++) {
        const double sum = plain_depthwise(&line, lanes, i / channels, i % channels);
        assert_near(((const float *)line.store.target)[i], fmin(fmax(sum, -1), 2), 0, 1e-5);
    }
}

static int32_t plain_depthwise_bytes(const ulna_depthwise *line, int lanes, bool is_signed,
                                     int64_t pixel, int64_t channel) {
    const int8_t *weights =
        (const int8_t *)line->weights + channel / lanes * line->strip_stride_bytes;
    int32_t sum = ((const int32_t *)line->store.bias)[channel];
    for (int64_t y = 0; y < line->line_count; y++) {
        for (int64_t tap = 0; tap < line->line_taps; tap++) {
            const int64_t x = pixel * line->stride + tap * line->dilation - line->pad_before;
            const bool is_inside = x >= 0 && x < line->input_pixels;
            const int64_t k_group = y / 4 * line->line_taps + tap;
            const uint8_t input =
                is_inside ? line->lines[y][x * line->pixel_bytes + channel] : line->padding;
            sum += (is_signed ? (int8_t)input : input) *
                   weights[(k_group * lanes + channel % lanes) * 4 + y % 4];
        }
    }
    return sum;
}

KERNEL_TEST(a_depthwise_line_of_bytes_takes_the_zero_point_for_padding) {
    const int lanes = bed->kernels.lanes;
    const int64_t pixel_bytes = test_random_int(&bed->random, 1, 3) * 2 * lanes;
    const int64_t channels =
        pixel_bytes - (size % 3 ? 0 : test_random_int(&bed->random, 1, lanes - 1));
    const int64_t taps = 2 * test_random_int(&bed->random, 1, 3) + 1;
    const int64_t stride = test_random_int(&bed->random, 1, 3);
    const int64_t dilation = size % 5 ? 1 : 2;
    const char *lines[8 + 1];
    for (int i = 0; i < 8; i++) {
        lines[i] = test_bed_bytes(bed, size * pixel_bytes);
    }
    // The lines that fill up the last group have no weight.
    int8_t *weights = test_bed_bytes(bed, pixel_bytes * taps * 8);
    for (int64_t i = 0; i < pixel_bytes * taps * 8; i++) {
        const int64_t y = i / (4 * lanes * taps) % 2 * 4 + i % 4;
        weights[i] = (int8_t)(y < taps ? weights[i] : 0);
    }
    int32_t *bias = test_bed_bytes(bed, pixel_bytes * 4);
    for (int64_t i = 0; i < channels; i++) {
        bias[i] %= 10000;
    }
    const ulna_depthwise line = {
        .pixels = ulna_divide_up(size, stride),
        .channels = channels,
        .lines = lines,
        .line_count = taps,
        .input_pixels = size,
        .pixel_bytes = pixel_bytes,
        .line_taps = taps,
        .stride = stride,
        .dilation = dilation,
        .pad_before = taps / 2 * dilation,
        .weights = (const char *)weights,
        .strip_stride_bytes = taps * 8 * lanes,
        .padding = -77,
        .store = {.kind = ULNA_STORE_QUANTIZED,
                  .target = test_bed_bytes(bed, ulna_divide_up(size, stride) * channels),
                  .stride_bytes = channels,
                  .bias = bias,
                  .scales = test_bed_floats(bed, pixel_bytes, 0.001F, 0.003F),
                  .rounding = {5, -128, 127}},
    };
    const ulna_depthwise_kernel *kernel = bed->kernels.int8_depthwise;
    if (kernel && kernel->suits(channels, taps, taps, dilation == 1)) {
        kernel->run(&line);
        for (int64_t i = 0; i < line.pixels * channels; i++) {
            const float sum = (float)plain_depthwise_bytes(
                &line, lanes, kernel->layout.input == ULNA_INT8, i / channels, i % channels);
            assert_int_equal(
                (int8_t)line.store.target[i],
                ulna_round(sum * line.store.scales[i % channels], line.store.rounding));
        }
    }
}

KERNEL_TEST(converting_centres_bytes_and_reads_nothing_past_the_last_row) {
    const int8_t *source = test_bed_bytes(bed, 2 * size + 3);
    int16_t *target = test_bed_bytes(bed, 4 * size + bed->kernels.lanes * 4);
    bed->kernels.convert->to[ULNA_INT16][ULNA_INT8](&(ulna_rows){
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
    const ulna_winograd_kernels *kernels = bed->kernels.int16_winograd;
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
    kernels->input(pointers, 4, (char *)inputs, sizeof *inputs, 0);
    kernels->weights((const char *)taps, sizeof *taps, false, 1, (char *)weights, sizeof *weights);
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
        const ulna_store store = {.kind = ULNA_STORE_QUANTIZED,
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
        cmocka_unit_test(converting_rounds_floats_to_16_bits_as_the_scalar_conversions_do),
        cmocka_unit_test(a_depthwise_line_reads_no_padding),
        cmocka_unit_test(a_depthwise_line_of_bytes_takes_the_zero_point_for_padding),
        cmocka_unit_test(converting_centres_bytes_and_reads_nothing_past_the_last_row),
        cmocka_unit_test(integer_winograd_is_exact_at_the_extremes_of_8_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
