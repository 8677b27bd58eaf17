// A window that slides over the spatial axes of a channels-last tensor, [batch, spatial...,
// channels].
#ifndef ULNA_OPS_WINDOW_H
#define ULNA_OPS_WINDOW_H

#include "graph/op.h"

enum {
    ULNA_MAX_SPATIAL = 3
};

typedef enum ulna_padding {
    ULNA_PADDING_EXPLICIT,
    ULNA_PADDING_SAME_UPPER, // The output is the input over the stride, rounded up. An odd
    ULNA_PADDING_SAME_LOWER, // amount of padding has its extra at the upper end, or the lower.
} ulna_padding;

// Each array has one entry per spatial axis of the input, from its start.
typedef struct ulna_window_attrs {
    ulna_padding padding;
    int32_t strides[ULNA_MAX_SPATIAL];
    int32_t dilations[ULNA_MAX_SPATIAL];
    int32_t pads_before[ULNA_MAX_SPATIAL];
    int32_t pads_after[ULNA_MAX_SPATIAL];
} ulna_window_attrs;

#define ULNA_UNIT_WINDOW ((ulna_window_attrs){.strides = {1, 1, 1}, .dilations = {1, 1, 1}})

// One spatial axis with everything settled. Output o with tap t reads the input at
// o * stride + t * dilation - pad_before. (A transposed convolution swaps input and output there,
// and its pads may be negative.)
typedef struct ulna_window_axis {
    int64_t input;
    int64_t output;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t pad_before;
    int64_t pad_after;
} ulna_window_axis;

// Always depth, height and width: leading axes that the tensor lacks have size 1.
typedef struct ulna_window {
    int64_t batch;
    ulna_window_axis axes[ULNA_MAX_SPATIAL];
} ulna_window;

enum {
    ULNA_DEPTH,
    ULNA_HEIGHT,
    ULNA_WIDTH
};

#endif
