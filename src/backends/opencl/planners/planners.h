// The planners, which turn a step's first node into launches, and what they share.
#ifndef ULNA_BACKENDS_OPENCL_PLANNERS_PLANNERS_H
#define ULNA_BACKENDS_OPENCL_PLANNERS_PLANNERS_H

#include "backends/opencl/epilogue.h"
#include "base/arithmetic.h"
#include "ops/element.h"
#include "ops/reduce.h"
#include "ops/window.h"

typedef void ulna_gpu_planner(ulna_gpu_step *step);

ulna_gpu_planner ulna_gpu_plan_elementwise;
ulna_gpu_planner ulna_gpu_plan_copies;
ulna_gpu_planner ulna_gpu_plan_range;
ulna_gpu_planner ulna_gpu_plan_product;
ulna_gpu_planner ulna_gpu_plan_pool;
ulna_gpu_planner ulna_gpu_plan_reduce;
ulna_gpu_planner ulna_gpu_plan_cumulate;
ulna_gpu_planner ulna_gpu_plan_arg_reduce;
ulna_gpu_planner ulna_gpu_plan_top_k;
ulna_gpu_planner ulna_gpu_plan_softmax;
ulna_gpu_planner ulna_gpu_plan_normalize;
ulna_gpu_planner ulna_gpu_plan_local_response;
ulna_gpu_planner ulna_gpu_plan_attention;
ulna_gpu_planner ulna_gpu_plan_append;
ulna_gpu_planner ulna_gpu_plan_rope;
ulna_gpu_planner ulna_gpu_plan_resize;
ulna_gpu_planner ulna_gpu_plan_gather;
ulna_gpu_planner ulna_gpu_plan_scatter;
ulna_gpu_planner ulna_gpu_plan_reverse_sequence;
ulna_gpu_planner ulna_gpu_plan_recurrent;
ulna_gpu_planner ulna_gpu_plan_suppression;
ulna_gpu_planner ulna_gpu_plan_detection;
ulna_gpu_planner ulna_gpu_plan_fourier;
ulna_gpu_planner ulna_gpu_plan_sample;
ulna_gpu_planner ulna_gpu_plan_region_align;
ulna_gpu_planner ulna_gpu_plan_random;
ulna_gpu_planner ulna_gpu_plan_determinant;

// What some operators ask beyond types that kernels can compute with.
typedef ulna_status ulna_gpu_condition(const ulna_node *node, ulna_error *reason);

ulna_gpu_condition ulna_gpu_supports_normalization;
ulna_gpu_condition ulna_gpu_supports_indexing;
ulna_gpu_condition ulna_gpu_supports_append;
ulna_gpu_condition ulna_gpu_supports_recurrent;

// ---- Shared by the planners ---------------------------------------------------------------------

// The type as which kernels move elements of any `dtype` that has whole bytes.
ulna_dtype ulna_gpu_moved_as(ulna_dtype dtype);
// Submits an epilogue alone, whose inputs are all operands.
void ulna_gpu_submit_map(ulna_gpu_epilogue *epilogue);
// Submits a copy of a whole tensor, or if `source` is NULL of real zeros, that nothing is fused
// with.
void ulna_gpu_submit_copy(ulna_gpu_step *step, const ulna_tensor *source, ulna_tensor *target);

// Each plans several nodes from the step's on as one launch, if they suit: a matmul of few rows,
// with the normalization or gated activation that feeds it; an attention, with the layers that move
// its inputs; likewise a decoder's ropes and appends; a pointwise convolution and a depthwise one;
// and the end of a squeeze-and-excitation block.
bool ulna_gpu_try_matvec(ulna_gpu_step *step);
bool ulna_gpu_try_attention(ulna_gpu_step *step);
bool ulna_gpu_try_rope_append(ulna_gpu_step *step);
bool ulna_gpu_try_pointwise_depthwise(ulna_gpu_step *step);
bool ulna_gpu_try_excitation(ulna_gpu_step *step);

ulna_gpu_rope ulna_gpu_rope_of(const ulna_node *node);
ulna_gpu_append_sizes ulna_gpu_append_sizes_of(const ulna_node *node);
// Whether a normalize node is a layer or RMS norm of floats, along the last axis alone.
bool ulna_gpu_normalizes_float_rows(const ulna_node *node);
// Sizes the groups of a kernel that includes kernels/lanes.cl. Returns whether it has shuffles.
bool ulna_gpu_set_lanes_group(ulna_gpu_launch *launch, int64_t preferred,
                              int64_t local_bytes_per_item);

// The packet that reads a type best: 16 bytes, within the widths that there are.
static inline int ulna_gpu_widest(ulna_dtype dtype) {
    return ulna_dtype_bits(dtype) > 16 ? 4 : 8;
}

// Adds an axis outside those of an indexer, as one with the last if it can be.
void ulna_gpu_indexer_add_axis(ulna_gpu_indexer *indexer, int64_t size, int64_t stride,
                               int64_t second_stride);
bool ulna_gpu_is_pointwise(const ulna_window *window);
// Fails the step if the window's positions do not fit kernels' integers. A step that has failed
// gets a harmless window.
ulna_gpu_window ulna_gpu_window_of(ulna_gpu_step *step, const ulna_window *window);

// A use of kernels/accumulator.cl on buffer 1.
typedef struct ulna_gpu_reduction {
    ulna_reduce_kind kind;
    bool of_squares;
    int64_t max_terms;
    const ulna_clamp *clamp; // May be NULL.
} ulna_gpu_reduction;

// Defines it, and returns the epilogue that takes its result to the output of the step's node.
// `out_scale` is the kernel's `scale`.
ulna_gpu_epilogue ulna_gpu_reduction_start(ulna_gpu_launch *launch,
                                           const ulna_gpu_reduction *reduction, float *out_scale);

#endif
