// Converts rows of a tensor to the form that the product kernels read.
#include "backends/cpu/kernels/generic/store.h"

ULNA_INLINE vi32 quantize(const ulna_rows *rows, const char *source) {
    const vector_rounding rounding = vector_rounding_of((ulna_rounding){rows->zero_point, 0, 255});
    return vi32_round_centred(vf32_load(source) / rows->scale, rounding);
}

// Converts as many elements as fill a vector on the wider side.
ULNA_INLINE void convert(const ulna_rows *rows, ulna_stage_kind kind, const char *source,
                         char *target) {
    half_vi16 words;
    switch (kind) {
    case ULNA_STAGE_HALVES_TO_FLOATS:
        vf32_store(target, vf32_load_half(source));
        break;
    case ULNA_STAGE_BFLOATS_TO_FLOATS:
        memcpy(&words, source, sizeof words);
        vi32_store(target, (vi32)(__builtin_convertvector((half_vu16)words, vu32) << 16));
        break;
    case ULNA_STAGE_BYTES_TO_FLOATS:
        vf32_store(target, vf32_from_int((vi32_load_u8(source) ^ rows->flip) - rows->zero_point));
        break;
    case ULNA_STAGE_BYTES_TO_WORDS:
        vi32_store(target, (vi32)((vi16_load_u8(source) ^ rows->flip) - (int16_t)rows->zero_point));
        break;
    case ULNA_STAGE_BYTES:
        vi32_store(target, vi32_load(source) ^ (int32_t)(rows->flip * 0x01010101U));
        break;
    case ULNA_STAGE_FLOATS_TO_WORDS:
        words = __builtin_convertvector(quantize(rows, source), half_vi16);
        memcpy(target, &words, sizeof words);
        break;
    case ULNA_STAGE_FLOATS_TO_BYTES:
        vi32_store_some_bytes(target, (quantize(rows, source) + rows->zero_point) ^ rows->flip,
                              LANES);
        break;
    case ULNA_STAGE_FLOATS_ROUNDED:
        vf32_store(target, vf32_from_int(quantize(rows, source)) * rows->scale);
        break;
    case ULNA_STAGE_FLOATS_TO_HALVES:
        vf32_store_half(target, vf32_load(source));
        break;
    case ULNA_STAGE_FLOATS_TO_BFLOATS:
        words = __builtin_convertvector(round_to_bfloats(vf32_load(source)), half_vi16);
        memcpy(target, &words, sizeof words);
        break;
    default:
        vi32_store(target, vi32_load(source));
    }
}

ULNA_INLINE void stage(const ulna_rows *original, ulna_stage_kind kind, int source_bytes,
                       int target_bytes) {
    ulna_rows rows = *original;
    if (rows.source_stride_bytes == rows.columns * source_bytes &&
        rows.target_stride_bytes == rows.columns * target_bytes) {
        rows.columns *= rows.rows;
        rows.rows = 1;
    }
    const int width = LANES * 4 / (source_bytes > target_bytes ? source_bytes : target_bytes);
    const int64_t whole = rows.columns - rows.columns % width;
    const char *end =
        rows.source + (rows.rows - 1) * rows.source_stride_bytes + rows.columns * source_bytes;
    for (int64_t row = 0; row < rows.rows; row++) {
        const char *source = rows.source + row * rows.source_stride_bytes;
        char *target = rows.target + row * rows.target_stride_bytes;
        for (int64_t i = 0; i < whole; i += width) {
            convert(&rows, kind, source + i * source_bytes, target + i * target_bytes);
        }
        if (whole < rows.columns) {
            // What follows a row is the next one, except at the very end.
            const char *rest = source + whole * source_bytes;
            vi32 last;
            if (end - rest < width * source_bytes) {
                last = vi32_load_first(rest, (int)(rows.columns - whole) * source_bytes);
                rest = (const char *)&last;
            }
            convert(&rows, kind, rest, target + whole * target_bytes);
        }
    }
}

// clang-format off
#define EACH_STAGE(each) \
    each(FLOATS, 4, 4) each(HALVES_TO_FLOATS, 2, 4) each(BFLOATS_TO_FLOATS, 2, 4) \
    each(BYTES_TO_FLOATS, 1, 4) each(BYTES_TO_WORDS, 1, 2) each(BYTES, 1, 1) each(WORDS, 2, 2) \
    each(FLOATS_TO_WORDS, 4, 2) each(FLOATS_TO_BYTES, 4, 1) each(FLOATS_ROUNDED, 4, 4) \
    each(FLOATS_TO_HALVES, 4, 2) each(FLOATS_TO_BFLOATS, 4, 2)
// clang-format on

#define DEFINE_STAGE(kind, source_bytes, target_bytes)                                             \
    static void stage_##kind(const ulna_rows *rows) {                                              \
        stage(rows, ULNA_STAGE_##kind, source_bytes, target_bytes);                                \
    }
EACH_STAGE(DEFINE_STAGE)

static void span(const float *values, int64_t count, float *out_min, float *out_max) {
    vf32 min = vf32_splat(*out_min);
    vf32 max = vf32_splat(*out_max);
    int64_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        const vf32 first = vf32_load(values + i);
        const vf32 second = vf32_load(values + i + LANES);
        min = vf32_min(first, vf32_min(second, min));
        max = vf32_max(first, vf32_max(second, max));
    }
    for (; i < count; i++) {
        float value; // A file's weights may lie anywhere.
        memcpy(&value, (const char *)values + i * sizeof value, sizeof value);
        min = vf32_min(vf32_splat(value), min);
        max = vf32_max(vf32_splat(value), max);
    }
    for (int lane = 0; lane < LANES; lane++) {
        *out_min = min[lane] < *out_min ? min[lane] : *out_min;
        *out_max = max[lane] > *out_max ? max[lane] : *out_max;
    }
}

ULNA_FILL(stage) {
#define FILL_STAGE(kind, source_bytes, target_bytes)                                               \
    kernels->product.stage[ULNA_STAGE_##kind] = stage_##kind;
    EACH_STAGE(FILL_STAGE)
    kernels->product.span = span;
}
