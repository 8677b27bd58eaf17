// Functions of one and two float64. The rarer ones go lane by lane through the C library.
#include <float.h>

#include "backends/cpu/kernels/generic/spans.h"
#include "backends/cpu/kernels/generic/vector64.h"

ULNA_OUT_OF_LINE vf64 unary_by_lanes(const ulna_map_settings *settings, vf64 x) {
    const ulna_unary_attrs attrs = {settings->kind, settings->alpha, settings->beta};
    double lanes[LANES_64];
    memcpy(lanes, &x, sizeof lanes);
    for (int i = 0; i < LANES_64; i++) {
        lanes[i] = ulna_unary_apply(&attrs, ULNA_TYPE(ULNA_FLOAT64), lanes[i]);
    }
    return vf64_load(lanes);
}

ULNA_OUT_OF_LINE vf64 binary_by_lanes(const ulna_map_settings *settings, vf64 x, vf64 y) {
    static const ulna_quantization ANY = {.count = 1};
    const ulna_type type = {ULNA_FLOAT64, ulna_dtype_is_float(settings->dtype) ? NULL : &ANY};
    double lanes[LANES_64];
    for (int i = 0; i < LANES_64; i++) {
        lanes[i] = ulna_binary_apply(settings->kind, &type, x[i], y[i]);
    }
    return vf64_load(lanes);
}

// `quick` is right but in the lanes that are rare. The others keep it, so that no lane's result
// depends on its neighbours.
#define UNLESS_RARE(is_rare, quick, by_lanes)                                                      \
    (vi32_any((vi32)(is_rare)) ? vf64_select(is_rare, by_lanes, quick) : (quick))

ULNA_OUT_OF_LINE vf64 exponential(vf64 x) {
    return vf64_exp(x);
}

ULNA_INLINE vf64 logarithm(const ulna_map_settings *settings, vf64 x) {
    const vi64 is_normal = (x >= DBL_MIN) & (x <= DBL_MAX);
    const vf64 quick = vf64_log_of_normal(x, 11);
    return UNLESS_RARE(~is_normal, quick, unary_by_lanes(settings, x));
}

// As vf32_sine.
ULNA_INLINE vf64 sine(const ulna_map_settings *settings, vf64 x) {
    const bool is_cosine = settings->kind == ULNA_UNARY_COS;
    const vf64 size = vf64_abs(x);
    const double phase = is_cosine ? 0.5 : 0;
    const vf64 shifted = size * M_1_PI + phase + INTEGER_SHIFTER;
    const vf64 n = shifted - INTEGER_SHIFTER - phase;
    const vf64 rest = size - n * 0x1.921fb544p+1 - n * 0x1.0b4611a6p-33 - n * 0x1.3198a2e037073p-68;
    const vf64 result = rest * vf64_series(-rest * rest, INVERSE_FACTORIALS + 1, 2, 11);
    const vf64 quick = (vf64)((vi64)result ^ (vi64)((vu64)shifted << 63) ^
                              ((vi64)x & (is_cosine ? 0 : INT64_MIN)));
    return UNLESS_RARE(size > 0x1p20, quick, unary_by_lanes(settings, x));
}

// clang-format off
#define EACH_FUNCTION(each) \
    each(ABS, vf64_abs(x)) \
    each(NEG, -x) \
    each(SIGN, vf64_select(vf64_abs(x) > 0, vf64_with_sign(vf64_splat(1), x), x)) \
    each(CEIL, -vf64_floor(-x)) \
    each(FLOOR, vf64_floor(x)) \
    each(ROUND, vf64_round(x)) \
    each(SQUARE, x * x) \
    each(SQRT, vf64_sqrt(x)) \
    each(RSQRT, 1 / vf64_sqrt(x)) \
    each(RECIPROCAL, 1 / x) \
    each(EXP, exponential(x)) \
    each(LOG, logarithm(settings, x)) \
    each(TANH, vf64_tanh(x)) \
    each(LINEAR, alpha * x + beta) \
    each(CLAMP, vf64_clamp(x, alpha, beta)) \
    each(LEAKY_RELU, vf64_select(x < 0, alpha * x, x)) \
    each(SIGMOID, 1 / (1 + exponential(-x))) \
    each(SWISH, x / (1 + exponential(-alpha * x)))
