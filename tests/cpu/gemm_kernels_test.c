// Every GEMM microkernel, by its descriptor alone, against guard pages and plain arithmetic.
#include "cpu/kernels.h"

#include <string.h>

#include "backends/cpu/kernels/strips.h"
#include "backends/cpu/kernels/winograd.h"
#include "backends/traits.h"
#include "base/half.h"

enum {
    MAX_ROWS = 14
};

// The values that a kernel is given, before they are put in its layout.
typedef struct gemm_case {
    const ulna_gemm_kernel *kernel;
    int64_t rows;
    int64_t columns;
    int64_t depth;
    float *input;
    float *weights; // A row for each column.
} gemm_case;

static float *whole_numbers(test_bed *bed, int64_t count, int64_t low, int64_t high) {
    float *values = test_bed_floats(bed, count, 0, 0);
    for (int64_t i = 0; i < count; i++) {
        values[i] = (float)test_random_int(&bed->random, low, high);
    }
    return values;
}

static char *encode(test_bed *bed, const float *values, int64_t count, ulna_dtype dtype) {
    const int bytes = ulna_dtype_bits(dtype) / 8;
    char *encoded = test_bed_bytes(bed, count * bytes);
    for (int64_t i = 0; i < count; i++) {
        const uint32_t bits = dtype == ULNA_FLOAT32    ? ulna_float_to_bits(values[i])
                              : dtype == ULNA_FLOAT16  ? ulna_half_from_float(values[i])
                              : dtype == ULNA_BFLOAT16 ? ulna_bfloat_from_float(values[i])
                                                       : (uint32_t)(int32_t)values[i];
        memcpy(encoded + i * bytes, &bits, bytes);
    }
    return encoded;
}

static int64_t strip_count(const test_bed *bed, const gemm_case *one) {
    return ulna_round_up(ulna_divide_up(one->columns, bed->kernels.lanes),
                         one->kernel->layout.strip_multiple);
}

static void pack_strips(test_bed *bed, const gemm_case *one, ulna_gemm *gemm) {
    const ulna_operand_layout *layout = &one->kernel->layout;
    const int lanes = bed->kernels.lanes;
    const ulna_dtype dtype = layout->sums == ULNA_FLOAT32 ? ULNA_FLOAT32 : layout->weights;
    const int64_t row_bytes = one->depth * ulna_dtype_bits(dtype) / 8;
    const int group_bytes = dtype == ULNA_FLOAT32 ? 4 : layout->kr * ulna_dtype_bits(dtype) / 8;
    const char *rows = encode(bed, one->weights, one->columns * one->depth, dtype);
    char *plain = test_bed_bytes(bed, lanes * row_bytes);
    gemm->strip_stride_bytes = lanes * one->depth * ulna_dtype_bits(layout->weights) / 8;
    char *strips = test_bed_bytes(bed, strip_count(bed, one) * gemm->strip_stride_bytes);
    for (int64_t strip = 0; strip < strip_count(bed, one); strip++) {
        const int64_t first = ulna_min(strip * lanes, one->columns);
        const ulna_weight_rows strip_rows = {rows + first * row_bytes, row_bytes,
                                             (int)ulna_min(lanes, one->columns - first), row_bytes,
                                             0};
        bed->kernels.strips->interleave(&strip_rows, group_bytes, plain);
        if (layout->pack_weights) {
            layout->pack_weights(plain, gemm->segments, gemm->k_groups, strip, strips);
        } else if (one->kernel->runs_along_depth) {
            memcpy(strips + strip * gemm->strip_stride_bytes, rows + first * row_bytes,
                   ulna_min(lanes, one->columns - first) * row_bytes);
        } else {
            memcpy(strips + strip * gemm->strip_stride_bytes, plain, gemm->strip_stride_bytes);
        }
    }
    gemm->weights = strips;
}

