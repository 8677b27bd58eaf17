// A pointwise convolution of floats, with its activation, inside a kernel that goes on to later
// layers. It cannot have the epilogue, of which a kernel has one. See kernels/inner_conv.cl.
#ifndef ULNA_BACKENDS_OPENCL_PLANNERS_INNER_CONV_H
#define ULNA_BACKENDS_OPENCL_PLANNERS_INNER_CONV_H

#include "backends/opencl/planners/weights.h"

typedef struct ulna_gpu_inner {
    const ulna_node *conv;
    const ulna_node *last; // The activation, or else the convolution.
    ulna_gpu_weights form;
} ulna_gpu_inner;

// The next node, if it is the only reader of the node's output, and takes that first.
ulna_node *ulna_gpu_follower(const ulna_gpu_step *step, const ulna_node *node, const ulna_op *op);

// Whether the node, which may be NULL, is such a convolution, with constant weights.
bool ulna_gpu_match_inner(const ulna_gpu_step *step, const ulna_node *node,
                          ulna_gpu_inner *out_inner);

// Puts the weights in `buffer` and the bias in the next, and defines `name` as the function that
// takes a sum to a result. Returns the parameters for that.
ulna_gpu_inner_conv ulna_gpu_bind_inner(ulna_gpu_launch *launch, const ulna_gpu_inner *inner,
                                        int buffer, const char *name);

#endif
