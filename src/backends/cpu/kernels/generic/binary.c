// Arithmetic and comparisons on two operands of float32 or quantized integers.
#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/vector_trigonometry.h"
#include "backends/cpu/kernels/map.h"

// Reads along a row. A uniform operand is a vector of copies, and a stride of 0.
typedef struct cursor {
    const char *next;
    ptrdiff_t stride_bytes;
} cursor;

ULNA_INLINE cursor open_row(const ulna_map_operand *operand, ulna_dtype dtype, int64_t row,
                            vi32 *out_copies) {
    const char *data = operand->data + row * operand->stride_bytes;
    if (!operand->is_uniform) {
        return (cursor){data, LANES * lane_bytes(dtype)};
    }
    *out_copies = vi32_repeat(data, lane_bytes(dtype));
    return (cursor){(const char *)out_copies, 0};
}

ULNA_INLINE vi32 read_lanes(cursor *reader, ulna_dtype dtype, int64_t count) {
    const vi32 lanes = load_lanes(dtype, reader->next, count);
    reader->next += count == LANES ? reader->stride_bytes : 0;
    return lanes;
}

ULNA_INLINE vf32 calculate(ulna_binary_kind kind, vf32 a, vf32 b) {
    switch (kind) {
    case ULNA_BINARY_ADD:
        return a + b;
    case ULNA_BINARY_SUB:
        return a - b;
    case ULNA_BINARY_MUL:
        return a * b;
    case ULNA_BINARY_DIV:
        return a / b;
    case ULNA_BINARY_FLOOR_DIV:
        return vf32_floor(a / b);
    case ULNA_BINARY_ATAN2:
        return vf32_atan2(a, b);
    case ULNA_BINARY_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    case ULNA_BINARY_MIN:
        return vf32_select(vf32_is_nan(a), a, vf32_min(a, b));
    case ULNA_BINARY_MAX:
        return vf32_select(vf32_is_nan(a), a, vf32_max(a, b));
    default:
        return vf32_select(a < 0, a * b, a);
    }
}

ULNA_INLINE vi32 compare(ulna_binary_kind kind, vf32 a, vf32 b) {
    switch (kind) {
    case ULNA_BINARY_EQUAL:
        return a == b;
    case ULNA_BINARY_NOT_EQUAL:
        return a != b;
    case ULNA_BINARY_LESS:
        return a < b;
    case ULNA_BINARY_LESS_EQUAL:
        return a <= b;
    case ULNA_BINARY_GREATER:
        return a > b;
    default:
        return a >= b;
    }
}

ULNA_INLINE vf32 quantized_units(const ulna_map_settings *settings, ulna_binary_kind kind, vi32 a,
                                 vi32 b) {
    const vf32 first = vf32_from_int(a - settings->zero_points[0]);
    const vf32 second = vf32_from_int(b - settings->zero_points[1]);
    if (kind == ULNA_BINARY_MUL) {
        return first * second * settings->scales[0];
    }
    const vf32 result = calculate(kind, first * settings->scales[0], second * settings->scales[1]);
    return kind == ULNA_BINARY_ADD ? result : result / settings->output_scale;
}

ULNA_INLINE void combine(const ulna_map_settings *settings, ulna_binary_kind kind, ulna_dtype dtype,
                         cursor *first, cursor *second, char *target, int64_t column,
                         int64_t count) {
    const vi32 a = read_lanes(first, dtype, count);
    const vi32 b = read_lanes(second, dtype, count);
    if (dtype != ULNA_FLOAT32) {
        const vf32 units = quantized_units(settings, kind, a, b);
        store_lanes(dtype, target + column * lane_bytes(dtype),
                    vi32_round(units, vector_rounding_of(settings->rounding)), count);
    } else if (kind >= ULNA_BINARY_EQUAL) {
        store_lanes(ULNA_BOOL, target + column, compare(kind, (vf32)a, (vf32)b) & 1, count);
    } else {
        const vf32 result = calculate(kind, (vf32)a, (vf32)b);
        vf32_store_some(target + column * 4, vf32_limit(result, settings->min, settings->max),
                        count);
    }
}

// Rounds four vectors at once, which is quicker. Returns how many columns it did.
ULNA_INLINE int64_t combine_whole_bytes(const ulna_map_settings *settings, ulna_binary_kind kind,
                                        ulna_dtype dtype, cursor *first, cursor *second,
                                        char *target, int64_t columns) {
    int64_t column = 0;
    for (; column + 4 * LANES <= columns; column += 4 * LANES) {
        vf32 units[4];
        ULNA_UNROLL
        for (int i = 0; i < 4; i++) {
            units[i] =
                quantized_units(settings, kind, load_lanes(dtype, first->next + i * LANES, LANES),
                                load_lanes(dtype, second->next + i * LANES, LANES));
        }
        vi32_store(target + column, vi32_round_to_bytes(units, settings->rounding));
        first->next += 4 * first->stride_bytes;
        second->next += 4 * second->stride_bytes;
    }
    return column;
}

