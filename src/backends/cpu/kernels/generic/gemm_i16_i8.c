// The GEMM on pairs of int16, whose weights are widened as they are loaded. Unlike the products of
// bytes that AVX2 has, it cannot saturate.
#include "backends/cpu/kernels/generic/descriptors.h"

enum {
    SUMS_ARE_FLOATS = false,
    TAKES_ROW_SUMS = !IS_COMPACT,
    WEIGHT_GROUP_BYTES = LANES * 2,
    SPARE_REGISTERS = 2
};

#include "backends/cpu/kernels/generic/gemm_by_broadcast.h"
#include "backends/cpu/kernels/generic/lanes.h"

ULNA_INLINE vi32 load_weights(const char *weights) {
    return (vi32)vi16_load_i8(weights);
}

ULNA_INLINE vi32 multiply_add(vi32 sum, vi32 input, vi32 weights) {
    return vi32_dot_int16(sum, (vi16)input, (vi16)weights);
}

static void sum_rows(const ulna_gemm *gemm, int64_t depth, int32_t *out_sums) {
    const vi16 ones = (vi16){0} + 1;
    const int64_t whole = depth - depth % (2 * LANES);
    for (int64_t row = 0; row < gemm->rows; row++) {
        vi32 sums = {0};
        for (int64_t segment = 0; segment < gemm->segments; segment++) {
            const char *run = gemm->input + gemm->row_offsets[row] + gemm->segment_offsets[segment];
            for (int64_t i = 0; i < whole; i += 2 * LANES) {
                sums = vi32_dot_int16(sums, (vi16)vi32_load(run + 2 * i), ones);
            }
            sums = vi32_dot_int16(
                sums, (vi16)vi32_load_first(run + 2 * whole, 2 * (int)(depth - whole)), ones);
        }
        COMBINE_LANES(sums, vi32_add)
        out_sums[row] = sums[0];
    }
}

static const ulna_gemm_kernel KERNEL = {
    .name = "i16xi8",
    .layout = {LAYOUT_OF(ULNA_INT16, ULNA_INT8, ULNA_INT32, 2), .strip_multiple = 1},
    .mr = USUAL_TILE_ROWS,
    .nr = USUAL_TILE_VECTORS * LANES,
    .cost = 0.5F,
    .run = run_gemm,
    .sum_rows = TAKES_ROW_SUMS ? sum_rows : NULL,
};

// SSE2 is slow to widen bytes, so there the weights are packed as int16.
ULNA_FILL(gemm_i16_i8) {
#if defined(__x86_64__) && !defined(__AVX2__)
    const bool pays = false;
#else
    const bool pays = true;
#endif
    if (pays) {
        add_gemm(kernels, &KERNEL);
    }
}
