// Grouped convolution over one to three spatial axes, and its transpose. ops/product.h has the
// types.
#ifndef ULNA_OPS_CONV_H
#define ULNA_OPS_CONV_H

#include "ops/product.h"
#include "ops/window.h"

// Weights stay as their file has them, so that they are read only once, when they are packed.
// O is the output channels, and I the input channels of one group.
typedef enum ulna_weight_layout {
    ULNA_WEIGHTS_OHWI, // [O, taps..., I]
    ULNA_WEIGHTS_OIHW, // [O, I, taps...]
    ULNA_WEIGHTS_IHWO, // [I, taps..., O]
} ulna_weight_layout;

typedef struct ulna_conv_attrs {
    ulna_window_attrs window;
    int32_t groups;
    ulna_weight_layout weight_layout;
    ulna_hybrid hybrid;
    ulna_clamp clamp;
    int32_t output_padding[ULNA_MAX_SPATIAL]; // Transposed only: extra size at the upper end.
} ulna_conv_attrs;

// Inputs: x [batch, spatial..., channels], weights, an optional bias [O].
extern const ulna_op ulna_op_conv;

// Inputs: x, weights, an optional bias, and optionally the output's spatial sizes. Without those,
// SAME padding gives input * stride. With them, explicit padding keeps `pads_before`, and SAME
// padding shares out what the full result has too much (none, if it has too little).
extern const ulna_op ulna_op_conv_transpose;

// The weight for an output channel, a tap (in row-major order) and an input channel of its group
// is at the sum of each times its stride.
typedef struct ulna_conv_weights {
    int64_t groups;
    int64_t group_inputs;
    int64_t group_outputs;
    int64_t taps[ULNA_MAX_SPATIAL]; // Depth, height and width.
    int64_t tap_count;
    int64_t output_stride;
    int64_t tap_stride;
    int64_t input_stride;
} ulna_conv_weights;

// Both serve either operator. The first needs the weights' shape known, the second every shape.
ulna_conv_weights ulna_conv_weights_of(const ulna_node *node);
ulna_window ulna_conv_window(const ulna_node *node);

#endif
