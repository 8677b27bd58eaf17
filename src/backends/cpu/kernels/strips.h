// The microkernels that pack weights into a GEMM's strips.
#ifndef ULNA_KERNELS_STRIPS_H
#define ULNA_KERNELS_STRIPS_H

#include <stddef.h>
#include <stdint.h>

// A row of weights for each column of a strip. There may be fewer than a vector has lanes.
typedef struct ulna_weight_rows {
    const char *data;
    ptrdiff_t stride_bytes;
    int count;
    int64_t row_bytes;
    uint8_t flip; // Each byte is read with these bits inverted.
} ulna_weight_rows;

typedef struct ulna_strip_kernels {
    // A k-group is `group_bytes`, 2, 4 or 8, of each row.
    void (*interleave)(const ulna_weight_rows *rows, int group_bytes, char *out_strip);
    // The weights are int8, or else int16 below 256 in magnitude.
    void (*sum)(const ulna_weight_rows *rows, int weight_bytes, int64_t *out_sums);
} ulna_strip_kernels;

#endif
