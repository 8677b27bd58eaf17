// The GEMM on two float32 matrices that are read where they lie.
#ifndef ULNA_KERNELS_UNPACKED_GEMM_H
#define ULNA_KERNELS_UNPACKED_GEMM_H

#include "backends/cpu/kernels/store.h"

// Element (r, k) of the left matrix is at left + row_offsets[r] + k * depth_stride_bytes. Row k of
// the right one is dense, and starts at right + depth_offsets[k].
typedef struct ulna_unpacked_gemm {
    int64_t rows;
    int64_t columns;
    int64_t depth;
    const char *left;
    const ptrdiff_t *row_offsets;
    ptrdiff_t depth_stride_bytes;
    const char *right;
    const ptrdiff_t *depth_offsets;
    bool prefetches_results; // They are not likely to be in cache.
    // With no addend: so many further lines of columns, each this far on in the two places.
    int64_t more_lines;
    ptrdiff_t right_line_bytes;
    ptrdiff_t target_line_bytes;
    // ULNA_STORE_CLAMPED, but its bias is by row. Some results are stored twice, so the addend may
    // not be the target.
    ulna_store store;
} ulna_unpacked_gemm;

// One shape of tile. It takes any sizes, as long as the columns are on the same side of a whole
// vector as those that it was chosen for.
typedef struct ulna_unpacked_kernel {
    void (*run)(const ulna_unpacked_gemm *gemm);
    double cycles; // For the sizes that it was chosen for.
} ulna_unpacked_kernel;

#endif
