// The transforms of Winograd's F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity.
//
// All the fractions are moved into the output transform, so that those of the input and weights
// stay within int16 for 8-bit operands. The integer output transform works modulo 2^32 and gives
// 576 times each sum; that is undone exactly for any sum of magnitude below 2^25.
#include "backends/cpu/kernels/generic/store.h"

enum {
    INPUTS = ULNA_WINOGRAD_INPUTS,
    OUTPUTS = ULNA_WINOGRAD_OUTPUTS,
    TAPS = 3
};

// Like tile_sums, these keep floats and pairs of int16 alike in a vi32.
ULNA_INLINE vi32 plus(bool is_float, vi32 a, vi32 b) {
    return is_float ? (vi32)((vf32)a + (vf32)b) : (vi32)((vi16)a + (vi16)b);
}

ULNA_INLINE vi32 minus(bool is_float, vi32 a, vi32 b) {
    return is_float ? (vi32)((vf32)a - (vf32)b) : (vi32)((vi16)a - (vi16)b);
}

ULNA_INLINE vi32 times_plus(bool is_float, int16_t factor, vi32 a, vi32 b) {
    return is_float ? (vi32)vf32_fma(vf32_splat(factor), (vf32)a, (vf32)b)
                    : (vi32)((vi16)a * factor + (vi16)b);
}

ULNA_INLINE void transform_inputs(bool is_float, const vi32 in[INPUTS], vi32 out[INPUTS]) {
    const vi32 even = minus(is_float, in[4], in[2]);
    const vi32 odd = minus(is_float, in[3], in[1]);
    const vi32 near_even = times_plus(is_float, -4, in[2], in[4]);
    const vi32 near_odd = times_plus(is_float, -4, in[1], in[3]);
    out[0] = times_plus(is_float, 4, minus(is_float, in[0], in[2]), even);
    out[1] = plus(is_float, near_even, near_odd);
    out[2] = minus(is_float, near_even, near_odd);
    out[3] = times_plus(is_float, 2, odd, even);
    out[4] = times_plus(is_float, -2, odd, even);
    out[5] = times_plus(is_float, -4, odd, minus(is_float, in[5], in[3]));
}

ULNA_INLINE void transform_taps(bool is_float, const vi32 in[TAPS], vi32 out[INPUTS]) {
    const vi32 near = plus(is_float, in[0], in[2]);
    const vi32 far = times_plus(is_float, 4, in[2], in[0]);
    out[0] = in[0];
    out[1] = plus(is_float, near, in[1]);
    out[2] = minus(is_float, near, in[1]);
    out[3] = times_plus(is_float, 2, in[1], far);
    out[4] = times_plus(is_float, -2, in[1], far);
    out[5] = in[2];
}

// The sums at the six points weigh 6, -4, -4, 1, 1 and 24, each over 24.
ULNA_INLINE void transform_sums(bool is_float, const vi32 in[INPUTS], vi32 out[OUTPUTS]) {
    if (is_float) {
        const vf32 near_even = ((vf32)in[1] + (vf32)in[2]) * -4.0F;
        const vf32 near_odd = ((vf32)in[1] - (vf32)in[2]) * -4.0F;
        const vf32 far_even = (vf32)in[3] + (vf32)in[4];
        const vf32 far_odd = (vf32)in[3] - (vf32)in[4];
        out[0] = times_plus(true, 6, in[0], (vi32)(near_even + far_even));
        out[1] = times_plus(true, 2, (vi32)far_odd, (vi32)near_odd);
        out[2] = times_plus(true, 4, (vi32)far_even, (vi32)near_even);
        out[3] = times_plus(true, 24, in[5], times_plus(true, 8, (vi32)far_odd, (vi32)near_odd));
        return;
    }
    const vu32 near_even = ((vu32)in[1] + (vu32)in[2]) * 4;
    const vu32 near_odd = ((vu32)in[1] - (vu32)in[2]) * 4;
    const vu32 far_even = (vu32)in[3] + (vu32)in[4];
    const vu32 far_odd = (vu32)in[3] - (vu32)in[4];
    out[0] = (vi32)((vu32)in[0] * 6 + far_even - near_even);
    out[1] = (vi32)(far_odd * 2 - near_odd);
    out[2] = (vi32)(far_even * 4 - near_even);
    out[3] = (vi32)(((vu32)in[5] * 3 + far_odd) * 8 - near_odd);
}

ULNA_INLINE void store_points(const vi32 line[INPUTS], char *points, ptrdiff_t *at,
                              ptrdiff_t stride_bytes) {
    ULNA_UNROLL
    for (int x = 0; x < INPUTS; x++, advance(at, stride_bytes)) {
        vi32_store(points + *at, line[x]);
    }
}

