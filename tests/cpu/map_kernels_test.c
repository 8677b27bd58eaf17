// The elementwise microkernels, against the C library and plain arithmetic.
#include "cpu/kernels.h"

#include <float.h>

#include "backends/cpu/kernels/map.h"
#include "base/half.h"

static const double ULPS = 5 * FLT_EPSILON;

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double elu(double x) {
    return x < 0 ? expm1(x) : x;
}

static double softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

static double swish(double x) {
    return x * sigmoid(x);
}

static double gelu(double x) {
    return x / 2 * erfc(-x / sqrt(2));
}

static double gelu_tanh(double x) {
    return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static double hard_swish(double x) {
    return x * fmin(fmax(x + 3, 0), 6) / 6;
}

// `floor` is the absolute error allowed, for results that underflow and for gated activations.
static const struct {
    ulna_unary_kind kind;
    double (*function)(double);
    double floor;
} FUNCTIONS[] = {
    {ULNA_UNARY_ABS, fabs, 0},
    {ULNA_UNARY_CEIL, ceil, 0},
    {ULNA_UNARY_FLOOR, floor, 0},
    {ULNA_UNARY_ROUND, rint, 0},
    {ULNA_UNARY_SQRT, sqrt, 0},
    {ULNA_UNARY_EXP, exp, 0x1p-149},
    {ULNA_UNARY_LOG, log, 0},
    {ULNA_UNARY_ERF, erf, 0x1p-149},
    {ULNA_UNARY_SIN, sin, 0},
    {ULNA_UNARY_COS, cos, 0},
    {ULNA_UNARY_TAN, tan, 0},
    {ULNA_UNARY_ASIN, asin, 0},
    {ULNA_UNARY_ACOS, acos, 0},
    {ULNA_UNARY_ATAN, atan, 0},
    {ULNA_UNARY_SINH, sinh, 0x1p-149},
    {ULNA_UNARY_COSH, cosh, 0},
    {ULNA_UNARY_TANH, tanh, 0},
    {ULNA_UNARY_ASINH, asinh, 0x1p-149},
    {ULNA_UNARY_ACOSH, acosh, 0},
    {ULNA_UNARY_ATANH, atanh, 0x1p-149},
    {ULNA_UNARY_SIGMOID, sigmoid, FLT_MIN},
    {ULNA_UNARY_ELU, elu, 0},
    {ULNA_UNARY_SOFTPLUS, softplus, FLT_MIN},
    {ULNA_UNARY_SWISH, swish, 2e-7},
    {ULNA_UNARY_GELU, gelu, 1e-6},
    {ULNA_UNARY_GELU_TANH, gelu_tanh, 2e-7},
    {ULNA_UNARY_HARD_SWISH, hard_swish, 2e-7},
};

static void check_functions(test_bed *bed, const float *x, int64_t count) {
    float *y = test_bed_floats(bed, count, 0, 1);
    for (size_t f = 0; f < ULNA_COUNT_OF(FUNCTIONS); f++) {
        ulna_map_run(bed->kernels.unary->floats[FUNCTIONS[f].kind],
                     &(ulna_map_settings){.alpha = 1}, x, count, y);
        for (int64_t i = 0; i < count; i++) {
            assert_near(y[i], (float)FUNCTIONS[f].function(x[i]), ULPS, FUNCTIONS[f].floor);
        }
    }
}

KERNEL_TEST(functions_are_within_five_units_in_the_last_place) {
    check_functions(bed, test_bed_floats(bed, size, -1, 1), size);
    check_functions(bed, test_bed_floats(bed, size, -12, 12), size);
    check_functions(bed, test_bed_floats(bed, size, -110, 110), size);
    check_functions(bed, test_bed_floats(bed, size, -8e3F, 8e3F), size);
    check_functions(bed, test_bed_floats(bed, size, -1e6F, 1e6F), size);
    check_functions(bed, test_bed_bytes(bed, size * 4), size);
}

KERNEL_TEST(functions_keep_their_limits_and_nan) {
    static const float EDGES[] = {0,    -0.0F, INFINITY, -INFINITY, NAN,   FLT_MAX, -FLT_MAX,
                                  0.5F, 2.5F,  -1.5F,    1e-40F,    88.7F, 0x1p23F};
    float *x = test_bed_floats(bed, size, 0, 1);
    for (int64_t i = 0; i < size; i++) {
        x[i] = EDGES[i % ULNA_COUNT_OF(EDGES)];
    }
    check_functions(bed, x, size);
}

KERNEL_TEST(a_table_maps_every_byte_in_place) {
    ulna_byte_table *table = test_bed_bytes(bed, sizeof *table);
    ulna_byte_table_finish(table);
    uint8_t *bytes = test_bed_bytes(bed, size);
    const uint8_t *before = memcpy(test_bed_bytes(bed, size), bytes, size);
    ulna_map_run(bed->kernels.look_up, &(ulna_map_settings){.table = table}, bytes, size, bytes);
    for (int64_t i = 0; i < size; i++) {
        assert_int_equal(bytes[i], table->entries[before[i]]);
    }
}

KERNEL_TEST(a_uniform_operand_serves_its_row_and_the_result_is_clamped) {
    const float *a = test_bed_floats(bed, 2, -2, 2);
    const float *b = test_bed_floats(bed, 2 * size, -2, 2);
    float *y = test_bed_floats(bed, 2 * size, 0, 1);
    const ulna_map map = {2,
                          size,
                          (char *)y,
                          size * 4,
                          {{(const char *)a, 4, true}, {(const char *)b, size * 4, false}}};
    bed->kernels.binary->floats[ULNA_BINARY_SUB](&map, &(ulna_map_settings){.min = -1, .max = 2});
    for (int64_t i = 0; i < 2 * size; i++) {
        assert_near(y[i], fminf(fmaxf(a[i / size] - b[i], -1), 2), 0, 0);
    }
}

KERNEL_TEST(a_comparison_gives_bools_that_choose_between_floats) {
    const float *a = test_bed_floats(bed, size, -1, 1);
    const float *b = test_bed_floats(bed, size, -1, 1);
    char *less = test_bed_bytes(bed, size);
    float *y = test_bed_floats(bed, size, 0, 1);
    const ulna_map_operand first = {.data = (const char *)a};
    const ulna_map_operand second = {.data = (const char *)b};
    const ulna_map_settings none = {0};
    bed->kernels.binary->floats[ULNA_BINARY_LESS](&(ulna_map){1, size, less, 0, {first, second}},
                                                  &none);
    bed->kernels.integers->select(
        &(ulna_map){1, size, (char *)y, 0, {{.data = less}, first, second}},
        &(ulna_map_settings){.dtype = ULNA_FLOAT32});
    for (int64_t i = 0; i < size; i++) {
        assert_int_equal(less[i], a[i] < b[i]);
        assert_near(y[i], fminf(a[i], b[i]), 0, 0);
    }
}

KERNEL_TEST(quantized_sums_and_products_follow_the_stated_formulas) {
    const int8_t *a = test_bed_bytes(bed, size);
    const int8_t *b = test_bed_bytes(bed, size);
    int8_t *y = test_bed_bytes(bed, size);
    const ulna_map map = {
        1, size, (char *)y, 0, {{.data = (const char *)a}, {.data = (const char *)b}}};
    const ulna_map_settings settings = {
        .scales = {0.0125F, 0.75F}, .zero_points = {-5, 9}, .rounding = {3, -100, 90}};
    bed->kernels.binary->quantized[1][ULNA_BINARY_ADD](&map, &settings);
    for (int64_t i = 0; i < size; i++) {
        const float units = (float)(a[i] + 5) * 0.0125F + (float)(b[i] - 9) * 0.75F;
        assert_int_equal(y[i], ulna_round(units, settings.rounding));
    }
    ulna_map_kernel *multiply = bed->kernels.binary->quantized[1][ULNA_BINARY_MUL];
    if (!multiply) { // Kernels that are compiled for size multiply in float32.
#ifndef __OPTIMIZE_SIZE__
        assert_string_equal(bed->kernels.isa, "portable");
#endif
        return;
    }
    multiply(&map, &settings);
    for (int64_t i = 0; i < size; i++) {
        const float units = (float)((a[i] + 5) * (b[i] - 9)) * 0.0125F;
        assert_int_equal(y[i], ulna_round(units, settings.rounding));
    }
}

// The first three scales have quotients so near a tie that a product with a reciprocal misses them.
KERNEL_TEST(bytes_are_the_rounded_quotient_beside_every_tie) {
    static const float SCALES[] = {0x1.07fffep-7F, 0x1.19fffep-7F, 0x1.3ffffep-7F,
                                   0x1.08004p-7F,  0.0173F,        0.75F};
    static const float EXTREMES[] = {NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX};
    enum {
        AROUND = 5,
        COUNT = 256 * AROUND
    };
    const float scale = SCALES[size % ULNA_COUNT_OF(SCALES)];
    const ulna_map_settings settings = {.output_scale = scale, .rounding = {-128, -128, 127}};
    float *x = test_bed_floats(bed, COUNT, 0, 1);
    int8_t *y = test_bed_bytes(bed, COUNT);
    for (int level = 0; level < 255; level++) {
        float value = nextafterf(nextafterf(((float)level + 0.5F) * scale, 0), 0);
        for (int i = 0; i < AROUND; i++) {
            x[level * AROUND + i] = value;
            value = nextafterf(value, INFINITY);
        }
    }
    memcpy(x + COUNT - AROUND, EXTREMES, sizeof EXTREMES);
    ulna_map_run(bed->kernels.cast->from_floats[ULNA_INT8], &settings, x, COUNT, y);
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal(y[i], ulna_quantize(x[i], scale, settings.rounding));
    }
}

