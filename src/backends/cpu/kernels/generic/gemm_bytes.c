// The integer GEMM for instruction sets with a dot product of bytes.
#define GEMM_HAS_BYTES
#include "backends/cpu/kernels/generic/gemm.h"

DEFINE_GEMM(gemm_bytes, ULNA_GEMM_BYTES)

static void sum_rows(const ulna_gemm *gemm, int64_t run_bytes, int32_t *out_sums) {
    const int64_t whole_bytes = run_bytes - run_bytes % (int64_t)sizeof(vi32);
    const vi32 ones = vi32_splat(0x01010101);
    // The input is staged, with room to read past its end; these ones say which bytes count.
    const vi32 last_ones = vi32_load_first(&ones, (int)(run_bytes - whole_bytes));
    for (int64_t row = 0; row < gemm->rows; row++) {
        vi32 sums = {0};
        for (int64_t segment = 0; segment < gemm->segments; segment++) {
            const char *run = gemm->input + gemm->row_offsets[row] + gemm->segment_offsets[segment];
            for (int64_t i = 0; i < whole_bytes; i += sizeof(vi32)) {
                sums = vi32_dot_bytes(sums, vi32_load(run + i), ones);
            }
            sums = vi32_dot_bytes(sums, vi32_load(run + whole_bytes), last_ones);
        }
        uint32_t sum = 0;
        for (int lane = 0; lane < LANES; lane++) {
            sum += (uint32_t)sums[lane];
        }
        out_sums[row] = (int32_t)sum;
    }
}

ULNA_FILL(gemm_bytes) {
    fill_gemm(kernels, ULNA_GEMM_BYTES, gemm_bytes);
    kernels->product.sum_rows = sum_rows;
#ifdef ULNA_BYTE_FLIP
    kernels->product.byte_flip = ULNA_BYTE_FLIP;
#endif
#ifdef ULNA_HAS_ARRANGE_BYTES
    kernels->product.arrange_bytes = arrange_bytes;
#endif
}