// clang-format on

static void unary_span(const span *at, const ulna_map_settings *settings) {
#define MAP_ONE(formula)                                                                           \
    EACH_TURN(at, VECTOR_BYTES, {                                                                  \
        const vf64 x = vf64_load(a);                                                               \
        vi32_store(out, (vi32)(formula));                                                          \
    })                                                                                             \
    break;
#define FUNCTION_CASE(kind, formula)                                                               \
    case ULNA_UNARY_##kind:                                                                        \
        MAP_ONE(formula)
    const vf64 alpha = vf64_splat(settings->alpha);
    const vf64 beta = vf64_splat(settings->beta);
    switch (settings->kind) {
        EACH_FUNCTION(FUNCTION_CASE)
    case ULNA_UNARY_SIN:
    case ULNA_UNARY_COS:
        MAP_ONE(sine(settings, x))
    default:
        MAP_ONE(unary_by_lanes(settings, x))
    }
}

static void map_unary(const ulna_map *map, const ulna_map_settings *settings) {
    map_spans(map, settings, (span_layout){LANES_64, 8, {8}}, unary_span);
}

// For operands and a result of float32. Zeros, infinities and NaN go the slow way, but for the
// positive powers of zero that follow a ReLU.
ULNA_INLINE vf64 power_of_floats(const ulna_map_settings *settings, vf64 x, vf64 y) {
    const vf64 size = vf64_abs(x);
    const vi64 is_plain = ((size > 0) | (y > 0)) & (size < INFINITY) & (vf64_abs(y) < 0x1p50);
    const vf64 power = vf64_keep_where(size > 0, vf64_rough_exp(y * vf64_log_of_normal(size, 6)));
    const vf64 shifted = y + INTEGER_SHIFTER;
    const vi64 is_whole = shifted - INTEGER_SHIFTER == y;
    const vi64 sign = (vi64)x & (vi64)((vu64)shifted << 63) & is_whole;
    const vf64 quick = (vf64)((vi64)power | sign | ((x < 0) & ~is_whole)); // Ones are a NaN.
    return UNLESS_RARE(~is_plain, quick, binary_by_lanes(settings, x, y));
}

// For operands of float32. While the quotient is small, its product with the divisor is exact.
ULNA_INLINE vf64 remainder_of_floats(const ulna_map_settings *settings, vf64 x, vf64 y) {
    const vf64 size = vf64_abs(y);
    const vf64 quotient = vf64_abs(x) / size;
    if (vi32_any((vi32) ~((quotient < 0x1p28) & (size < INFINITY)))) {
        return binary_by_lanes(settings, x, y);
    }
    const vf64 rest = vf64_abs(x) - vf64_floor(quotient) * size;
    if (settings->kind == ULNA_BINARY_TRUNC_MOD) {
        return vf64_with_sign(rest, x);
    }
    return vf64_with_sign(vf64_select((rest != 0) & ((x < 0) ^ (y < 0)), size - rest, rest), y);
}

// clang-format off
#define EACH_ARITHMETIC(each) \
    each(ADD, x + y) \
    each(SUB, x - y) \
    each(MUL, x * y) \
    each(DIV, x / y) \
    each(FLOOR_DIV, vf64_floor(x / y)) \
    each(SQUARED_DIFFERENCE, (x - y) * (x - y)) \
    each(MIN, vf64_min_or_nan(x, y)) \
    each(MAX, vf64_max_or_nan(x, y)) \
    each(PRELU, vf64_select(x < 0, x * y, x))
#define EACH_COMPARISON(each) \
    each(EQUAL, ==) each(NOT_EQUAL, !=) each(LESS, <) each(LESS_EQUAL, <=) each(GREATER, >) \
    each(GREATER_EQUAL, >=)
// clang-format on

