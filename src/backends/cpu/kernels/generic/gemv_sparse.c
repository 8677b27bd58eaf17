// One row of float32 by a matrix. Such a product waits for its weights, and after a ReLU about half
// of them would be multiplied by zero, so those are never read.
#include "backends/cpu/kernels/generic/descriptors.h"
#include "backends/cpu/kernels/generic/lanes.h"
#include "backends/cpu/kernels/generic/store_tile.h"

enum {
    STRIPS = 8,
    MAX_TERMS = 8192,
    LEAD_TERMS = 16,    // The weights of the term this far ahead are prefetched,
    FAR_BYTES = 1 << 20 // if there are so many that they are not likely to be in the cache.
};

static int64_t count_terms(const char *input, int64_t depth) {
    vi32 counts = {0};
    for (int64_t k = 0; k < depth; k += LANES) {
        counts -= ((vi32)vf32_load_some(input + k * 4, depth - k) & INT32_MAX) != 0;
    }
    COMBINE_LANES(counts, vi32_add)
    return counts[0];
}

// Strips beyond the last repeat it.
static void run_panel(const ulna_gemm *gemm, const char *input, const uint16_t *terms,
                      int64_t count, int64_t column) {
    const int64_t columns = gemm->columns - column;
    const int strips = (int)ulna_min(ulna_divide_up(columns, LANES), STRIPS);
    const bool is_far = gemm->columns * gemm->k_groups * 4 >= FAR_BYTES;
    const float *bias = gemm->store.bias;
    const char *weights[STRIPS];
    vi32 sums[STRIPS];
    ULNA_UNROLL
    for (int s = 0; s < STRIPS; s++) {
        const int64_t first = column + ulna_min(s, strips - 1) * LANES;
        weights[s] = gemm->weights + first / LANES * gemm->strip_stride_bytes;
        sums[s] = bias ? vi32_load(bias + first) : (vi32){0};
    }
    for (int64_t i = 0; i < count; i++) {
        const int64_t k = terms[i];
        const vf32 x = (vf32)vi32_repeat(input + k * 4, 4);
        if (is_far) {
            ULNA_UNROLL
            for (int s = 0; s < STRIPS; s++) {
                __builtin_prefetch(weights[s] +
                                   terms[ulna_min(i + LEAD_TERMS, count - 1)] * VECTOR_BYTES);
            }
        }
        ULNA_UNROLL
        for (int s = 0; s < STRIPS; s++) {
            sums[s] = (vi32)vf32_fma(x, vf32_load(weights[s] + k * VECTOR_BYTES), (vf32)sums[s]);
        }
    }
    vi32 spilled[STRIPS];
    ULNA_UNROLL
    for (int s = 0; s < STRIPS; s++) {
        spilled[s] = sums[s];
    }
    store_ragged(&gemm->store, true, spilled, 1, strips, 0, column, columns);
}

static bool run(const ulna_gemm *gemm) {
    const char *input = gemm->input + gemm->row_offsets[0] + gemm->segment_offsets[0];
    const int64_t depth = gemm->k_groups;
    if (depth > UINT16_MAX || count_terms(input, depth) > ulna_min(depth * 3 / 5, MAX_TERMS)) {
        return false;
    }
    uint16_t terms[MAX_TERMS + 1];
    int64_t count = 0;
#pragma GCC unroll 4
    for (int64_t k = 0; k < depth; k++) {
        uint32_t bits;
        memcpy(&bits, input + k * 4, sizeof bits);
        terms[count] = (uint16_t)k;
        count += bits << 1 != 0;
    }
    for (int64_t column = 0; column < gemm->columns; column += STRIPS * LANES) {
        run_panel(gemm, input, terms, count, column);
    }
    return true;
}

static bool takes(const char *strips, int64_t bytes) {
    vi32 found = {0};
    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
        found |= (vi32)(((vu32)vi32_load(strips + at) & 0x7F800000U) + 0x00800000U);
    }
    return !vi32_any(found < 0);
}

ULNA_FILL(gemv_sparse) {
    static const ulna_sparse_gemv sparse = {takes, run};
    kernels->sparse_gemv = &sparse;
}
