// Functions of one float32, and tables of one byte.
#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/vector_trigonometry.h"
#include "backends/cpu/kernels/map.h"

// clang-format off
#define EACH_FUNCTION(each) \
    each(ABS, vf32_abs(x)) \
    each(NEG, -x) \
    each(SIGN, vf32_select(vf32_abs(x) > 0, vf32_with_sign(vf32_splat(1), x), x)) \
    each(CEIL, -vf32_floor(-x)) \
    each(FLOOR, vf32_floor(x)) \
    each(ROUND, vf32_round(x)) \
    each(SQUARE, x * x) \
    each(SQRT, vf32_sqrt(x)) \
    each(RSQRT, vf32_rsqrt(x)) \
    each(RECIPROCAL, 1 / x) \
    each(EXP, vf32_exp(x)) \
    each(LOG, vf32_log(x)) \
    each(ERF, vf32_erf(x)) \
    each(SIN, vf32_sine(x, false)) \
    each(COS, vf32_sine(x, true)) \
    each(TAN, vf32_tan(x)) \
    each(ASIN, vf32_arcsine(x, false)) \
    each(ACOS, vf32_arcsine(x, true)) \
    each(ATAN, vf32_atan2(x, vf32_splat(1))) \
    each(SINH, vf32_sinh(x)) \
    each(COSH, vf32_cosh(x)) \
    each(TANH, vf32_tanh(x)) \
    each(ASINH, vf32_asinh(x)) \
    each(ACOSH, vf32_acosh(x)) \
    each(ATANH, vf32_atanh(x)) \
    each(LINEAR, vf32_fma(x, a, b)) \
    each(CLAMP, vf32_clamp(x, a, b)) \
    each(LEAKY_RELU, vf32_select(x < 0, a * x, x)) \
    each(ELU, vf32_select(x < 0, a * vf32_expm1_of_negative(x), x)) \
    each(SIGMOID, vf32_sigmoid(x)) \
    each(SCALED_TANH, a * vf32_tanh(b * x)) \
    each(SOFTPLUS, vf32_softplus(x)) \
    each(HARD_SIGMOID, vf32_limit(vf32_fma(x, a, b), 0, 1)) \
    each(HARD_SWISH, x * vf32_limit(POLYNOMIAL(x, 0.5F, 1.0F / 6), 0, 1)) \
    each(SWISH, vf32_swish(x, a)) \
    each(GELU, vf32_gelu(x)) \
    each(GELU_TANH, vf32_gelu_tanh(x))
// clang-format on

#define DEFINE_FUNCTION(kind, formula)                                                             \
    ULNA_INLINE void apply_##kind(const char *source, char *target, vf32 a, vf32 b,                \
                                  int64_t column, int64_t count) {                                 \
        (void)a, (void)b;                                                                          \
        const vf32 x = vf32_load_some(source + column * 4, count);                                 \
        vf32_store_some(target + column * 4, formula, count);                                      \
    }                                                                                              \
    static void map_##kind(const ulna_map *map, const ulna_map_settings *settings) {               \
        const vf32 a = vf32_splat(settings->alpha);                                                \
        const vf32 b = vf32_splat(settings->beta);                                                 \
        const int64_t columns = map->columns;                                                      \
        for (int64_t row = 0; row < map->rows; row++) {                                            \
            const char *source = map->operands[0].data + row * map->operands[0].stride_bytes;      \
            char *target = map->target + row * map->target_stride_bytes;                           \
            EACH_VECTOR(columns, apply_##kind, source, target, a, b);                              \
        }                                                                                          \
    }
EACH_FUNCTION(DEFINE_FUNCTION)
DEFINE_FUNCTION(WHOLE_POWER, vf32_whole_power(x, (int)a[0]))

enum {
    LOOKED_UP = 4 // Vectors at a time, which share the loads of the table.
};

