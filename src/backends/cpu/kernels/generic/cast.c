// Conversions between types.
#include "backends/cpu/kernels/generic/reciprocal.h"
#include "backends/cpu/kernels/generic/spans.h"
#include "backends/cpu/kernels/generic/vector64.h"
#include "ops/element.h"

ULNA_INLINE void cast(const ulna_map_settings *settings, ulna_dtype dtype, bool widens,
                      const char *source, char *target, int64_t column, int64_t count) {
    const bool is_integer = dtype != ULNA_FLOAT16 && dtype != ULNA_BFLOAT16;
    if (widens) {
        const vi32 lanes = load_lanes(dtype, source + column * lane_bytes(dtype), count);
        const vf32 real =
            is_integer ? vf32_from_int(lanes - settings->zero_points[0]) * settings->scales[0]
                       : (vf32)lanes;
        vf32_store_some(target + column * 4, real, count);
    } else {
        const vf32 real = vf32_load_some(source + column * 4, count);
        const vector_rounding rounding = vector_rounding_of(settings->rounding);
        store_lanes(dtype, target + column * lane_bytes(dtype),
                    is_integer ? vi32_round(real / settings->output_scale, rounding) : (vi32)real,
                    count);
    }
}

ULNA_INLINE void cast_rows(const ulna_map *map, const ulna_map_settings *original, ulna_dtype dtype,
                           bool widens) {
    const ulna_map_settings settings = *original;
    const int64_t columns = map->columns;
    for (int64_t row = 0; row < map->rows; row++) {
        const char *source = map->operands[0].data + row * map->operands[0].stride_bytes;
        char *target = map->target + row * map->target_stride_bytes;
        int64_t done = lane_bytes(dtype) == 1 && !widens
                           ? quantize_whole_bytes(settings.output_scale, settings.rounding, source,
                                                  columns, target)
                           : 0;
        for (; lane_bytes(dtype) == 1 && widens && !IS_COMPACT && done + 4 * LANES <= columns;
             done += 4 * LANES) {
            ULNA_UNROLL
            for (int i = 0; i < 4; i++) {
                cast(&settings, dtype, true, source, target, done + i * LANES, LANES);
            }
        }
        EACH_VECTOR(columns - done, cast, &settings, dtype, widens,
                    source + done * (widens ? 1 : 4), target + done * (widens ? 4 : 1));
    }
}

#define DEFINE_CAST(name, dtype, widens)                                                           \
    static void name(const ulna_map *map, const ulna_map_settings *settings) {                     \
        cast_rows(map, settings, dtype, widens);                                                   \
    }
DEFINE_CAST(widen_float16, ULNA_FLOAT16, true)
DEFINE_CAST(widen_bfloat16, ULNA_BFLOAT16, true)
DEFINE_CAST(widen_int8, ULNA_INT8, true)
DEFINE_CAST(widen_uint8, ULNA_UINT8, true)
DEFINE_CAST(widen_int16, ULNA_INT16, true)
DEFINE_CAST(widen_uint16, ULNA_UINT16, true)
DEFINE_CAST(widen_int32, ULNA_INT32, true)
DEFINE_CAST(floats_to_float16, ULNA_FLOAT16, false)
DEFINE_CAST(floats_to_bfloat16, ULNA_BFLOAT16, false)
DEFINE_CAST(floats_to_8_bits, ULNA_INT8, false)
DEFINE_CAST(floats_to_16_bits, ULNA_INT16, false)

static void quantize_span(const span *at, const ulna_map_settings *settings) {
    const vf32 min = vf32_splat(settings->min);
    const vf32 max = vf32_splat(settings->max);
    const vf32 for_nan = vf32_splat(settings->alpha);
    const bool rounds = settings->kind == ULNA_UNARY_ROUND;
    EACH_TURN(at, LANES, {
        vf32 level = vf32_round(vf32_load(a) / vf32_load(b)) + vf32_load(c);
        level = vf32_clamp(vf32_select(vf32_is_nan(level), for_nan, level), min, max);
        store_lanes(ULNA_INT8, out,
                    rounds ? vi32_nearest(level) : __builtin_convertvector(level, vi32), LANES);
    })
}

static void quantize_by(const ulna_map *map, const ulna_map_settings *settings) {
    map_spans(map, settings, (span_layout){LANES, 1, {4, 4, 4}}, quantize_span);
}

ULNA_INLINE int dtype_bytes(ulna_dtype dtype) {
    return ulna_dtype_bits(dtype) / 8;
}