// Completes `gemm`, which has its input, weights and segments. Integer sums may wrap.
static void expect_sums(test_bed *bed, const gemm_case *one, ulna_gemm gemm, double tolerance) {
    const ulna_gemm_kernel *kernel = one->kernel;
    const int64_t segment_bytes = gemm.k_groups * kernel->layout.k_group_bytes;
    ptrdiff_t row_offsets[MAX_ROWS];
    for (int64_t row = 0; row < one->rows; row++) {
        row_offsets[row] = row * gemm.segments * segment_bytes;
    }
    gemm.rows = one->rows;
    gemm.columns = one->columns;
    gemm.row_offsets = row_offsets;
    gemm.segment_offsets = (const ptrdiff_t[]){0, segment_bytes};
    gemm.scratch = test_bed_bytes(bed, gemm.segments * gemm.k_groups * kernel->scratch_bytes);
    gemm.store = (ulna_store){
        .kind = ULNA_STORE_SUMS,
        .target = test_bed_bytes(bed, one->rows * one->columns * 4),
        .stride_bytes = one->columns * 4,
        .bias = test_bed_floats(bed, strip_count(bed, one) * bed->kernels.lanes, 0, 0)};
    ulna_gemm_run(kernel, &gemm);
    for (int64_t i = 0; i < one->rows * one->columns; i++) {
        double sum = 0;
        double magnitude = 0;
        for (int64_t k = 0; k < one->depth; k++) {
            const double product = (double)one->input[i / one->columns * one->depth + k] *
                                   one->weights[i % one->columns * one->depth + k];
            sum += product;
            magnitude += fabs(product);
        }
        if (kernel->layout.sums == ULNA_FLOAT32) {
            assert_near(((const float *)gemm.store.target)[i], sum, 0, tolerance * magnitude);
        } else {
            assert_int_equal(((const uint32_t *)gemm.store.target)[i], (uint32_t)(int64_t)sum);
        }
    }
}

// Integers take their whole range, and floats whole numbers from `low` to `high`.
static float *make_operand(test_bed *bed, int64_t count, ulna_dtype dtype, int low, int high) {
    return ulna_dtype_is_float(dtype)
               ? whole_numbers(bed, count, low, high)
               : whole_numbers(bed, count, ulna_dtype_min(dtype) + (dtype == ULNA_INT16),
                               ulna_dtype_max(dtype));
}

static int64_t some_rows(test_bed *bed) {
    return test_random_int(&bed->random, 1, test_random_bits(&bed->random) % 4 ? MAX_ROWS : 2);
}

static void check_gemm(test_bed *bed, const ulna_gemm_kernel *kernel, int64_t rows, int64_t columns,
                       int64_t k_groups, int low, int high) {
    const ulna_operand_layout *layout = &kernel->layout;
    ulna_gemm gemm = {.segments = test_random_int(&bed->random, 1, 2), .k_groups = k_groups};
    gemm_case one = {kernel, rows, columns, .depth = gemm.segments * k_groups * layout->kr};
    one.input = make_operand(bed, one.rows * one.depth, layout->input, low, high);
    one.weights = make_operand(bed, columns * one.depth, layout->weights, low, high);
    for (float *pair = one.weights;
         kernel->needs_small_pairs && pair < one.weights + columns * one.depth; pair += 2) {
        pair[0] = fminf(fmaxf(pair[0] + pair[1], -ULNA_MAX_PAIR), ULNA_MAX_PAIR) - pair[1];
    }
    gemm.input = encode(bed, one.input, one.rows * one.depth, layout->input);
    pack_strips(bed, &one, &gemm);
    expect_sums(bed, &one, gemm, 0);
    test_bed_clear(bed);
}

KERNEL_TEST(every_gemm_sums_full_range_operands_without_saturating) {
    for (int i = 0; i < bed->kernels.gemm_count; i++) {
        const ulna_gemm_kernel *kernel = bed->kernels.gemms[i];
        if (kernel->layout.weights != ULNA_BLOCKS) {
            check_gemm(bed, kernel, some_rows(bed), size, test_random_int(&bed->random, 1, 9), -4,
                       4);
        }
    }
}

