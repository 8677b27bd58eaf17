// Converts rows of a tensor to the form that the product kernels read.
#include "backends/cpu/kernels/generic/descriptors.h"
#include "backends/cpu/kernels/generic/reciprocal.h"

// Not a type here: float32 that has been quantized and dequantized again.
#define FAKE_QUANTIZED ULNA_INT32

ULNA_INLINE vi32 quantize(const ulna_rows *rows, const char *source) {
    const vector_rounding rounding = vector_rounding_of((ulna_rounding){rows->zero_point, 0, 255});
    return vi32_round_centred(vf32_load(source) / rows->scale, rounding);
}

// Converts as many elements as fill a vector on the wider side.
ULNA_INLINE void convert(const ulna_rows *rows, ulna_dtype from, ulna_dtype to, const char *source,
                         char *target) {
    if (to == ULNA_FLOAT32 && (from == ULNA_INT16 || from == ULNA_UINT16)) {
        vf32_store(target, vf32_from_int(load_lanes(from, source, LANES) - rows->zero_point));
    } else if (from == to || from == ULNA_UINT16) {
        const uint32_t flip = from == ULNA_UINT8    ? rows->flip * 0x01010101U
                              : from == ULNA_UINT16 ? 0x80008000U
                                                    : 0;
        vi32_store(target, vi32_load(source) ^ (int32_t)flip);
    } else if (from == ULNA_UINT8 && to == ULNA_INT16) {
        vi32_store(target, (vi32)((vi16_load_u8(source) ^ rows->flip) - (int16_t)rows->zero_point));
    } else if (from == ULNA_UINT8) {
        vf32_store(target, vf32_from_int((vi32_load_u8(source) ^ rows->flip) - rows->zero_point));
    } else if (to == ULNA_INT16) {
        store_lanes(to, target, quantize(rows, source), LANES);
    } else if (to == ULNA_UINT8) {
        store_lanes(to, target, (quantize(rows, source) + rows->zero_point) ^ rows->flip, LANES);
    } else if (to == FAKE_QUANTIZED) {
        vf32_store(target, vf32_from_int(quantize(rows, source)) * rows->scale);
    } else {
        store_lanes(to, target, load_lanes(from, source, LANES), LANES);
    }
}

ULNA_INLINE void convert_rows(const ulna_rows *original, ulna_dtype from, ulna_dtype to) {
    const int source_bytes = lane_bytes(from);
    const int target_bytes = lane_bytes(to);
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
    const char *target_end =
        rows.target + (rows.rows - 1) * rows.target_stride_bytes + rows.columns * target_bytes;
    for (int64_t row = 0; row < rows.rows; row++) {
        const char *source = rows.source + row * rows.source_stride_bytes;
        char *target = rows.target + row * rows.target_stride_bytes;
        const ulna_rounding bytes = {rows.zero_point - rows.flip, -rows.flip, 255 - rows.flip};
        const int64_t done = from == ULNA_FLOAT32 && to == ULNA_UINT8
                                 ? quantize_whole_bytes(rows.scale, bytes, source, whole, target)
                                 : 0;
        for (int64_t i = done; i < whole; i += width) {
            convert(&rows, from, to, source + i * source_bytes, target + i * target_bytes);
        }
        if (whole < rows.columns) {
            // What follows a row is the next one, except at the very end.
            const char *rest = source + whole * source_bytes;
            vi32 last;
            if (end - rest < width * source_bytes) {
                last = vi32_load_first(rest, (int)(rows.columns - whole) * source_bytes);
                rest = (const char *)&last;
            }
            char *target_rest = target + whole * target_bytes;
            if (source_bytes == 1 && target_bytes == 1 && target_end - target_rest < width) {
                convert(&rows, from, to, rest, (char *)&last);
                vi32_store_first(target_rest, last, (int)(rows.columns - whole));
            } else {
                convert(&rows, from, to, rest, target_rest);
            }
        }
    }
}

#define DEFINE_CONVERSION(name, from, to)                                                          \
    static void name(const ulna_rows *rows) {                                                      \
        convert_rows(rows, from, to);                                                              \
    }
