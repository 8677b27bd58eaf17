// The microkernels that bring inputs and weights to the type that a GEMM or depthwise kernel reads.
#ifndef ULNA_KERNELS_CONVERT_H
#define ULNA_KERNELS_CONVERT_H

#include "graph/type.h"

typedef struct ulna_rows {
    int64_t rows;
    int64_t columns;
    const char *source;
    ptrdiff_t source_stride_bytes;
    char *target;
    ptrdiff_t target_stride_bytes;
    uint8_t flip;       // 8-bit elements are XORed with this, which makes int8 into uint8,
    int32_t zero_point; // and lose this when they are widened, as int16 do.
    float scale;        // For quantizing.
} ulna_rows;

// It may write up to a vector past each row of the target; but from bytes to bytes, not past the
// last.
typedef void ulna_convert_kernel(const ulna_rows *rows);

enum {
    ULNA_CONVERTED_DTYPES = ULNA_UINT16 + 1
};

typedef struct ulna_convert_kernels {
    // By the target's type and then the source's; NULL for a pair that no kernel needs. Floats
    // become integers by being quantized to uint8, and uint16 becomes int16 by losing 32,768.
    ulna_convert_kernel *to[ULNA_CONVERTED_DTYPES][ULNA_CONVERTED_DTYPES];
    ulna_convert_kernel *fake_quantize; // Quantizes floats, and dequantizes them again.
    // The least and the greatest of the floats and 0. NaN is left out.
    void (*span)(const float *values, int64_t count, float *out_min, float *out_max);
} ulna_convert_kernels;

// What an 8-bit element is XORed with to become uint8, and so what it gains.
static inline uint8_t ulna_sign_flip(ulna_dtype dtype) {
    return dtype == ULNA_INT8 ? 0x80 : 0;
}

#endif
