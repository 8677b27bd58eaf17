// The microkernels that read a float32 picture between its pixels.
#ifndef ULNA_KERNELS_SAMPLE_H
#define ULNA_KERNELS_SAMPLE_H

#include "ops/sample.h"

enum {
    ULNA_SAMPLE_POINTS = 64,
    ULNA_MAX_SAMPLE_TAPS = 4 * 4 * 4
};

// The pixels that a block of points read. Tap t of point p is at [t][p].
typedef struct ulna_point_taps {
    int count;
    int points;
    int32_t pixels[ULNA_MAX_SAMPLE_TAPS][ULNA_SAMPLE_POINTS];
    float weights[ULNA_MAX_SAMPLE_TAPS][ULNA_SAMPLE_POINTS];
} ulna_point_taps;

// Output pixel o is the sum over t < taps of weights[t * tap_stride + o] times the source's pixel
// pixels[t * tap_stride + o]. A pixel of no weight is not read.
typedef struct ulna_pixel_blend {
    int64_t outputs;
    int64_t channels;
    int64_t taps;
    int64_t tap_stride;
    const int32_t *pixels;
    const float *weights;
    const char *source;
    float *target;
    const float *start; // What every total starts from; or NULL, for the target's own values.
} ulna_pixel_blend;

typedef struct ulna_sample_kernels {
    // Splits each tap into those that the points' coordinates on one more axis read. The picture
    // has from 1 to 2^28 pixels.
    void (*split_taps)(const ulna_sample_attrs *attrs, const float *coordinates, int32_t size,
                       ulna_point_taps *taps);
    void (*sum_pixels)(const ulna_pixel_blend *blend);
    // The largest of the start and of those terms, NaN apart. Here a weight of 0 counts.
    void (*raise_to_pixels)(const ulna_pixel_blend *blend);
} ulna_sample_kernels;

#endif
