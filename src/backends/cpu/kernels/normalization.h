// The microkernels of softmax and of layer, instance, RMS and L2 normalization, on float32.
#ifndef ULNA_KERNELS_NORMALIZATION_H
#define ULNA_KERNELS_NORMALIZATION_H

#include <math.h>

#include "ops/normalize.h"

// Source and target have the same layout, and may be the same.
typedef struct ulna_plane {
    int64_t rows;
    int64_t columns;
    ptrdiff_t stride_bytes;
    const char *source;
    char *target;
} ulna_plane;

typedef struct ulna_softmax {
    ulna_plane plane;
    float beta;
    bool is_log;
} ulna_softmax;

// A scale and a bias of float32, of which either may be NULL.
typedef struct ulna_affine {
    const char *scale;
    const char *bias;
    bool is_by_row; // Otherwise they have a value for each column.
} ulna_affine;

typedef struct ulna_normalization_kernels {
    void (*softmax_rows)(const ulna_softmax *softmax);
    void (*softmax_columns)(const ulna_softmax *softmax);
    void (*normalize_rows)(const ulna_plane *plane, const ulna_normalize_attrs *attrs,
                           ulna_affine affine);
    // Each column's mean, or 0 unless it `centres`, and its sum of squared distances from that.
    void (*measure_columns)(const ulna_plane *plane, bool centres, float *out_means,
                            float *out_squares);
    // (x - mean) * factor + offset, by column.
    void (*shift_columns)(const ulna_plane *plane, const float *means, const float *factors,
                          const float *offsets);
} ulna_normalization_kernels;

// What multiplies the centred elements, given the sum of their `count` squares.
static inline float ulna_normalize_factor(const ulna_normalize_attrs *attrs, float squares,
                                          int64_t count) {
    if (attrs->kind == ULNA_NORMALIZE_L2) {
        return 1 / sqrtf(squares < attrs->epsilon ? attrs->epsilon : squares);
    }
    return 1 / sqrtf(squares / (float)count + attrs->epsilon);
}

#endif