#ifdef ULNA_HAS_BYTE_TABLE
ULNA_INLINE void look_up_group(const ulna_byte_table *table, int count, vi8 *vectors) {
    ULNA_UNROLL
    for (int i = 0; i < count; i++) {
        vectors[i] = vi8_look_up(table->entries, vectors[i]);
    }
}
#elif defined(ULNA_HAS_BYTE_SHUFFLE)
// A shuffle gives 0 for a negative index. So as the index falls by 16 at each turn, the XORs stop
// at its own run, where the differences add up to the entry.
ULNA_INLINE void look_up_group(const ulna_byte_table *table, int count, vi8 *vectors) {
    vi8 indexes[LOOKED_UP];
    vi8 low[LOOKED_UP] = {0};
    vi8 high[LOOKED_UP] = {0};
    ULNA_UNROLL
    for (int i = 0; i < count; i++) {
        indexes[i] = vectors[i] & 127;
    }
#pragma GCC unroll 1
    for (int run = 0; run < 128; run += 16) {
        ULNA_UNROLL
        for (int i = 0; i < count; i++) {
            low[i] ^= vi8_shuffle(table->differences + run, indexes[i]);
            high[i] ^= vi8_shuffle(table->differences + 128 + run, indexes[i]);
            indexes[i] -= 16;
        }
    }
    ULNA_UNROLL
    for (int i = 0; i < count; i++) {
        vectors[i] = low[i] ^ ((low[i] ^ high[i]) & (vectors[i] < 0));
    }
}
#endif

#if defined(ULNA_HAS_BYTE_TABLE) || defined(ULNA_HAS_BYTE_SHUFFLE)
ULNA_INLINE void look_up_at(const ulna_byte_table *table, int count, const uint8_t *source,
                            uint8_t *target) {
    vi8 vectors[LOOKED_UP];
    ULNA_UNROLL
    for (int i = 0; i < count; i++) {
        vectors[i] = (vi8)vi32_load(source + i * VECTOR_BYTES);
    }
    look_up_group(table, count, vectors);
    ULNA_UNROLL
    for (int i = 0; i < count; i++) {
        vi32_store(target + i * VECTOR_BYTES, (vi32)vectors[i]);
    }
}

// Returns how many it did. A ragged end overlaps the vector before, so it is read before that is
// written.
ULNA_INLINE int64_t look_up_vectors(const ulna_byte_table *restrict table, const uint8_t *source,
                                    int64_t count, uint8_t *target) {
    if (count < VECTOR_BYTES) {
        return 0;
    }
    const vi32 last = vi32_load(source + count - VECTOR_BYTES);
    int64_t i = 0;
    for (; i + LOOKED_UP * VECTOR_BYTES <= count; i += LOOKED_UP * VECTOR_BYTES) {
        look_up_at(table, LOOKED_UP, source + i, target + i);
    }
    for (; i < count; i += VECTOR_BYTES) {
        const bool is_last = i + VECTOR_BYTES > count;
        look_up_at(table, 1, is_last ? (const uint8_t *)&last : source + i,
                   target + (is_last ? count - VECTOR_BYTES : i));
    }
    return count;
}
#endif

static void look_up(const ulna_map *map, const ulna_map_settings *settings) {
    const ulna_byte_table *table = settings->table;
    const int64_t columns = map->columns;
    for (int64_t row = 0; row < map->rows; row++) {
        const uint8_t *source =
            (const uint8_t *)map->operands[0].data + row * map->operands[0].stride_bytes;
        uint8_t *target = (uint8_t *)map->target + row * map->target_stride_bytes;
        int64_t i = 0;
#if defined(ULNA_HAS_BYTE_TABLE) || defined(ULNA_HAS_BYTE_SHUFFLE)
        i = look_up_vectors(table, source, columns, target);
#endif
#pragma GCC unroll 4
        for (; i < columns; i++) {
            target[i] = table->entries[source[i]];
        }
    }
}

ULNA_FILL(unary) {
#define LIST_FUNCTION(kind, formula) [ULNA_UNARY_##kind] = map_##kind,
    static const ulna_unary_kernels unary = {{EACH_FUNCTION(LIST_FUNCTION)}, map_WHOLE_POWER};
    kernels->unary = &unary;
    kernels->look_up = look_up;
}
