// The `sum_rows` of a GEMM on a dot product of bytes.
#ifndef ULNA_KERNELS_GENERIC_ROW_SUMS_H
#define ULNA_KERNELS_GENERIC_ROW_SUMS_H

#include "backends/cpu/kernels/generic/descriptors.h"
#include "backends/cpu/kernels/generic/lanes.h"

// Takes LANES rows at a time, whose lanes are then added at once.
static void sum_rows(const ulna_gemm *gemm, int64_t depth, int32_t *out_sums) {
    const vi32 ones = vi32_splat(0x01010101);
    // The input is staged, with room to read past its end; these ones say which bytes count.
    const vi32 last_ones = vi32_load_first(&ones, (int)(depth % VECTOR_BYTES));
    for (int64_t first = 0; first < gemm->rows; first += LANES) {
        const ptrdiff_t *offsets = gemm->row_offsets + first;
        const int64_t count = ulna_min(gemm->rows - first, LANES);
        vi32 sums[LANES] = {{0}};
        for (int64_t segment = 0; segment < gemm->segments; segment++) {
            for (int64_t at = 0; at < depth; at += VECTOR_BYTES) {
                const char *input = gemm->input + gemm->segment_offsets[segment] + at;
                const vi32 counted = depth - at < VECTOR_BYTES ? last_ones : ones;
                ULNA_UNROLL
                for (int i = 0; i < LANES; i++) {
                    if (i == count) {
                        break;
                    }
                    sums[i] = vi32_dot_bytes(sums[i], vi32_load(input + offsets[i]), counted);
                }
            }
        }
        vf32_store_some(out_sums + first, (vf32)sum_each(false, sums), count);
    }
}

#endif
