// What the files of GEMM and depthwise kernels need to write their descriptors.
#ifndef ULNA_KERNELS_GENERIC_DESCRIPTORS_H
#define ULNA_KERNELS_GENERIC_DESCRIPTORS_H

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/generic/families.h"

// The tile of float32, which most other kernels share.
enum {
    USUAL_TILE_ROWS = 6,
    USUAL_TILE_VECTORS = REGISTERS / 8
};

// These belong to the complete instruction set that this one is, or adds to.
extern const ulna_convert_kernels FOR_BASE_ISA(ulna_convert);
extern const ulna_gemm_kernel FOR_BASE_ISA(ulna_gemm_f32);
extern const ulna_gemm_kernel FOR_BASE_ISA(ulna_gemm_i16);

// The members of a layout whose k-group is four bytes of the input.
#define LAYOUT_OF(input_type, weight_type, sum_type, elements)                                     \
    .input = (input_type), .weights = (weight_type), .sums = (sum_type), .kr = (elements),         \
    .k_group_bytes = 4, .pack_input = FOR_BASE_ISA(ulna_convert).to[input_type]

static inline void add_gemm(ulna_kernels *kernels, const ulna_gemm_kernel *kernel) {
    if (kernels->gemm_count < ULNA_MAX_GEMMS) {
        kernels->gemms[kernels->gemm_count++] = kernel;
    }
}

#endif
