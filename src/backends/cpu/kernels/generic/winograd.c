// The transforms of Winograd's F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity.
//
// All the fractions are moved into the output transform, so that those of the input and weights
// stay within int16 for 8-bit operands. The integer output transform works modulo 2^32 and gives
// 576 times each sum; that is undone exactly for any sum of magnitude below 2^25.
#include "backends/cpu/kernels/winograd.h"
#include "backends/cpu/kernels/generic/descriptors.h"
#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/store_tile.h"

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
                            ptrdiff_t point_stride_bytes, ptrdiff_t vector_stride_bytes) {
    for (int64_t offset = 0; offset < bytes;
         offset += sizeof(vi32), points += vector_stride_bytes) {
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
        ptrdiff_t at = 0;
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
                              bool is_compressed, int64_t k_groups, char *points,
                              ptrdiff_t point_stride_bytes) {
    for (int64_t k = 0; k < k_groups; k++) {
        vi32 columns[TAPS][INPUTS];
        vi32 in[TAPS];
        vi32 out[INPUTS];
        ULNA_UNROLL
        for (int x = 0; x < TAPS; x++) {
            ULNA_UNROLL
            for (int y = 0; y < TAPS; y++) {
                const char *tap = taps + (y * TAPS + x) * tap_stride_bytes;
                in[y] = !is_compressed ? vi32_load(tap + k * LANES * 4)
                        : is_float     ? (vi32)vf32_load_half(tap + k * LANES * 2)
                                       : (vi32)vi16_load_i8(tap + k * LANES * 2);
            }
            transform_taps(is_float, in, columns[x]);
        }
        ptrdiff_t at = k * LANES * 4;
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

// A tile's outputs, by pixel, for each vector of columns.
typedef vi32 tile_outputs[ULNA_WINOGRAD_MAX_STRIPS][OUTPUTS * OUTPUTS];

ULNA_INLINE void transform_tile(bool is_float, const char *points, ptrdiff_t point_stride_bytes,
                                vi32 bias, vi32 out_pixels[OUTPUTS * OUTPUTS]) {
    vi32 across[INPUTS][OUTPUTS];
    vi32 in[INPUTS];
    ptrdiff_t at = 0;
    ULNA_UNROLL
    for (int y = 0; y < INPUTS; y++) {
        ULNA_UNROLL
        for (int x = 0; x < INPUTS; x++, advance(&at, point_stride_bytes)) {
            in[x] = vi32_load(points + at);
        }
        transform_sums(is_float, in, across[y]);
    }
    ULNA_UNROLL
    for (int x = 0; x < OUTPUTS; x++) {
        vi32 out[OUTPUTS];
        ULNA_UNROLL
        for (int y = 0; y < INPUTS; y++) {
            in[y] = across[y][x];
        }
        transform_sums(is_float, in, out);
        ULNA_UNROLL
        for (int y = 0; y < OUTPUTS; y++) {
            out_pixels[y * OUTPUTS + x] = unscale(is_float, out[y], bias);
        }
    }
}

ULNA_INLINE bool is_accurate(tile_outputs outputs, int64_t strips, int lines, int pixels) {
    vf32 squares[OUTPUTS * OUTPUTS];
    ULNA_UNROLL
    for (int i = 0; i < OUTPUTS * OUTPUTS; i++) {
        squares[i] = (vf32)outputs[0][i] * (vf32)outputs[0][i];
    }
    for (int64_t strip = 1; strip < strips; strip++) {
        ULNA_UNROLL
        for (int i = 0; i < OUTPUTS * OUTPUTS; i++) {
            squares[i] = vf32_fma((vf32)outputs[strip][i], (vf32)outputs[strip][i], squares[i]);
        }
    }
    vf32 energies[OUTPUTS * OUTPUTS / LANES];
    vf32 total = {0};
    ULNA_UNROLL
    for (int i = 0; i < OUTPUTS * OUTPUTS / LANES; i++) {
        energies[i] = vf32_sum_each(squares + i * LANES);
        total += energies[i];
    }
    const float least =
        vf32_sum_lanes(total) * (1.0F / (OUTPUTS * OUTPUTS * ULNA_WINOGRAD_MAX_ENERGY_RATIO));
    vi32 is_swamped = {0};
    ULNA_UNROLL
    for (int i = 0; i < OUTPUTS * OUTPUTS / LANES; i++) {
        const vi32 pixel = LANE_NUMBERS + i * LANES;
        is_swamped |= (energies[i] < least) & (pixel >> 2 < lines) & ((pixel & 3) < pixels);
    }
    COMBINE_LANES(is_swamped, vi32_add)
    return least < INFINITY && !is_swamped[0];
}

ULNA_INLINE bool output_tile(bool is_float, const char *points, ptrdiff_t point_stride_bytes,
                             int64_t columns, const ulna_store *original, int64_t first_row,
                             int64_t line_rows, int lines, int pixels) {
    const ulna_store store = *original;
    tile_outputs outputs;
    int64_t strips = 0;
    do {
        transform_tile(is_float, points + strips * sizeof(vi32), point_stride_bytes,
                       vi32_load((const int32_t *)store.bias + strips * LANES), outputs[strips]);
    } while (++strips * LANES < columns);
    if (is_float && !is_accurate(outputs, strips, lines, pixels)) {
        return false;
    }
    if (!is_float && store.kind == ULNA_STORE_SUMS) {
        for (int i = 0; i < OUTPUTS * OUTPUTS; i++) {
            for (int64_t strip = 0; strip < strips; strip++) {
                vi32_store(store.target + i * store.stride_bytes + strip * sizeof(vi32),
                           outputs[strip][i]);
            }
        }
        return true;
    }
    const ulna_store_kind kind = is_float ? ULNA_STORE_CLAMPED : ULNA_STORE_QUANTIZED;
    for (int y = 0; y < lines; y++) {
        for (int64_t strip = 0; strip < strips; strip++) {
            ULNA_UNROLL
            for (int x = 0; x < OUTPUTS; x++) {
                if (x < pixels) {
                    store_vector(&store, kind, is_float, outputs[strip][y * OUTPUTS + x],
                                 first_row + y * line_rows + x, strip * LANES,
                                 columns - strip * LANES);
                }
            }
        }
    }
    return true;
}

#define DEFINE_TRANSFORMS(name, is_float)                                                          \
    static void input_##name(const char *const *pixels, int64_t bytes, char *out_points,           \
                             ptrdiff_t point_stride_bytes, ptrdiff_t vector_stride_bytes) {        \
        input_tile(is_float, pixels, bytes, out_points, point_stride_bytes, vector_stride_bytes);  \
    }                                                                                              \
    static void weights_##name(const char *taps, ptrdiff_t tap_stride_bytes, bool is_compressed,   \
                               int64_t k_groups, char *out_points, ptrdiff_t point_stride_bytes) { \
        weight_strip(is_float, taps, tap_stride_bytes, is_compressed, k_groups, out_points,        \
                     point_stride_bytes);                                                          \
    }                                                                                              \
    static bool output_##name(const char *points, ptrdiff_t point_stride_bytes, int64_t columns,   \
                              const ulna_store *store, int64_t first_row, int64_t line_rows,       \
                              int lines, int pixels) {                                             \
        return output_tile(is_float, points, point_stride_bytes, columns, store, first_row,        \
                           line_rows, lines, pixels);                                              \
    }                                                                                              \
    static const ulna_winograd_kernels KERNELS_##name = {                                          \
        &FOR_BASE_ISA(ulna_gemm_##name), input_##name, weights_##name, output_##name};

DEFINE_TRANSFORMS(f32, true)
DEFINE_TRANSFORMS(i16, false)

ULNA_FILL(winograd) {
    kernels->float_winograd = &KERNELS_f32;
    kernels->int16_winograd = &KERNELS_i16;
}