// The low halves of LANES elements of 64 bits.
ULNA_INLINE vi32 load_low_halves(const char *source) {
    return vi32_halves(vi64_load(source), vi64_load(source + VECTOR_BYTES), 0);
}

static void resize_span(const span *at, const ulna_map_settings *settings) {
#define WIDEN(dtype) EACH_TURN(at, VECTOR_BYTES, vi32_store(out, load_lanes(dtype, a, LANES)))
#define NARROW(dtype)                                                                              \
    EACH_TURN(at, LANES *lane_bytes(dtype), store_lanes(dtype, out, vi32_load(a), LANES))
    const ulna_dtype from = settings->dtype;
    const int output_bytes = dtype_bytes(settings->output_dtype);
    if (output_bytes == 8) {
        const int32_t extends = from == ULNA_INT32 ? -1 : 0;
        EACH_TURN(at, 2 * VECTOR_BYTES, {
            const vi32 low = vi32_load(a);
            vi64_store_joined(out, low, (low >> 31) & extends);
        })
    } else if (output_bytes == 2) {
        NARROW(ULNA_INT16)
    } else if (output_bytes == 1) {
        NARROW(ULNA_INT8)
    } else if (from == ULNA_INT8) {
        WIDEN(ULNA_INT8)
    } else if (from == ULNA_UINT8 || from == ULNA_BOOL) {
        WIDEN(ULNA_UINT8)
    } else if (from == ULNA_INT16) {
        WIDEN(ULNA_INT16)
    } else if (from == ULNA_UINT16) {
        WIDEN(ULNA_UINT16)
    } else {
        EACH_TURN(at, VECTOR_BYTES, vi32_store(out, load_low_halves(a)))
    }
}

static void resize_integers(const ulna_map *map, const ulna_map_settings *settings) {
    const span_layout layout = {
        LANES, dtype_bytes(settings->output_dtype), {dtype_bytes(settings->dtype)}};
    map_spans(map, settings, layout, resize_span);
}

// A float is zero if all but its sign is.
static void test_span(const span *at, const ulna_map_settings *settings) {
#define TEST(bits) EACH_TURN(at, LANES, store_lanes(ULNA_BOOL, out, ((bits) != 0) & 1, LANES))
    const int bytes = dtype_bytes(settings->dtype);
    const int sign_bit = bytes == 2 ? 15 : 31;
    const int32_t mask = (int32_t) ~((uint32_t)ulna_dtype_is_float(settings->dtype) << sign_bit);
    if (bytes == 1) {
        TEST(vi32_load_u8(a))
    } else if (bytes == 2) {
        TEST(load_lanes(ULNA_UINT16, a, LANES) & mask)
    } else if (bytes == 4) {
        TEST(vi32_load(a) & mask)
    } else {
        TEST(load_low_halves(a) |
             (vi32_halves(vi64_load(a), vi64_load(a + VECTOR_BYTES), 1) & mask))
    }
}

static void to_bools(const ulna_map *map, const ulna_map_settings *settings) {
    map_spans(map, settings, (span_layout){LANES, 1, {dtype_bytes(settings->dtype)}}, test_span);
}

static void truncate_floats(const span *at, const ulna_map_settings *settings) {
    const int64_t max = ulna_dtype_max(settings->output_dtype);
    const vf32 low = vf32_splat((float)ulna_dtype_min(settings->output_dtype));
    // The largest int32 is no float32, so what lies beyond the one below it is set apart.
    const vf32 high = vf32_splat((float)ulna_min(max, INT32_MAX - 127));
    EACH_TURN(at, VECTOR_BYTES, {
        const vf32 x = vf32_load(a);
        const vf32 number = vf32_keep_where(~vf32_is_nan(x), x);
        const vi32 whole = __builtin_convertvector(vf32_clamp(number, low, high), vi32);
        vi32_store(out, whole | ((x > high) & (int32_t)max));
    })
}

// Whether that was done by the quick way, which does not take every value.
ULNA_INLINE bool truncate_quickly(vf64 x, vf64 limit, char *out) {
    if (vi32_any((vi32) ~(vf64_abs(x) < limit))) {
        return false;
    }
#ifdef HAS_INT64_CONVERSIONS
    vi32_store(out, (vi32) __builtin_convertvector(x, vi64));
#else
    vi32_store(out, (vi32)vi64_from_small(vf64_truncate(x)));
#endif
    return true;
}

static __attribute__((noinline)) void saturate_lanes(const char *source, ulna_dtype dtype,
                                                     char *out) {
    for (int i = 0; i < LANES_64; i++) {
        double value;
        memcpy(&value, source + i * sizeof value, sizeof value);
        memcpy(out + i * sizeof value, &(int64_t){ulna_saturate(value, dtype)}, sizeof value);
    }
}