// A loop that loads ahead has no spare k-groups here between its last block and the guard page.
KERNEL_TEST(every_shape_of_tile_stays_within_its_operands) {
    for (int i = 0; size <= 3 && i < bed->kernels.gemm_count; i++) {
        const ulna_gemm_kernel *kernel = bed->kernels.gemms[i];
        for (int shape = 0; shape < 6 * 8 && kernel->layout.weights != ULNA_BLOCKS; shape++) {
            check_gemm(bed, kernel, shape / 8 + 1, (shape % 8 + 1) * bed->kernels.lanes, 4 * size,
                       -4, 4);
        }
    }
}

KERNEL_TEST(one_row_by_weights_that_are_read_in_streams) {
    for (int i = 0; size == 1 && i < bed->kernels.gemm_count; i++) {
        const ulna_gemm_kernel *kernel = bed->kernels.gemms[i];
        if (kernel->layout.weights != ULNA_BLOCKS) {
            check_gemm(bed, kernel, 1, 1100 + i * 13, 128 / kernel->layout.kr, -2, 2);
        }
    }
}

// The weights that meet a zero are NaN, to show that they are left out.
KERNEL_TEST(a_sparse_row_skips_the_weights_of_its_zeros) {
    const ulna_sparse_gemv *sparse = bed->kernels.sparse_gemv;
    gemm_case one = {bed->kernels.float_gemm, 1, 5 * size, .depth = 3 * size};
    one.input = whole_numbers(bed, one.depth, 1, 4);
    one.weights = whole_numbers(bed, one.columns * one.depth, -4, 4);
    float *sums = test_bed_floats(bed, one.columns, 0, 0);
    ulna_gemm gemm = {.rows = 1,
                      .columns = one.columns,
                      .input = (const char *)one.input,
                      .row_offsets = &(ptrdiff_t){0},
                      .segment_offsets = &(ptrdiff_t){0},
                      .segments = 1,
                      .k_groups = one.depth,
                      .store = {.kind = ULNA_STORE_SUMS, .target = (char *)sums}};
    pack_strips(bed, &one, &gemm);
    const int64_t bytes = strip_count(bed, &one) * gemm.strip_stride_bytes;
    assert_true(sparse->takes(gemm.weights, bytes));
    assert_false(sparse->run(&gemm));
    for (int64_t i = 0; i < one.columns * one.depth; i++) {
        if (i % 3 != size % 3) {
            one.input[i % one.depth] = i % 2 ? 0.0F : -0.0F;
            one.weights[i] = NAN;
        }
    }
    pack_strips(bed, &one, &gemm);
    assert_false(sparse->takes(gemm.weights, bytes));
    assert_true(sparse->run(&gemm));
    for (int64_t column = 0; column < one.columns; column++) {
        double sum = 0;
        for (int64_t k = size % 3; k < one.depth; k += 3) {
            sum += one.input[k] * one.weights[column * one.depth + k];
        }
        assert_near(sums[column], sum, 0, 0);
    }
}

KERNEL_TEST(rows_of_bytes_are_summed_as_they_are_packed) {
    const int64_t bytes = size == 1 ? (3 << 20) + 1 : size;
    const ulna_weight_rows rows = {test_bed_bytes(bed, 2 * bytes), bytes, 2, bytes, size % 2 << 7};
    int64_t sums[2];
    bed->kernels.strips->sum(&rows, 1, sums);
    for (int64_t i = 0; i < 2 * bytes; i++) {
        sums[i / bytes] -= (int8_t)(rows.data[i] ^ rows.flip);
    }
    assert_int_equal(sums[0], 0);
    assert_int_equal(sums[1], 0);
}