KERNEL_TEST(casts_round_to_nearest_even_and_back_exactly) {
    const ulna_cast_kernels *casts = bed->kernels.cast;
    const ulna_map_settings settings = {.scales = {0.01F},
                                        .zero_points = {7},
                                        .output_scale = 0.01F,
                                        .rounding = {7, INT16_MIN, INT16_MAX}};
    const float *x = test_bed_floats(bed, size, -400, 400);
    uint16_t *stored = test_bed_bytes(bed, size * 2);
    float *wide = test_bed_floats(bed, size, 0, 1);
    static const ulna_dtype DTYPES[] = {ULNA_FLOAT16, ULNA_BFLOAT16, ULNA_INT16};
    for (size_t type = 0; type < ULNA_COUNT_OF(DTYPES); type++) {
        ulna_map_run(casts->from_floats[DTYPES[type]], &settings, x, size, stored);
        ulna_map_run(casts->to_floats[DTYPES[type]], &settings, stored, size, wide);
        for (int64_t i = 0; i < size; i++) {
            const float expected[] = {
                ulna_float_from_half(ulna_half_from_float(x[i])),
                ulna_float_from_bfloat(ulna_bfloat_from_float(x[i])),
                ulna_dequantize(ulna_quantize(x[i], 0.01F, settings.rounding), 0.01F, 7)};
            assert_near(wide[i], expected[type], 0, 0);
        }
    }
}

#ifdef TEST_EMULATES
// Otherwise the emulated tests would pass without running any emulated kernel.
TEST(emulation_offers_avx512_wherever_there_is_avx2) {
    ulna_kernels kernels;
    assert_ok(ulna_kernels_select(NULL, &kernels, &error));
    assert_string_equal(kernels.isa, __builtin_cpu_supports("avx2") ? "avx512" : "portable");
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
#ifdef TEST_EMULATES
        cmocka_unit_test(emulation_offers_avx512_wherever_there_is_avx2),
#endif
        cmocka_unit_test(functions_are_within_five_units_in_the_last_place),
        cmocka_unit_test(functions_keep_their_limits_and_nan),
        cmocka_unit_test(a_table_maps_every_byte_in_place),
        cmocka_unit_test(a_uniform_operand_serves_its_row_and_the_result_is_clamped),
        cmocka_unit_test(a_comparison_gives_bools_that_choose_between_floats),
        cmocka_unit_test(quantized_sums_and_products_follow_the_stated_formulas),
        cmocka_unit_test(bytes_are_the_rounded_quotient_beside_every_tie),
        cmocka_unit_test(casts_round_to_nearest_even_and_back_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