DEFINE_CONVERSION(copy_32_bits, ULNA_FLOAT32, ULNA_FLOAT32)
DEFINE_CONVERSION(copy_16_bits, ULNA_INT16, ULNA_INT16)
DEFINE_CONVERSION(flip_8_bits, ULNA_UINT8, ULNA_UINT8)
DEFINE_CONVERSION(u16_to_i16, ULNA_UINT16, ULNA_INT16)
DEFINE_CONVERSION(f16_to_f32, ULNA_FLOAT16, ULNA_FLOAT32)
DEFINE_CONVERSION(bf16_to_f32, ULNA_BFLOAT16, ULNA_FLOAT32)
DEFINE_CONVERSION(i16_to_f32, ULNA_INT16, ULNA_FLOAT32)
DEFINE_CONVERSION(u16_to_f32, ULNA_UINT16, ULNA_FLOAT32)
DEFINE_CONVERSION(bytes_to_f32, ULNA_UINT8, ULNA_FLOAT32)
DEFINE_CONVERSION(bytes_to_i16, ULNA_UINT8, ULNA_INT16)
DEFINE_CONVERSION(f32_to_f16, ULNA_FLOAT32, ULNA_FLOAT16)
DEFINE_CONVERSION(f32_to_bf16, ULNA_FLOAT32, ULNA_BFLOAT16)
DEFINE_CONVERSION(f32_to_i16, ULNA_FLOAT32, ULNA_INT16)
DEFINE_CONVERSION(f32_to_bytes, ULNA_FLOAT32, ULNA_UINT8)
DEFINE_CONVERSION(fake_quantize, ULNA_FLOAT32, FAKE_QUANTIZED)

static void span(const float *values, int64_t count, float *out_min, float *out_max) {
    vf32 min = {0};
    vf32 max = {0};
    int64_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        const vf32 first = vf32_load(values + i);
        const vf32 second = vf32_load(values + i + LANES);
        min = vf32_min(first, vf32_min(second, min));
        max = vf32_max(first, vf32_max(second, max));
    }
    for (; i < count; i += LANES) {
        const vf32 rest = vf32_load_some(values + i, count - i);
        min = vf32_min(rest, min);
        max = vf32_max(rest, max);
    }
    COMBINE_LANES(min, vf32_min)
    COMBINE_LANES(max, vf32_max)
    *out_min = min[0];
    *out_max = max[0];
}

static void spread(const ulna_rows *original, const int32_t *indexes) {
    const ulna_rows rows = *original;
    for (int64_t column = 0; column < rows.columns; column += LANES) {
        const vi32 lanes = vi32_load(indexes + column) - indexes[column];
        const char *source = rows.source + (indexes[column] - indexes[0]) * sizeof(float);
        for (int64_t row = 0; row < rows.rows; row++) {
            vf32_store(rows.target + row * rows.target_stride_bytes + column * 4,
                       vf32_permute(vf32_load(source + row * rows.source_stride_bytes), lanes));
        }
    }
}

#define FROM_BYTES(kernel) [ULNA_INT8] = (kernel), [ULNA_UINT8] = (kernel)

const ulna_convert_kernels ULNA_FOR_ISA(ulna_convert) = {
    .to[ULNA_FLOAT32] = {[ULNA_FLOAT32] = copy_32_bits,
                         [ULNA_FLOAT16] = f16_to_f32,
                         [ULNA_BFLOAT16] = bf16_to_f32,
                         [ULNA_INT16] = i16_to_f32,
                         [ULNA_UINT16] = u16_to_f32,
                         FROM_BYTES(bytes_to_f32)},
    .to[ULNA_FLOAT16] = {[ULNA_FLOAT32] = f32_to_f16, [ULNA_FLOAT16] = copy_16_bits},
    .to[ULNA_BFLOAT16] = {[ULNA_FLOAT32] = f32_to_bf16, [ULNA_BFLOAT16] = copy_16_bits},
    .to[ULNA_INT8] = {[ULNA_FLOAT32] = f32_to_bytes, FROM_BYTES(flip_8_bits)},
    .to[ULNA_UINT8] = {[ULNA_FLOAT32] = f32_to_bytes, FROM_BYTES(flip_8_bits)},
    .to[ULNA_INT16] = {[ULNA_FLOAT32] = f32_to_i16,
                       [ULNA_INT16] = copy_16_bits,
                       [ULNA_UINT16] = u16_to_i16,
                       FROM_BYTES(bytes_to_i16)},
    .fake_quantize = fake_quantize,
    .span = span,
};

ULNA_FILL(convert) {
    kernels->lanes = LANES;
    kernels->spread = spread;
    kernels->convert = &ULNA_FOR_ISA(ulna_convert);
}