// Float16 holds whole numbers only up to 2,048, and the long sums here reach about 9,000.
KERNEL_TEST(sums_of_16_bit_floats_keep_their_precision_however_long_they_are) {
    for (int i = 0; i < bed->kernels.gemm_count; i++) {
        const ulna_gemm_kernel *kernel = bed->kernels.gemms[i];
        if (kernel->layout.weights == ULNA_FLOAT16 || kernel->layout.weights == ULNA_BFLOAT16) {
            check_gemm(bed, kernel, some_rows(bed), size % 20 + 1,
                       500 / kernel->layout.kr + size % 8, 2, 4);
        }
    }
}

// Fills in one column of a block, and returns its weights' values.
static void make_block_column(test_bed *bed, const ulna_block_layout *layout, char *block, int lane,
                              int64_t count, float *out_weights) {
    const ulna_weight_format *format = layout->format;
    const int lanes = bed->kernels.lanes;
    const float scale = (float)test_random_int(&bed->random, -64, 64) / 32;
    const uint32_t bits =
        layout->has_half_scales ? ulna_half_from_float(scale) : ulna_float_to_bits(scale);
    const int scale_bytes = layout->has_half_scales ? 2 : 4;
    memcpy(block + lane * scale_bytes, &bits, scale_bytes);
    int64_t zero_point = format->codebook ? 0 : 1 << (format->bits - 1);
    if (layout->has_zero_points) {
        zero_point = test_random_int(&bed->random, 0, (1 << format->bits) - 1);
        block[lanes * scale_bytes + lane] = (char)zero_point;
    }
    for (int64_t k = 0; k < count; k++) {
        const char *word =
            block + layout->header_bytes + (k * format->bits / 32 * lanes + lane) * 4;
        const uint32_t code = ulna_weight_code(word, format->bits, k % (32 / format->bits));
        out_weights[k] = scale * (ulna_weight_value(format, code) +
                                  (float)((int64_t)ulna_weight_sign_bit(format) - zero_point));
    }
}

// The codes are the buffer's random bytes.
static void make_blocks(test_bed *bed, gemm_case *one, ulna_gemm *gemm) {
    const ulna_block_layout *layout = gemm->blocks;
    const int lanes = bed->kernels.lanes;
    const int64_t blocks = ulna_divide_up(one->depth, layout->block_size);
    gemm->strip_stride_bytes = blocks * layout->block_bytes;
    char *block = test_bed_bytes(bed, strip_count(bed, one) * gemm->strip_stride_bytes);
    gemm->weights = block;
    one->weights = test_bed_floats(bed, strip_count(bed, one) * lanes * one->depth, 0, 0);
    for (int64_t i = 0; i < strip_count(bed, one) * blocks; i++, block += layout->block_bytes) {
        const int64_t k = i % blocks * layout->block_size;
        for (int lane = 0; lane < lanes; lane++) {
            make_block_column(bed, layout, block, lane,
                              ulna_min(layout->block_size, one->depth - k),
                              one->weights + (i / blocks * lanes + lane) * one->depth + k);
        }
        one->kernel->pack_codes(layout->format,
                                (layout->block_bytes - layout->header_bytes) / lanes / 4,
                                block + layout->header_bytes);
    }
}

// Each 32 inputs reach 127, so that quantizing them to int8 loses nothing.
static void make_block_input(test_bed *bed, gemm_case *one, ulna_gemm *gemm) {
    const ulna_operand_layout *layout = &one->kernel->layout;
    const int64_t count = one->rows * one->depth;
    one->input = whole_numbers(bed, count, -INT8_MAX, INT8_MAX);
    for (int64_t i = 0; i < count; i++) {
        one->input[i] = ldexpf(i % 32 == 5 ? INT8_MAX : one->input[i], (int)(i / 32 % 3));
    }
    const int64_t bytes = count / layout->kr * layout->k_group_bytes;
    char *packed = test_bed_bytes(bed, bytes + bed->kernels.lanes * 4);
    layout->pack_input[ULNA_FLOAT32](&(ulna_rows){
        .rows = 1, .columns = count, .source = (const char *)one->input, .target = packed});
    gemm->input = memcpy(test_bed_bytes(bed, bytes), packed, bytes);
}