static void truncate_doubles(const span *at, const ulna_map_settings *settings) {
    const ulna_dtype dtype = settings->output_dtype;
    const vf64 low = vf64_splat((double)ulna_dtype_min(dtype));
    const vf64 limit = vf64_splat(fmin((double)ulna_dtype_max(dtype) + 1, SMALL_INTEGER_LIMIT));
    EACH_TURN(at, VECTOR_BYTES, {
        const vf64 x = vf64_load(a);
        if (!truncate_quickly(vf64_select(x < low, low, x), limit, out)) {
            saturate_lanes(a, dtype, out);
        }
    })
}

static void truncate_reals(const ulna_map *map, const ulna_map_settings *settings) {
    const int bytes = dtype_bytes(settings->dtype);
    map_spans(map, settings, (span_layout){VECTOR_BYTES / bytes, bytes, {bytes}},
              bytes == 4 ? truncate_floats : truncate_doubles);
}

static void integers_to_doubles(const span *at, const ulna_map_settings *settings) {
    const bool is_unsigned = settings->dtype == ULNA_UINT64;
    const bool gives_floats = settings->output_dtype == ULNA_FLOAT32;
    EACH_TURN(at, VECTOR_BYTES, {
        const vi64 x = vi64_load(a);
        vf64 real = vf64_from_small(x);
        if (vi32_any((vi32)vi64_large_bits(x, is_unsigned))) {
            for (int i = 0; i < LANES_64; i++) {
                real[i] = is_unsigned    ? (double)(uint64_t)x[i]
                          : gives_floats ? (float)x[i]
                                         : (double)x[i];
            }
        }
        vi32_store(out, (vi32)real);
    })
}

static void to_doubles(const ulna_map *map, const ulna_map_settings *settings) {
    map_spans(map, settings, (span_layout){LANES_64, 8, {8}}, integers_to_doubles);
}

static void narrow_doubles_span(const span *at, const ulna_map_settings *settings) {
    // On the way to 16 bits, what float32 drops leaves an odd last bit.
    const int64_t dropped = ulna_dtype_is_16_bit_float(settings->output_dtype) ? (1 << 29) - 1 : 0;
    EACH_TURN(at, VECTOR_BYTES / 2, {
        const vi64 bits = vi64_load(a);
        const vf64 x = (vf64)((bits | ((bits & dropped) + dropped)) & ~dropped);
        const half_vf32 floats = __builtin_convertvector(x, half_vf32);
        memcpy(out, &floats, sizeof floats);
    })
}

static void narrow_doubles(const ulna_map *map, const ulna_map_settings *settings) {
    map_spans(map, settings, (span_layout){LANES_64, 4, {8}}, narrow_doubles_span);
}

static void widen_floats_span(const span *at, const ulna_map_settings *settings) {
    (void)settings;
    EACH_TURN(at, VECTOR_BYTES, vi32_store(out, (vi32)vf64_load_floats(a)))
}

static void widen_floats(const ulna_map *map, const ulna_map_settings *settings) {
    map_spans(map, settings, (span_layout){LANES_64, 8, {4}}, widen_floats_span);
}

ULNA_FILL(cast) {
    static const ulna_cast_kernels casts = {
        .to_floats = {[ULNA_FLOAT16] = widen_float16,
                      [ULNA_BFLOAT16] = widen_bfloat16,
                      [ULNA_INT8] = widen_int8,
                      [ULNA_UINT8] = widen_uint8,
                      [ULNA_BOOL] = widen_uint8,
                      [ULNA_INT16] = widen_int16,
                      [ULNA_UINT16] = widen_uint16,
                      [ULNA_INT32] = widen_int32,
                      [ULNA_FLOAT64] = narrow_doubles},
        .from_floats = {[ULNA_FLOAT16] = floats_to_float16,
                        [ULNA_BFLOAT16] = floats_to_bfloat16,
                        [ULNA_INT8] = floats_to_8_bits,
                        [ULNA_UINT8] = floats_to_8_bits,
                        [ULNA_INT16] = floats_to_16_bits,
                        [ULNA_UINT16] = floats_to_16_bits,
                        [ULNA_FLOAT64] = widen_floats},
        .integers = resize_integers,
        .to_bools = to_bools,
        .truncate = truncate_reals,
        .to_doubles = to_doubles,
        .quantize_by = quantize_by,
    };
    kernels->cast = &casts;
}
