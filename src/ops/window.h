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

extern const char *const ulna_padding_names[];

#define ULNA_WINDOW_FIELD(type, member)                                                            \
    ULNA_FIELD_OF(#member, type, window.member, ULNA_FIELD_INT, int32_t, NULL)
#define ULNA_WINDOW_FIELDS(type)                                                                   \
    ULNA_FIELD_OF("padding", type, window.padding, ULNA_FIELD_ENUM, int32_t, ulna_padding_names),  \
        ULNA_WINDOW_FIELD(type, strides), ULNA_WINDOW_FIELD(type, dilations),                      \
        ULNA_WINDOW_FIELD(type, pads_before), ULNA_WINDOW_FIELD(type, pads_after)

// Checks that `x` has a batch, one to three spatial axes, and channels.
ulna_status ulna_window_check_rank(const ulna_tensor *x, ulna_error *error);
// Every axis has size 1.
ulna_window ulna_window_unit(int64_t batch);

// Takes the attributes of one spatial axis, and leaves its output unknown. `input` and `taps` may
// be unknown.
ulna_status ulna_window_axis_start(const ulna_window_attrs *attrs, int axis, int64_t input,
                                   int64_t taps, ulna_window_axis *out_axis, ulna_error *error);
// Then settles the output and the pads, as far as the sizes are known.
ulna_status ulna_window_axis_slide(ulna_window_axis *axis, ulna_padding padding, bool ceil_mode,
                                   ulna_error *error);
// Shares out `total` as SAME padding does.
void ulna_window_axis_share(ulna_window_axis *axis, ulna_padding padding, int64_t total);

// The distance from the first tap to the last, both included.
static inline int64_t ulna_window_extent(const ulna_window_axis *axis) {
    return (axis->taps - 1) * axis->dilation + 1;
}

// The batch entry of an output pixel, by its row-major index, and its place on each axis.
int64_t ulna_window_locate(const ulna_window *window, int64_t pixel,
                           int64_t out_place[ULNA_MAX_SPATIAL]);

#endif
