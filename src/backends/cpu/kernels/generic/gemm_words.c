// The integer GEMMs on pairs of int16. Unlike the products of bytes that AVX2 has, these cannot
// saturate.
#include "backends/cpu/kernels/generic/gemm.h"

DEFINE_GEMM(gemm_words, ULNA_GEMM_WORDS)
DEFINE_GEMM(gemm_wide_words, ULNA_GEMM_WIDE_WORDS)

ULNA_FILL(gemm_words) {
    fill_gemm(kernels, ULNA_GEMM_WORDS, gemm_words);
    fill_gemm(kernels, ULNA_GEMM_WIDE_WORDS, gemm_wide_words);
}