static void binary_span(const span *at, const ulna_map_settings *settings) {
#define MAP_TWO(formula)                                                                           \
    EACH_TURN(at, VECTOR_BYTES, {                                                                  \
        const vf64 x = vf64_load(a);                                                               \
        const vf64 y = vf64_load(b);                                                               \
        vi32_store(out, (vi32)(formula));                                                          \
    })
#define ARITHMETIC_CASE(kind, formula)                                                             \
    case ULNA_BINARY_##kind:                                                                       \
        MAP_TWO(formula) return;
#define COMPARISON_CASE(kind, relation)                                                            \
    case ULNA_BINARY_##kind:                                                                       \
        EACH_TURN(at, LANES, {                                                                     \
            const vi64 first = vf64_load(a) relation vf64_load(b);                                 \
            const vi64 second = vf64_load(a + VECTOR_BYTES) relation vf64_load(b + VECTOR_BYTES);  \
            store_lanes(ULNA_BOOL, out, vi32_halves(first, second, false) & 1, LANES);             \
        })                                                                                         \
        return;
    switch (settings->kind) {
        EACH_ARITHMETIC(ARITHMETIC_CASE)
        EACH_COMPARISON(COMPARISON_CASE)
    default:
        break;
    }
    if (settings->dtype != ULNA_FLOAT32) {
        MAP_TWO(binary_by_lanes(settings, x, y))
    } else if (settings->kind == ULNA_BINARY_POW) {
        MAP_TWO(power_of_floats(settings, x, y))
    } else {
        MAP_TWO(remainder_of_floats(settings, x, y))
    }
}

static void map_binary(const ulna_map *map, const ulna_map_settings *settings) {
    const bool compares = settings->kind >= ULNA_BINARY_EQUAL;
    map_spans(map, settings, (span_layout){compares ? LANES : LANES_64, compares ? 1 : 8, {8, 8}},
              binary_span);
}

ULNA_INLINE vf64 fold_pair(int kind, vf64 a, vf64 b) {
    return kind == ULNA_BINARY_ADD   ? a + b
           : kind == ULNA_BINARY_MAX ? vf64_max_or_nan(a, b)
                                     : vf64_min_or_nan(a, b);
}

// The last vector overlaps the one before, which only a sum must allow for.
static void fold_rows(const ulna_map *map, const ulna_map_settings *settings) {
    const int kind = settings->kind;
    const int64_t bytes = map->columns * 8;
    const int64_t whole_bytes = (bytes - 1) & -VECTOR_BYTES;
    const vi64 is_new = (vi64)((vu64)LANE_NUMBERS >> 33) * 8 >= whole_bytes + VECTOR_BYTES - bytes;
    for (int64_t row = 0; row < map->rows; row++) {
        const char *values = map->operands[0].data + row * map->operands[0].stride_bytes;
        const vf64 last = vf64_load(values + bytes - VECTOR_BYTES);
        vf64 total = kind == ULNA_BINARY_ADD ? vf64_select(is_new, last, vf64_splat(-0.0)) : last;
        int64_t at = 0;
        for (; at + 2 * VECTOR_BYTES <= whole_bytes; at += 2 * VECTOR_BYTES) {
            total = fold_pair(
                kind, total,
                fold_pair(kind, vf64_load(values + at), vf64_load(values + at + VECTOR_BYTES)));
        }
        if (at < whole_bytes) {
            total = fold_pair(kind, total, vf64_load(values + at));
        }
        vi32 lanes = (vi32)total;
#define FOLD_LANES(a, b) (vi32) fold_pair(kind, (vf64)(a), (vf64)(b))
        COMBINE_AT(lanes, FOLD_LANES, 8)
        COMBINE_AT(lanes, FOLD_LANES, 4)
        COMBINE_AT(lanes, FOLD_LANES, 2)
        memcpy(map->target + row * map->target_stride_bytes, &lanes, 8);
    }
}

ULNA_FILL(doubles) {
    static const ulna_double_kernels doubles = {map_unary, map_binary, fold_rows};
    kernels->doubles = &doubles;
}
