// The GEMM on AVX2's products of uint8 with int8, which it adds in pairs. A pair's sum saturates at
// int16, so this is only for weights that cannot make it do so.
#include "backends/cpu/kernels/generic/descriptors.h"

enum {
    SUMS_ARE_FLOATS = false,
    TAKES_ROW_SUMS = false,
    WEIGHT_GROUP_BYTES = LANES * 4,
    SPARE_REGISTERS = 3
};

#include "backends/cpu/kernels/generic/gemm_by_broadcast.h"

ULNA_INLINE vi32 load_weights(const char *weights) {
    return vi32_load(weights);
}

ULNA_INLINE vi32 multiply_add(vi32 sum, vi32 input, vi32 weights) {
    return vi32_dot_int16(sum, vi16_dot_bytes(input, weights), (vi16){0} + 1);
}

static const ulna_gemm_kernel KERNEL = {
    .name = "u8xi8 pairs",
    .layout = {LAYOUT_OF(ULNA_UINT8, ULNA_INT8, ULNA_INT32, 4), .strip_multiple = 1},
    .mr = USUAL_TILE_ROWS - 1,
    .nr = USUAL_TILE_VECTORS * LANES,
    .cost = 0.8F,
    .needs_small_pairs = true,
    .run = run_gemm,
};

ULNA_FILL(gemm_byte_pairs) {
    add_gemm(kernels, &KERNEL);
}
