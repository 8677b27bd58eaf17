// The GEMM on 16-bit floats, for instruction sets that multiply them: float16 on Arm, whose loop is
// in neon/gemm_loop.h, and otherwise a dot product of pairs of bfloat16.
#ifndef __aarch64__
#define GEMM_HAS_BFLOATS
#endif
#include "backends/cpu/kernels/generic/gemm.h"

DEFINE_GEMM(gemm_narrow, ULNA_GEMM_NARROW)

#ifdef GEMM_HAS_BFLOATS
static void pack(const float *plain, int64_t steps, int64_t strip, char *out_strips) {
    char *target = out_strips + strip * steps * sizeof(vi32);
    for (int64_t step = 0; step < steps; step++, plain += 2 * LANES, target += sizeof(vi32)) {
        const vu32 first = round_to_bfloats(vf32_load(plain));
        const vu32 second = round_to_bfloats(vf32_load(plain + LANES));
        vi32_store(target, (vi32)(first | second << 16));
    }
}

static const ulna_narrow_format FORMAT = {ULNA_BFLOAT16, 1, pack};
#else
// A pair of strips is one run of vectors, each with a weight for every column of both.
static void pack(const float *plain, int64_t steps, int64_t strip, char *out_strips) {
    char *target = out_strips + strip / 2 * 2 * steps * sizeof(vi32) + strip % 2 * LANES * 2;
    for (int64_t k = 0; k < 2 * steps; k++) {
        vf32_store_half(target + k * sizeof(vi32), vf32_load(plain + k * LANES));
    }
}

static const ulna_narrow_format FORMAT = {ULNA_FLOAT16, 2, pack};
#endif

ULNA_FILL(gemm_narrow) {
    fill_gemm(kernels, ULNA_GEMM_NARROW, gemm_narrow);
    kernels->product.narrow = FORMAT;
}