static void check_block_gemm(test_bed *bed, const ulna_gemm_kernel *kernel,
                             const ulna_weight_format *format, int64_t columns) {
    const int lanes = bed->kernels.lanes;
    const int kr = kernel->layout.kr;
    ulna_gemm gemm = {.segments = 1, .k_groups = test_random_int(&bed->random, 1, 130 / kr)};
    ulna_block_layout layout = {
        .format = format,
        .depth = gemm.k_groups * kr,
        .block_size = test_random_int(&bed->random, 1, gemm.k_groups) * kr,
        .has_half_scales = test_random_bits(&bed->random) & 1,
        .has_zero_points = !format->codebook && test_random_bits(&bed->random) & 1,
    };
    layout.header_bytes = lanes * ((layout.has_half_scales ? 2 : 4) + layout.has_zero_points);
    layout.block_bytes =
        layout.header_bytes + ulna_divide_up(layout.block_size * format->bits, 32) * lanes * 4;
    gemm.blocks = &layout;
    gemm_case one = {kernel, some_rows(bed), columns, .depth = layout.depth};
    make_blocks(bed, &one, &gemm);
    make_block_input(bed, &one, &gemm);
    expect_sums(bed, &one, gemm, 1e-5);
    test_bed_clear(bed);
}

KERNEL_TEST(every_gemm_on_blocks_takes_each_of_its_weight_formats) {
    for (int i = 0; i < bed->kernels.gemm_count; i++) {
        const ulna_gemm_kernel *kernel = bed->kernels.gemms[i];
        for (int dtype = 0; dtype <= UINT8_MAX; dtype++) {
            const ulna_weight_format *format = ulna_weight_format_of((ulna_dtype)dtype);
            if (format && kernel->block_bits & format->bits &&
                (kernel->layout.input == ULNA_FLOAT32 || format->activations == ULNA_INT8)) {
                check_block_gemm(bed, kernel, format, size);
            }
        }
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
    const ulna_gemm_kernel *kernel = bed->kernels.int16_winograd->gemm;
    const ulna_gemm gemm = {
        .rows = ROWS,
        .columns = size,
        .input = (const char *)zeros,
        .row_offsets = zeros,
        .segment_offsets = zeros,
        .segments = 1,
        .k_groups = 1,
        .weights = test_bed_bytes(bed, padded * 4),
        .strip_stride_bytes = bed->kernels.lanes * 4,
        .store = {.kind = ULNA_STORE_QUANTIZED,
                  .target = test_bed_bytes(bed, ROWS * size),
                  .stride_bytes = size,
                  .bias = bias,
                  .scales = test_bed_floats(bed, padded, 0.5F, 0.5F),
                  .rounding = rounding},
    };
    kernel->run(&gemm);
    for (int64_t i = 0; i < ROWS * size; i++) {
        assert_int_equal((uint8_t)gemm.store.target[i],
                         (uint8_t)ulna_round((float)bias[i % size] * 0.5F, rounding));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_gemm_sums_full_range_operands_without_saturating),
        cmocka_unit_test(every_shape_of_tile_stays_within_its_operands),
        cmocka_unit_test(one_row_by_weights_that_are_read_in_streams),
        cmocka_unit_test(a_sparse_row_skips_the_weights_of_its_zeros),
        cmocka_unit_test(rows_of_bytes_are_summed_as_they_are_packed),
        cmocka_unit_test(sums_of_16_bit_floats_keep_their_precision_however_long_they_are),
        cmocka_unit_test(every_gemm_on_blocks_takes_each_of_its_weight_formats),
        cmocka_unit_test(sums_round_to_even_and_saturate_as_the_scalar_formula_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
