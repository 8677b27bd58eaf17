// The GEMM on float32.
#include "backends/cpu/kernels/generic/gemm.h"

DEFINE_GEMM(gemm_float, ULNA_GEMM_FLOAT)

ULNA_FILL(gemm_float) {
    kernels->product.tile_rows = TILE_ROWS;
    kernels->product.tile_columns = TILE_VECTORS * LANES;
    fill_gemm(kernels, ULNA_GEMM_FLOAT, gemm_float);
}
