// The GEMM's inner loop on AArch64. It takes the k-groups in blocks of four, of which each row's
// input stays in registers while the weights stream past it.
//
// A kernel's file defines the constants of gemm_tiles.h, and SPARE_REGISTERS: those for weights on
// their way. It then includes this, and defines `tile_vectors`, the two functions of
// gemm_k_group.h, and `add_blocks`.
#ifndef ULNA_KERNELS_NEON_GEMM_BY_LANE_H
#define ULNA_KERNELS_NEON_GEMM_BY_LANE_H

#include "backends/cpu/kernels/generic/gemm_k_group.h"
#include "backends/cpu/kernels/neon/by_lane.h"
#include "backends/cpu/kernels/neon/ordered.h"

// Takes the whole blocks of every segment. There is at least one.
ULNA_INLINE void add_blocks(const ulna_gemm *gemm, tile_operands *tile, int rows, int vectors,
                            tile_sums sums);

// Each row has its sums and its input in registers.
ULNA_INLINE int rows_that_fit(int vectors) {
    return (REGISTERS - SPARE_REGISTERS) / (vectors + 1);
}

// The k-groups that fill no block come last, so that `add_blocks` may keep the sums in an order of
// its own from segment to segment.
ULNA_INLINE void add_products(const ulna_gemm *gemm, tile_operands *tile, int rows, int vectors,
                              tile_sums sums) {
    const int64_t done = gemm->k_groups / BLOCK_GROUPS * BLOCK_GROUPS;
    if (done) {
        add_blocks(gemm, tile, rows, vectors, sums);
    }
    const char *weights = tile->weights;
    for (int64_t segment = 0; done < gemm->k_groups && segment < gemm->segments; segment++) {
        for (int64_t k = done; k < gemm->k_groups; k++) {
            add_k_group(tile, rows, vectors, gemm->segment_offsets[segment] + k * 4,
                        weights + k * WEIGHT_GROUP_BYTES, sums);
        }
        weights += gemm->k_groups * WEIGHT_GROUP_BYTES;
    }
}

#endif