// The usual case, whose rows may be as short as a convolution's channels. `uniform` is the operand
// that is so, or -1. The last vector may overlap the one before, so it is read first. Only with
// masks may a row be less than a vector.
ULNA_INLINE void combine_floats(const ulna_map *original, ulna_binary_kind kind, int uniform) {
    ulna_map map = *original;
    const int64_t last = map.columns * 4 - VECTOR_BYTES;
    for (; map.rows > 0; map.rows--) {
        const vf32 copies = (vf32)vi32_repeat(map.operands[uniform == 1].data, 4);
#define OPERAND(i, at) (uniform == (i) ? copies : vf32_load(map.operands[i].data + (at)))
#define PART(i) (uniform == (i) ? copies : vf32_load_some(map.operands[i].data, map.columns))
        if (MASKS && last < 0) {
            vf32_store_some(map.target, calculate(kind, PART(0), PART(1)), map.columns);
        } else {
            const vf32 end = calculate(kind, OPERAND(0, last), OPERAND(1, last));
#pragma GCC unroll 2
            for (int64_t at = 0; at < last; at += VECTOR_BYTES) {
                vf32_store(map.target + at, calculate(kind, OPERAND(0, at), OPERAND(1, at)));
            }
            vf32_store(map.target + last, end);
        }
        map.operands[0].data += map.operands[0].stride_bytes;
        map.operands[1].data += map.operands[1].stride_bytes;
        map.target += map.target_stride_bytes;
    }
}

ULNA_INLINE void combine_rows(const ulna_map *map, const ulna_map_settings *original,
                              ulna_binary_kind kind, ulna_dtype dtype) {
    const ulna_map_settings settings = *original;
    const int64_t columns = map->columns;
    const bool is_cheap = kind == ULNA_BINARY_ADD || kind == ULNA_BINARY_SUB ||
                          kind == ULNA_BINARY_MUL || kind == ULNA_BINARY_PRELU ||
                          (!IS_COMPACT && (kind == ULNA_BINARY_MIN || kind == ULNA_BINARY_MAX));
    const bool is_first_uniform = map->operands[0].is_uniform;
    if (dtype == ULNA_FLOAT32 && is_cheap && (MASKS || columns >= LANES) &&
        settings.min == -INFINITY && settings.max == INFINITY &&
        !(is_first_uniform && map->operands[1].is_uniform)) {
        if (is_first_uniform) {
            combine_floats(map, kind, 0);
        } else if (map->operands[1].is_uniform) {
            combine_floats(map, kind, 1);
        } else {
            combine_floats(map, kind, -1);
        }
        return;
    }
    for (int64_t row = 0; row < map->rows; row++) {
        vi32 copies[2];
        cursor a = open_row(&map->operands[0], dtype, row, &copies[0]);
        cursor b = open_row(&map->operands[1], dtype, row, &copies[1]);
        char *target = map->target + row * map->target_stride_bytes;
        const int64_t done = lane_bytes(dtype) > 1 ? 0
                                                   : combine_whole_bytes(&settings, kind, dtype, &a,
                                                                         &b, target, columns);
        EACH_VECTOR(columns - done, combine, &settings, kind, dtype, &a, &b, target + done);
    }
}

// clang-format off
#define EACH_FLOAT_KIND(each, dtype) \
    each(ADD, dtype) each(SUB, dtype) each(MUL, dtype) each(DIV, dtype) each(MIN, dtype) \
    each(MAX, dtype) each(SQUARED_DIFFERENCE, dtype) each(PRELU, dtype) each(EQUAL, dtype) \
    each(NOT_EQUAL, dtype) each(LESS, dtype) each(LESS_EQUAL, dtype) each(GREATER, dtype) \
    each(GREATER_EQUAL, dtype) each(FLOOR_DIV, dtype) each(ATAN2, dtype)
#define EACH_BYTE_KIND(each, dtype) each(ADD, dtype) each(MUL, dtype) each(PRELU, dtype)
// clang-format on

#define DEFINE_KIND(kind, dtype)                                                                   \
    static void map_##kind##_##dtype(const ulna_map *map, const ulna_map_settings *settings) {     \
        combine_rows(map, settings, ULNA_BINARY_##kind, ULNA_##dtype);                             \
    }
EACH_FLOAT_KIND(DEFINE_KIND, FLOAT32)
EACH_BYTE_KIND(DEFINE_KIND, UINT8)
EACH_BYTE_KIND(DEFINE_KIND, INT8)
DEFINE_KIND(ADD, INT16)
DEFINE_KIND(MUL, INT16)

ULNA_FILL(binary) {
#define LIST_KIND(kind, dtype) [ULNA_BINARY_##kind] = map_##kind##_##dtype,
#define LIST_QUANTIZED(kind, dtype)                                                                \
    [ULNA_BINARY_##kind] =                                                                         \
        IS_COMPACT && ULNA_BINARY_##kind != ULNA_BINARY_ADD ? NULL : map_##kind##_##dtype,
    static const ulna_binary_kernels binary = {
        .floats = {EACH_FLOAT_KIND(LIST_KIND, FLOAT32)},
        .quantized = {{EACH_BYTE_KIND(LIST_QUANTIZED, UINT8)},
                      {EACH_BYTE_KIND(LIST_QUANTIZED, INT8)},
                      {LIST_QUANTIZED(ADD, INT16) LIST_QUANTIZED(MUL, INT16)}},
    };
    kernels->binary = &binary;
}