ULNA_INLINE void input_tile(bool is_float, const char *const *pixels, int64_t bytes, char *points,
                            ptrdiff_t point_stride_bytes) {
    for (int64_t offset = 0; offset < bytes; offset += sizeof(vi32)) {
        vi32 columns[INPUTS][INPUTS];
        vi32 in[INPUTS];
        vi32 out[INPUTS];
        for (int x = 0; x < INPUTS; x++) {
            ULNA_UNROLL
            for (int y = 0; y < INPUTS; y++) {
                in[y] = vi32_load(pixels[y * INPUTS + x] + offset);
            }
            transform_inputs(is_float, in, columns[x]);
        }
        ptrdiff_t at = offset;
        for (int y = 0; y < INPUTS; y++) {
            ULNA_UNROLL
            for (int x = 0; x < INPUTS; x++) {
                in[x] = columns[x][y];
            }
            transform_inputs(is_float, in, out);
            store_points(out, points, &at, point_stride_bytes);
        }
    }
}

ULNA_INLINE void weight_strip(bool is_float, const char *taps, ptrdiff_t tap_stride_bytes,
                              bool is_wide, int64_t steps, char *points,
                              ptrdiff_t point_stride_bytes) {
    for (int64_t step = 0; step < steps; step++) {
        vi32 columns[TAPS][INPUTS];
        vi32 in[TAPS];
        vi32 out[INPUTS];
        ULNA_UNROLL
        for (int x = 0; x < TAPS; x++) {
            ULNA_UNROLL
            for (int y = 0; y < TAPS; y++) {
                const char *tap = taps + (y * TAPS + x) * tap_stride_bytes;
                in[y] = is_wide    ? vi32_load(tap + step * LANES * 4)
                        : is_float ? (vi32)vf32_load_half(tap + step * LANES * 2)
                                   : (vi32)vi16_load_i8(tap + step * LANES * 2);
            }
            transform_taps(is_float, in, columns[x]);
        }
        ptrdiff_t at = step * LANES * 4;
        ULNA_UNROLL
        for (int y = 0; y < INPUTS; y++) {
            ULNA_UNROLL
            for (int x = 0; x < TAPS; x++) {
                in[x] = columns[x][y];
            }
            transform_taps(is_float, in, out);
            store_points(out, points, &at, point_stride_bytes);
        }
    }
}

// 576 is 64 * 9, and the multiplier is the inverse of 9 modulo 2^32.
ULNA_INLINE vi32 unscale(bool is_float, vi32 sum, vi32 bias) {
    return is_float ? (vi32)vf32_fma((vf32)sum, vf32_splat(1.0F / 576), (vf32)bias)
                    : vi32_add((vi32)((vu32)sum * 0x38E38E39U) >> 6, bias);
}

ULNA_INLINE void output_tile(bool is_float, const char *points, ptrdiff_t point_stride_bytes,
                             int64_t columns, const ulna_store *store, int64_t first_row,
                             int64_t line_rows, int lines, int pixels) {
    for (int64_t column = 0; column < columns; column += LANES) {
        vi32 across[INPUTS][OUTPUTS];
        vi32 in[INPUTS];
        const char *source = points + column * 4;
        for (int y = 0; y < INPUTS; y++) {
            ULNA_UNROLL
            for (int x = 0; x < INPUTS; x++, source += point_stride_bytes) {
                in[x] = vi32_load(source);
            }
            transform_sums(is_float, in, across[y]);
        }
        const vi32 bias = vi32_load((const int32_t *)store->bias + column);
        for (int x = 0; x < pixels; x++) {
            vi32 out[OUTPUTS];
            ULNA_UNROLL
            for (int y = 0; y < INPUTS; y++) {
                in[y] = across[y][x];
            }
            transform_sums(is_float, in, out);
            const ulna_store local = *store;
            ULNA_UNROLL
            for (int y = 0; y < OUTPUTS; y++) {
                if (y < lines) {
                    store_vector(&local, is_float ? ULNA_STORE_CLAMPED : ULNA_STORE_BYTES, is_float,
                                 unscale(is_float, out[y], bias), first_row + y * line_rows + x,
                                 column, columns - column);
                }
            }
        }
    }
}

#define DEFINE_TRANSFORMS(name, is_float)                                                          \
    static void input_##name(const char *const *pixels, int64_t bytes, char *out_points,           \
                             ptrdiff_t point_stride_bytes) {                                       \
        input_tile(is_float, pixels, bytes, out_points, point_stride_bytes);                       \
    }                                                                                              \
    static void weights_##name(const char *taps, ptrdiff_t tap_stride_bytes, bool is_wide,         \
                               int64_t steps, char *out_points, ptrdiff_t point_stride_bytes) {    \
        weight_strip(is_float, taps, tap_stride_bytes, is_wide, steps, out_points,                 \
                     point_stride_bytes);                                                          \
    }                                                                                              \
    static void output_##name(const char *points, ptrdiff_t point_stride_bytes, int64_t columns,   \
                              const ulna_store *store, int64_t first_row, int64_t line_rows,       \
                              int lines, int pixels) {                                             \
        output_tile(is_float, points, point_stride_bytes, columns, store, first_row, line_rows,    \
                    lines, pixels);                                                                \
    }

DEFINE_TRANSFORMS(floats, true)
DEFINE_TRANSFORMS(words, false)

ULNA_FILL(winograd) {
    kernels->product.winograd_floats =
        (ulna_winograd_kernels){input_floats, weights_floats, output_floats};
    kernels->product.winograd_words =
        (ulna_winograd_kernels){input_words, weights_words, output_words};
}
