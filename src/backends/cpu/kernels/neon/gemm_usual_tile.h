// gemm_by_lane.h, for a kernel that has the usual tile and defines `add_block`.
#ifndef ULNA_KERNELS_NEON_GEMM_USUAL_TILE_H
#define ULNA_KERNELS_NEON_GEMM_USUAL_TILE_H

#include "backends/cpu/kernels/generic/descriptors.h"

enum {
    TILE_ROWS = USUAL_TILE_ROWS,
    WIDEST_VECTORS = USUAL_TILE_VECTORS,
    STRIP_MULTIPLE = 1,
    FILLS_TILES = false
};

#include "backends/cpu/kernels/neon/gemm_by_lane.h"

// Adds a block of each strip, times a vector of each row.
ULNA_INLINE void add_block(int rows, int vectors, vi32 *inputs, const char *const *strips,
                           tile_sums sums);

ULNA_INLINE int tile_vectors(int64_t vectors_left) {
    return usual_tile_vectors(vectors_left);
}

// As `add_blocks`. Nothing is loaded before its block starts.
ULNA_INLINE void add_each_block(const ulna_gemm *gemm, tile_operands *tile, int rows, int vectors,
                                tile_sums sums) {
    const char *weights = tile->weights;
    for (int64_t segment = 0; segment < gemm->segments; segment++) {
        const char *strips[MAX_TILE_VECTORS];
        ULNA_UNROLL
        for (int v = 0; v < vectors; v++) {
            strips[v] = weights + v * tile->strip_stride_bytes;
        }
        ptrdiff_t offset = gemm->segment_offsets[segment];
        const ptrdiff_t end = offset + gemm->k_groups / BLOCK_GROUPS * (ptrdiff_t)sizeof(vi32);
        do {
            vi32 loaded[MAX_TILE_ROWS];
            ULNA_UNROLL
            for (int r = 0; r < rows; r++) {
                loaded[r] = load_indexed(tile->inputs[r], offset);
            }
            if (rows > 1) {
                prefetch_in_order(tile->ahead);
            }
            add_block(rows, vectors, loaded, strips, sums);
            // Together, since an in-order core waits for each run of quick instructions.
            SCALAR_IN_ORDER("add", offset, offset, sizeof(vi32));
            ULNA_UNROLL
            for (int v = 0; v < vectors; v++) {
                SCALAR_IN_ORDER("add", strips[v], strips[v], BLOCK_GROUPS * WEIGHT_GROUP_BYTES);
            }
            if (rows > 1) {
                SCALAR_IN_ORDER("add", tile->ahead, tile->ahead, BLOCK_GROUPS * tile->ahead_bytes);
            }
        } while (GOES_ON(offset != end));
        weights += gemm->k_groups * WEIGHT_GROUP_BYTES;
    }
}

#endif
