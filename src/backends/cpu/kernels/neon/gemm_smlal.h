// The blocks of the GEMMs on int16, by widening multiply-adds.
#ifndef ULNA_KERNELS_NEON_GEMM_SMLAL_H
#define ULNA_KERNELS_NEON_GEMM_SMLAL_H

#include "backends/cpu/kernels/neon/gemm_usual_tile.h"

// Two k-groups of a strip, as the int16 that meet the first element of each, and the second.
ULNA_INLINE void load_pairs(const char *weights, vi32 out_elements[2]);

#define SMLAL(i) MULTIPLY_ADD("smlal %0.4s, %1.4h, %2.h[%3]", "x", (i) / 2 * 4 + (i) % 2)
#define SMLAL2(i) MULTIPLY_ADD("smlal2 %0.4s, %1.8h, %2.h[%3]", "x", (i) / 2 * 4 + (i) % 2 + 2)

ULNA_INLINE vi32 add_element(vi32 sum, vi32 weights, vi32 input, int element,
                             bool is_second_group) {
    if (is_second_group) {
        IN_LANE(element, SMLAL2)
    } else {
        IN_LANE(element, SMLAL)
    }
    return sum;
}

ULNA_INLINE void add_block(int rows, int vectors, vi32 *inputs, const char *const *strips,
                           tile_sums sums) {
    vi32 next[2];
    load_pairs(strips[0], next);
    ULNA_UNROLL
    for (int i = 0; i < 2 * vectors; i++) {
        const vi32 weights[2] = {next[0], next[1]};
        if (i + 1 < 2 * vectors) {
            load_pairs(strips[(i + 1) % vectors] + (i + 1) / vectors * 2 * WEIGHT_GROUP_BYTES,
                       next);
        }
        ULNA_UNROLL
        for (int j = 0; j < 4 * rows; j++) {
            const int element = j / rows / 2;
            vi32 *sum = &sums[j % rows][i % vectors];
            *sum = add_element(*sum, weights[element], inputs[j % rows], i / vectors * 2 + element,
                               j / rows % 2);
        }
    }
}

ULNA_INLINE void add_blocks(const ulna_gemm *gemm, tile_operands *tile, int rows, int vectors,
                            tile_sums sums) {
    add_each_block(gemm, tile, rows, vectors, sums);
}

ULNA_INLINE vi32 multiply_add(vi32 sum, vi32 input, vi32 weights) {
    return vi32_dot_int16(sum, (vi16)input, (vi16)weights);
}

#endif
