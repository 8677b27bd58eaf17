// The microkernels that make weighted sums of rows of float32 which have not been packed.
#ifndef ULNA_KERNELS_BLEND_H
#define ULNA_KERNELS_BLEND_H

#include "ops/quantized.h"

// Output row o is the sum over t < taps, in order and with no fused multiply-add, of
// weights[o * taps + t] times the source's row positions[o * taps + t]. All rows are dense.
typedef struct ulna_resample {
    int64_t outputs;
    int64_t columns;
    int64_t taps;
    const int64_t *positions;
    const float *weights;
    const char *source;
    char *target;
    const ulna_rounding *rounding; // If not NULL, the target is of bytes.
} ulna_resample;

typedef struct ulna_matrix {
    const char *data;
    ptrdiff_t stride_bytes;
    int64_t rows;
    int64_t columns;
} ulna_matrix;

typedef struct ulna_blend_kernels {
    void (*resample)(const ulna_resample *resample);
    // The product of each row with a vector.
    void (*dot_rows)(const ulna_matrix *matrix, const void *vector, float *out_dots);
    // The sum of the rows, each times its weight.
    void (*weigh_rows)(const ulna_matrix *matrix, const float *weights, float *out_sum);
} ulna_blend_kernels;

#endif
